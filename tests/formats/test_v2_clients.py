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
from tests.support.invoking import invoke

pytestmark = pytest.mark.parametrize("language", MARKED_LANGUAGES)


@pytest.fixture
def saved(v2, language):
    return v2 / "clients" / language


@pytest.fixture(params=[1, 2], ids=["the same manifest", "an upgraded manifest"])
def manifest(v2, request):
    if request.param == 1:
        return (v2 / "manifest.json").read_text()
    config, table = v2 / "hushtally.toml", "[metrics.crash_by_version]\n"
    config.write_text(config.read_text().replace(table, f'{table}fixed = ["version"]\n'))
    return invoke("manifest", config).stdout


@pytest.fixture
def launch(saved, language, collector):
    def launched_with(manifest):
        app = drivers.get()
        app.ask("manifest", text=manifest)
        app.ask("clock", now=day(4) + 7200)
        url = f"http://127.0.0.1:{collector.port}/v1/reports"
        app.ask("open", url=url, folder=str(saved / "device"), separate_metrics=False)
        return app

    with closing(Drivers([built_driver(language)])) as drivers:
        yield launched_with


@pytest.fixture
def app(launch, manifest):
    return launch(manifest)


def reports_in(bodies):
    return [each for body in bodies for each in ReportBatch.FromString(body).reports]


def test_the_consent_the_values_and_the_segment_are_kept(app):
    answer = app.ask("pending")
    assert (answer["enabled"], answer["consent"]) == (True, "given")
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


def test_the_consent_is_bound_to_the_first_manifest_that_it_meets(app, launch, manifest, flush):
    assert app.ask("pending")["consent"] == "given"
    looser = json.loads(manifest)
    looser["metrics"]["added"] = looser["metrics"]["features"]
    assert launch(json.dumps(looser)).ask("pending")["consent"] == "outdated"
    sent = {each.metric for now in (day(5), day(6)) for each in reports_in(flush(now))}
    assert sent == looser["metrics"].keys() - {"added"}


def test_the_periods_go_on_so_the_held_values_are_reported(app, flush):
    sent = {each.metric: each for each in reports_in(flush(day(9)))}
    held = app.ask("pending")["pending"]
    assert sent.keys() == held.keys()  # The optional metric is sent only with its value.
    assert (sent["shell"].segment, held["shell"]["segment"]) == ("1.4", "1.5")
    assert [each["value"] for each in held.values()] == [None] * len(held)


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
