"""Each client library opens the folder that it wrote in the second release, and that manifest.

On day 4 the device delivered its reports, and `delivered.pb` is the one with remembered noise. On
day 5 its first batch was answered with 503, and the app then recorded new values.
"""

import json
from contextlib import closing

import pytest

from clients.conformance.runner.driver import Drivers
from hushtally.wire import ReportBatch
from tests.clients.languages import MARKED_LANGUAGES, built_driver
from tests.support.deployment import day

pytestmark = pytest.mark.parametrize("language", MARKED_LANGUAGES)


@pytest.fixture
def saved(v2, language):
    return v2 / "clients" / language


@pytest.fixture
def app(v2, saved, language, collector):
    with closing(Drivers([built_driver(language)])) as drivers:
        app = drivers.get()
        app.ask("manifest", text=(v2 / "manifest.json").read_text())
        app.ask("clock", now=day(4) + 7200)
        url = f"http://127.0.0.1:{collector.port}/v1/reports"
        app.ask("open", url=url, folder=str(saved / "device"), separate_metrics=False)
        yield app


@pytest.fixture
def flush(app, collector):
    def posted_at(now):
        app.ask("clock", now=now)
        app.ask("flush")
        return [each.body for each in collector.take_requests() if each.method == "POST"]

    return posted_at


def reports_in(bodies):
    return [each for body in bodies for each in ReportBatch.FromString(body).reports]


def test_the_consent_the_values_and_the_segment_are_kept(app):
    answer = app.ask("pending")
    assert answer["enabled"]
    assert {name: each["value"] for name, each in answer["pending"].items()} == {
        "crash_by_version": {"crashed": "yes"},
        "features": ["lint"],
        "home_page": None,
        "plugins": ["git"],
        "search_engine": "find.example",
        "shell": "zsh",
        "startup_ms": 412,
    }
    assert answer["pending"]["shell"]["segment"] == "1.4"


def test_the_queue_is_sent_unchanged_once_the_wait_is_over(saved, flush):
    (queued,) = json.loads((saved / "device/hushtally-state.json").read_text())["queue"]
    assert flush(day(4) + 3600.1) == []
    assert flush(day(4) + 7200)[0].hex() == queued["body"]


def test_used_windows_stay_used(flush):
    sent = reports_in(flush(day(4) + 7200)[1:])
    assert sorted(each.metric for each in sent) == ["search_engine", "startup_ms"]
    assert flush(day(4) + 9000) == flush(day(3) + 9000) == []
    assert len(reports_in(flush(day(5)))) == 6


def test_the_secret_gives_the_same_remembered_noise(saved, flush):
    secret = (saved / "device/hushtally-secret").read_bytes()
    (then,) = reports_in([(saved / "delivered.pb").read_bytes()])
    (now,) = (each for each in reports_in(flush(day(9))) if each.metric == "search_engine")
    # With p = 0 and q = 1, a report is the remembered noise itself.
    assert (now.time, now.cohort, now.bits) == (day(9), then.cohort, then.bits)
    assert (saved / "device/hushtally-secret").read_bytes() == secret
