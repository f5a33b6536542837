"""The TypeScript client opens what it stored in Chromium in format 2, with that manifest.

On day 4 the page delivered its reports, and `delivered.pb` is the one with remembered noise. On
day 5 `unsent.pb` was answered with 503, and the page recorded new values and was left. By then the
plugin "git" had reached only the journal, and the feature "test" only localStorage.
"""

import json

import pytest

from hushtally.wire import ReportBatch
from tests.clients.languages import built_driver
from tests.dashboard.browsing import chromium
from tests.support.deployment import day

pytestmark = pytest.mark.clients

FAILED_AT = day(4) + 3600
RESTORE = """async (saved) => {
    Object.assign(localStorage, saved.localStorage);
    for (const { name, version, stores } of saved.indexedDB) {
        const request = indexedDB.open(name, version);
        request.onupgradeneeded = () => {
            for (const { name, records, ...options } of stores) {
                const store = request.result.createObjectStore(name, options);
                for (const { key, value } of records) store.add(value, key);
            }
        };
        await new Promise((onsuccess, onerror) => Object.assign(request, { onsuccess, onerror }));
        request.result.close();
    }
}"""
START = """async ([manifest, now]) => {
    const { Telemetry } = await import("/client.js");
    window.now = now;
    const options = { maxWait: 30, strict: true, clock: () => window.now };
    window.telemetry = new Telemetry(manifest, `${origin}/v1/reports`, "app", options);
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def saved(v2):
    return v2 / "clients/browser"


@pytest.fixture
def tab(v2, saved, browser, collector):
    """A page on the collector's origin, in a new profile that holds the saved storage."""
    library = built_driver("typescript").parent / "dist/browser.min.js"
    with browser.new_context() as context:
        tab = context.new_page()
        tab.route("**/client.js", lambda route: route.fulfill(path=library))
        tab.goto(f"http://127.0.0.1:{collector.port}")
        tab.evaluate(RESTORE, json.loads((saved / "storage.json").read_text()))
        tab.evaluate(START, [(v2 / "manifest.json").read_text(), FAILED_AT])
        yield tab


@pytest.fixture
def flush(tab, collector):
    def posted_at(now):
        tab.evaluate("(now) => ((window.now = now), telemetry.flush())", now)
        return [each.body for each in collector.take_requests() if each.method == "POST"]

    return posted_at


def reports_by_metric(bodies):
    reports = [each for body in bodies for each in ReportBatch.FromString(body).reports]
    by_metric = {each.metric: each for each in reports}
    assert len(by_metric) == len(reports)
    return by_metric


def test_the_consent_the_values_the_journal_and_the_notes_are_kept(tab):
    assert tab.evaluate("telemetry.consent()") == "given"
    assert tab.evaluate("telemetry.isEnabled()")
    pending = tab.evaluate("telemetry.pending()")
    assert {name: each["value"] for name, each in pending.items()} == {
        "crash_by_version": {"crashed": "yes"},
        "features": ["lint", "test"],
        "home_page": None,
        "plugins": ["git"],
        "search_engine": "find.example",
        "shell": "zsh",
        "startup_ms": 412,
    }
    assert pending["shell"]["segment"] == "1.4"


def test_the_unsent_batch_is_delivered_byte_for_byte_once_the_wait_is_over(saved, flush):
    assert flush(FAILED_AT + 0.1) == []
    assert flush(FAILED_AT + 60)[0] == (saved / "unsent.pb").read_bytes()


def test_used_windows_stay_used_and_the_next_segment_follows(flush):
    _, *new = flush(FAILED_AT + 60)
    assert reports_by_metric(new).keys() == {"search_engine", "startup_ms"}
    assert flush(FAILED_AT + 120) == flush(day(3) + 9000) == []
    next_day = reports_by_metric(flush(day(5)))
    assert (len(next_day), next_day["shell"].segment) == (6, "1.4")
    assert reports_by_metric(flush(day(6)))["shell"].segment == "1.5"


def test_the_secret_gives_the_same_remembered_noise(saved, flush):
    then = reports_by_metric([(saved / "delivered.pb").read_bytes()])["search_engine"]
    now = reports_by_metric(flush(day(9)))["search_engine"]
    # With p = 0 and q = 1, a report is the remembered noise itself.
    assert (now.time, now.cohort, now.bits) == (day(9), then.cohort, then.bits)
