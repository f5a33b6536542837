"""Each client library opens the direct and the relayed folder that it wrote, with their manifests.

On day 4 the device's post was answered with 503, and the app then recorded its values again.
"""

import json
import re
from contextlib import closing

import pytest

from clients.conformance.runner.driver import Drivers
from hushtally.wire import ReportBatch
from hushtally.wire.relay_pb2 import Post
from tests.clients.languages import MARKED_LANGUAGES, built_driver
from tests.support.deployment import day

pytestmark = [
    pytest.mark.parametrize("language", MARKED_LANGUAGES),
    pytest.mark.parametrize("route", ["direct", "relayed"]),
]

FAILED_AT = day(3) + 3600
HELD = {
    "direct": {"features": ["lint"], "shell": "zsh"},
    "relayed": {"crashed": "yes", "startup_ms": 412, "theme": "dark"},
}
SAMPLED = {"features", "startup_ms"}


@pytest.fixture
def saved(v3, language, route):
    return v3 / "clients" / language / route


@pytest.fixture
def app(v3, saved, language, route, collector):
    manifest, address = v3 / f"manifest-{route}.json", f"127.0.0.1:{collector.port}"
    # Consent and the queue are bound to the relay's URL, whose port may not be free here.
    for file in (manifest, saved / "hushtally-enabled", saved / "hushtally-state.json"):
        file.write_text(re.sub(r"127\.0\.0\.1:\d+", address, file.read_text()))
    url = {"url": f"http://{address}/v1/reports"} if route == "direct" else {}
    with closing(Drivers([built_driver(language)])) as drivers:
        app = drivers.get()
        app.ask("manifest", text=manifest.read_text())
        app.ask("clock", now=FAILED_AT)
        app.ask("open", folder=str(saved), separate_metrics=False, **url)
        yield app


def metrics_in(bodies, route):
    if route == "direct":
        return [each.metric for body in bodies for each in ReportBatch.FromString(body).reports]
    return [each.metric for body in bodies for each in Post.FromString(body).parts]


def test_the_consent_the_values_and_the_segment_are_kept(app, route):
    answer = app.ask("pending")
    assert (answer["enabled"], answer["consent"]) == (True, "given")
    assert {name: each["value"] for name, each in answer["pending"].items()} == HELD[route]
    if route == "relayed":
        assert answer["pending"]["crashed"]["segment"] == "1.4"


def test_the_queue_is_sent_unchanged_and_used_windows_stay_used(saved, route, flush):
    state = json.loads((saved / "hushtally-state.json").read_text())
    (queued,) = state["queue" if route == "direct" else "posts"]
    secret = (saved / "hushtally-secret").read_bytes()
    assert flush(FAILED_AT + 0.1) == []
    sent = flush(FAILED_AT + 60)
    assert sent[0].hex() == queued["body"]
    names = metrics_in(sent, route)
    assert len(names) == len(set(names))
    assert set(names) - SAMPLED == HELD[route].keys() - SAMPLED
    assert flush(FAILED_AT + 120) == flush(day(2) + 9000) == []
    assert set(metrics_in(flush(day(4)), route)) - SAMPLED == HELD[route].keys() - SAMPLED
    assert (saved / "hushtally-secret").read_bytes() == secret
