"""The TypeScript client in Chromium, with a real collector on another origin."""

import json
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from hushtally.wire import ReportBatch
from tests.clients.languages import built_driver
from tests.dashboard.browsing import CHROMIUM, FLAGS, chromium
from tests.support.example_apps import write_starter
from tests.support.running import Command, batches_in
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.clients, pytest.mark.parametrize("site", ["typescript"], indirect=True)]

ALWAYS_SENT = ["crashed", "features", "shell"]
WEEK = 7 * 86_400
GLOBAL_PRIVACY_CONTROL = "--enable-features=GlobalPrivacyControlForce"
START = """async ([manifest, url, now]) => {
    const { Telemetry } = await import("/dist/browser.min.js");
    Object.assign(window, { messages: [], now });
    const log = (message) => messages.push(message);
    const options = { maxWait: 30, backOff: false, clock: () => window.now, log };
    window.telemetry = new Telemetry(manifest, url, { app: "test", ...options });
    await telemetry.isEnabled();
}"""
BEGIN_PERIODS = """async (ago) => {
    now -= ago;
    const isEnabled = await telemetry.enable();
    await telemetry.flush();
    now += ago;
    return isEnabled;
}"""
IN_WORKER = """async ([manifest, url, isTold]) => {
    const library = `${origin}/dist/browser.min.js`;
    const { isTrackingRefused } = await import(library);
    const code = `onmessage = async ({ data: [manifest, url, options] }) => {
        const { Telemetry } = await import("${library}");
        const messages = [];
        const log = (message) => messages.push(message);
        const telemetry = new Telemetry(manifest, url, { app: "w", maxWait: 30, log, ...options });
        postMessage([await telemetry.enable(), await telemetry.flush(), messages.join()]);
    }`;
    const worker = new Worker(URL.createObjectURL(new Blob([code], { type: "text/javascript" })));
    worker.postMessage([manifest, url, isTold ? { trackingRefused: isTrackingRefused() } : {}]);
    return (await new Promise((resolve) => (worker.onmessage = resolve))).data;
}"""
DEBUGGED = """async ([manifest, url]) => {
    const { Telemetry } = await import("/dist/browser.min.js");
    const telemetry = new Telemetry(manifest, url, { app: "test", maxWait: 30, debug: true });
    telemetry.set("shell", "zsh");
    telemetry.enable();
    telemetry.set("shel%c\\x1b", "zsh");
    telemetry.set("shell", "bash");
    return (await telemetry.flush()) + (await telemetry.flush());
}"""
STORED = """async () => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = resolve))
        .then(() => request.result);
    const database = await done(indexedDB.open("hushtally:test"));
    const stores = database.transaction(["files", "journal"]);
    const [files, journal] = [stores.objectStore("files"), stores.objectStore("journal")];
    const requests = [files.getAllKeys(), files.getAll(), journal.getAll()];
    const [names, texts, changes] = await Promise.all(requests.map(done));
    database.close();
    return { ...Object.fromEntries(names.map((name, at) => [name, texts[at]])), changes };
}"""


class Pages(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        if self.path.endswith("?sandbox"):  # such a page may store nothing
            self.send_header("Content-Security-Policy", "sandbox allow-scripts")
        super().end_headers()

    def log_message(self, *_):
        pass


def of_events(starter):
    """The starter's manifest, a week older and with nothing lasting, so that one post holds all."""
    manifest = json.loads(starter) | {"device_epsilon": None}
    for name, metric in manifest["metrics"].items():
        metric.update(start=metric["start"] - WEEK, optional=name == "startup_ms")
        metric.update(lasting=False, identifies_device=False)
    return json.dumps(manifest)


@pytest.fixture(scope="module")
def site(request, tmp_path_factory):
    folder, client = tmp_path_factory.mktemp("site"), built_driver(request.param).parent
    write_starter(folder)
    incoming, public = folder / "incoming", folder / "public"
    for name in ("dist", "examples"):
        shutil.copytree(client / name, public / name)
    shutil.copy(folder / "manifest.json", public / "examples")
    (public / "index.html").write_text('<!doctype html><link rel="icon" href="data:,">')
    collector = Command(folder, "collect", folder / "hushtally.toml", "--to", incoming, "--port", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Pages, directory=public)) as pages:
        threading.Thread(target=pages.serve_forever, args=[0.01]).start()
        try:
            yield SimpleNamespace(
                url=collector.wait_to_say(r"listening on (\S+)\n")[1],
                origin=f"http://127.0.0.1:{pages.server_port}",
                starter=(folder / "manifest.json").read_text(),
                manifest=of_events((folder / "manifest.json").read_text()),
                now=time.time(),
                incoming=incoming,
                public=public,
            )
        finally:
            pages.shutdown()
            collector.stop()
    assert not list(folder.glob("rejected/**/*.json"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def accepted(site):
    """The batches in the collector's inbox, and those that it has moved into files."""
    with closing(sqlite3.connect(site.incoming / ".collector/inbox.db")) as inbox:
        waiting = inbox.execute("SELECT batch FROM waiting").fetchall()
    return [ReportBatch.FromString(each) for (each,) in waiting] + batches_in(site.incoming)


class Device:
    """One profile's tabs."""

    def __init__(self, context, site):
        self.context, self._site = context, site
        self.errors, self.requests = [], []
        self._earlier = {batch.id for batch in accepted(site)}
        context.on("weberror", lambda error: self.errors.append(error.error))
        context.on("request", lambda sent: "/v1/" in sent.url and self.requests.append(sent))

    def tab(self, path="/", *, enable=False):
        tab = self.context.new_page()
        tab.goto(self._site.origin + path)
        tab.evaluate(START, [self._site.manifest, self._site.url, self._site.now])
        assert not enable or tab.evaluate(BEGIN_PERIODS, WEEK)
        return tab

    def reported(self):
        """The metric of each report that arrived. A batch's exact repeats count once."""
        new = [each for each in accepted(self._site) if each.id not in self._earlier]
        distinct = {(each.id, str(each.reports)): each.reports for each in new}
        return sorted(report.metric for reports in distinct.values() for report in reports)

    def assert_is_silent(self, tab):
        tab.evaluate("""() => {
            telemetry.segment("shell", "x");
            telemetry.set("shell", "zsh");
            telemetry.flushInBackground();
        }""")
        assert tab.evaluate("telemetry.flush()") == 0
        assert not tab.evaluate("telemetry.isEnabled()")
        assert held(tab, "shell") is None
        assert (self.requests, self.reported(), self.errors) == ([], [], [])


@pytest.fixture
def device(browser, site):
    with browser.new_context() as context:
        device = Device(context, site)
        yield device
    assert device.errors == []


def held(tab, metric):
    return tab.evaluate("telemetry.pending()")[metric]["value"]


def leave(tab, how):
    if how == "close":
        with tab.expect_event("close"):
            tab.close(run_before_unload=True)
    else:
        tab.goto("about:blank")


def test_the_example_page_reports_once_the_box_is_ticked(device, site):
    page = site.public / "examples/page.html"
    page.write_text(page.read_text().replace("http://127.0.0.1:8080/v1/reports", site.url))
    device.context.add_cookies([{"name": "who", "value": "me", "url": site.url}])
    second, tab = device.context.new_page(), device.context.new_page()
    for each in (second, tab):
        each.goto(f"{site.origin}/examples/page.html")
        expect(each.locator("#sent")).to_contain_text(": 0.")
    expect(tab.locator("#notice")).to_contain_text("1000 in a year")
    assert (tab.evaluate("indexedDB.databases()"), device.requests) == ([], [])
    assert tab.evaluate("localStorage.length") == 0
    with tab.expect_response(site.url):
        tab.get_by_role("checkbox").check()
    assert device.reported() == ["shell"]  # the others have only begun their periods
    expect(tab.locator("#sent")).to_contain_text(": 1.")
    expect(second.get_by_role("checkbox")).to_be_checked()
    assert [each.method for each in device.requests] == ["GET", "POST"]
    for request in device.requests:
        assert not {"cookie", "referer"} & {*filter(request.header_value, request.all_headers())}
    tab.get_by_role("button").click()
    expect(tab.locator("#pending")).to_contain_text("search")
    tab.reload()
    expect(tab.get_by_role("checkbox")).to_be_checked()
    tab.get_by_role("checkbox").click()
    expect(second.get_by_role("checkbox")).not_to_be_checked()


def test_the_option_debug_explains_each_step_in_the_console(device, site):
    tab, lines, loaded = device.context.new_page(), [], []
    tab.on("request", lambda sent: loaded.append(sent.url))
    tab.on("console", lambda said: lines.append(said.args[-1]))
    tab.goto(site.origin)
    tab.evaluate(START, [site.starter, site.url, site.now])
    assert not [url for url in loaded if "debug" in url]
    stale = json.loads(site.starter)
    stale["metrics"]["crashed"]["fingerprint"] ^= 1
    assert tab.evaluate(DEBUGGED, [stale, site.url]) == 1
    said = [each.json_value().removeprefix("hushtally: ") for each in lines]
    assert said[:5] == [
        f'debug is on, with the state in "hushtally:test"; only a flush sends, to {site.url}',
        'shell: did not store "zsh"',
        "nothing is stored or sent, and the server is not checked: "
        "ask for consent, and call enable",
        'there is no metric "shel%c\\u001b"; the nearest is "shell"',
        'shell: recorded "bash"',
    ]
    assert {
        "shell: due now",
        "shell: delivered",
        f"reached the collector at {site.url.replace('reports', 'check')}",
        "shell: the server accepts it",
        "crashed: the server has another definition; export the manifest again",
    } <= set(said)
    assert device.reported() == ["shell"]
    assert sum(each.url.endswith("/v1/check") for each in device.requests) == 1


def test_a_refusal_is_remembered_and_a_looser_manifest_asks_again(device, site):
    tab = device.tab()
    assert tab.evaluate("telemetry.consent()") == "unasked"
    assert tab.evaluate("telemetry.disable()")
    assert device.tab().evaluate("telemetry.consent()") == "declined"
    assert "hushtally-secret" not in tab.evaluate(STORED)
    assert tab.evaluate("telemetry.enable(), telemetry.consent()") == "given"
    tab.evaluate(START, [site.starter, site.url, site.now])  # its shell can be linked
    assert tab.evaluate("telemetry.consent()") == "outdated"
    assert tab.evaluate("telemetry.flush()") == 0
    assert tab.evaluate("telemetry.enable(), telemetry.consent()") == "given"


def test_a_lasting_value_from_before_consent_is_sent_and_kept(device, site):
    tab = device.tab()
    tab.evaluate(START, [site.starter, site.url, site.now])
    calls = "telemetry.set('shell', 'zsh'), telemetry.enable(), telemetry.flush()"
    assert tab.evaluate(calls) == 1
    assert held(device.tab(), "shell") == "zsh"


def test_what_is_recorded_during_a_flush_waits_for_the_next_report(device):
    tab = device.tab(enable=True)
    delivered = tab.evaluate("""() => {
        telemetry.add("features", "lint");
        const flushed = telemetry.flush();
        telemetry.add("features", "search");
        telemetry.sample("startup_ms", 100);
        return flushed;
    }""")
    assert (delivered, device.reported()) == (3, ALWAYS_SENT)
    assert (held(tab, "features"), held(tab, "startup_ms")) == (["search"], 100)


def test_a_worker_reports_only_if_it_was_told_of_the_signals(device, site):
    tab = device.tab()
    *outcome, message = tab.evaluate(IN_WORKER, [site.starter, site.url, False])
    assert outcome == [False, 0]
    assert "trackingRefused" in message
    assert tab.evaluate(IN_WORKER, [site.starter, site.url, True]) == [True, 1, ""]


def test_tabs_share_one_secret_one_cap_and_all_values(device):
    tabs = [device.tab() for _ in range(3)]
    at_once = """() => new Promise((ready) => {
        const channel = new BroadcastChannel("go");
        window.done = new Promise((resolve) => (channel.onmessage = resolve)).then(async () => {
            now -= 7 * 86400;
            telemetry.enable();
            await telemetry.flush();
            now += 7 * 86400;
            for (let i = 0; i < 50; i++) telemetry.sample("startup_ms", 100);
            await telemetry.pending();
        });
        ready();
    })"""
    for tab in tabs:
        tab.evaluate(at_once)
    tabs[0].evaluate("new BroadcastChannel('go').postMessage(0)")
    for tab in tabs:
        tab.evaluate("done")
    wait_for(lambda: not tabs[0].evaluate(STORED)["changes"])
    stored = tabs[0].evaluate(STORED)
    assert json.loads(stored["hushtally-values.json"])["metrics"]["startup_ms"]["seen"] == 150
    assert json.loads(stored["hushtally-state.json"])["lost_at"] is None

    for tab in tabs:
        tab.evaluate("""() => {
            const channel = new BroadcastChannel("flush");
            const started = new Promise((resolve) => (channel.onmessage = resolve));
            window.done = started.then(() => telemetry.flush());
        }""")
    tabs[0].evaluate("new BroadcastChannel('flush').postMessage(0)")
    assert sum(tab.evaluate("done") for tab in tabs) == 4
    assert device.reported() == [*ALWAYS_SENT, "startup_ms"]


def test_calls_that_are_not_awaited_take_effect_in_order(device):
    tab = device.tab(enable=True)
    pending = tab.evaluate("""() => {
        telemetry.add("features", "lint");
        telemetry.disable();
        telemetry.enable();
        telemetry.set("shell", "zsh");
        return telemetry.pending();
    }""")
    assert (pending["features"]["value"], pending["shell"]["value"]) == (None, "zsh")
    assert tab.evaluate("telemetry.isEnabled()")


def test_a_withdrawal_in_one_tab_stops_the_other(device):
    one, other = device.tab(enable=True), device.tab()
    other.evaluate("telemetry.set('shell', 'fish')")
    assert one.evaluate("telemetry.disable()")
    device.assert_is_silent(other)
    stored = json.dumps([one.evaluate(STORED), other.evaluate("({ ...localStorage })")])
    assert "fish" not in stored
    assert "zsh" not in stored


@pytest.mark.parametrize("how", ["close", "navigate"])
@pytest.mark.parametrize("before", ["", "telemetry.pending();"], ids=["idle", "busy"])
def test_values_recorded_on_a_closing_page_are_kept(device, how, before):
    tab = device.tab(enable=True)
    tab.evaluate(f"""addEventListener("pagehide", () => {{
        {before}
        telemetry.set("shell", "zsh");
        telemetry.add("features", "lint");
    }})""")
    leave(tab, how)
    later = device.tab()
    wait_for(lambda: held(later, "features"))  # tabs see localStorage with a delay
    assert (held(later, "shell"), held(later, "features")) == ("zsh", ["lint"])


def test_a_note_that_a_tab_sees_late_does_not_bring_a_reported_value_back(device):
    tab = device.tab(enable=True)
    notes = tab.evaluate("telemetry.set('shell', 'zsh'), { ...localStorage }")
    assert "zsh" in str(notes)
    assert tab.evaluate("telemetry.flush()") == 3
    assert "zsh" not in str(tab.evaluate("({ ...localStorage })"))
    tab.evaluate("(notes) => void Object.assign(localStorage, notes)", notes)
    assert held(tab, "shell") is None
    assert "zsh" not in str(tab.evaluate("({ ...localStorage })"))


def test_an_unawaited_enable_never_undoes_the_withdrawal_after_it(device):
    tab = device.tab(enable=True)
    noted = tab.evaluate("""async () => {
        const [noted, { setItem }] = [[], Storage.prototype];
        Storage.prototype.setItem = function (key, text) {
            noted.push(text);
            setItem.call(this, key, text);
        };
        await Promise.all([telemetry.enable(), telemetry.disable()]);
        return noted;
    }""")
    assert "withdrawn" in noted
    assert "given" not in noted[noted.index("withdrawn") :]


def test_a_withdrawal_on_a_closing_page_holds(device):
    tab = device.tab(enable=True)
    tab.evaluate("addEventListener('pagehide', () => (telemetry.pending(), telemetry.disable()))")
    leave(tab, "navigate")
    device.assert_is_silent(device.tab())


@pytest.mark.parametrize("how", ["close", "navigate"])
def test_a_flush_on_a_closing_page_is_completed_later(device, how):
    tab = device.tab(enable=True)
    tab.evaluate("addEventListener('pagehide', () => telemetry.flushInBackground())")
    leave(tab, how)
    device.tab().evaluate("telemetry.flush()")
    assert device.reported() == ALWAYS_SENT


def test_a_page_that_closes_as_it_posts_delivers_and_keeps_the_count(device):
    tab = device.tab(enable=True)
    tab.evaluate("""() => new Promise((posted) => {
        const { fetch } = window;
        window.fetch = (url, options) => {
            const answer = fetch(url, options);
            return options.body ? new Promise(() => posted()) : answer;
        };
        telemetry.flushInBackground();
    })""")
    leave(tab, "close")
    wait_for(device.reported)
    later = device.tab()
    assert later.evaluate("telemetry.flush()") == 3  # the same bytes again
    assert later.evaluate("telemetry.flush()") == 0
    assert device.reported() == ALWAYS_SENT


def test_a_report_counts_as_sent_unless_the_browser_is_offline(device):
    tab = device.tab(enable=True)
    device.context.set_offline(True)
    tab.wait_for_function("!navigator.onLine")
    assert tab.evaluate("telemetry.set('shell', 'zsh'), telemetry.flush()") == 0
    assert held(tab, "shell") == "zsh"
    device.context.set_offline(False)
    tab.wait_for_function("navigator.onLine")
    tab.route("**/v1/*", lambda route: route.abort())
    assert tab.evaluate("telemetry.flush()") == 0
    assert held(tab, "shell") is None
    tab.unroute("**/v1/*")
    assert tab.evaluate("telemetry.flush()") == 3
    lost, retried = (each.post_data_buffer for each in device.requests if each.method == "POST")
    assert lost == retried
    assert device.reported() == ALWAYS_SENT


def test_a_redirect_is_not_followed(device, site):
    tab = device.tab(enable=True)
    headers = {"Location": f"{site.url}?moved", "Access-Control-Allow-Origin": "*"}
    tab.route(site.url, lambda route: route.fulfill(status=307, headers=headers))
    assert tab.evaluate("telemetry.flush()") == 0
    assert device.reported() == []


def test_blocked_storage_sends_nothing(device):
    tab = device.tab("/?sandbox")
    assert not tab.evaluate("telemetry.enable()")
    assert "SecurityError" in tab.evaluate("messages[0]")
    device.assert_is_silent(tab)


def test_slow_storage_sends_nothing_and_keeps_the_secret(device):
    first, tab = device.tab(enable=True), device.tab()
    before = first.evaluate(STORED)["hushtally-secret"]
    first.evaluate("""() => new Promise((holding) => {
        indexedDB.open("hushtally:test").onsuccess = ({ target }) => {
            const files = target.result.transaction("files", "readwrite").objectStore("files");
            const hold = () => (files.count().onsuccess = () => (holding(), window.free || hold()));
            hold();
        };
    })""")
    assert tab.evaluate("telemetry.enable(), telemetry.flush()") == 0
    assert "slow" in tab.evaluate("messages[0]")
    assert device.requests == []
    first.evaluate("window.free = true")
    assert tab.evaluate("telemetry.flush()") == 3
    assert tab.evaluate(STORED)["hushtally-secret"] == before


def test_full_storage_sends_nothing_and_consent_can_be_withdrawn(site, browser, tmp_path):
    launch = partial(browser.browser_type.launch_persistent_context, executable_path=CHROMIUM)
    with launch(tmp_path, args=FLAGS) as context:
        Device(context, site).tab(enable=True)
    with launch(tmp_path, args=FLAGS) as context:  # anew, since Chromium caches the free space
        device = Device(context, site)
        quota = {"origin": site.origin, "quotaSize": 1}
        context.new_cdp_session(context.pages[0]).send("Storage.overrideQuotaForOrigin", quota)
        tab = device.tab()
        assert tab.evaluate("telemetry.flush()") == 0
        assert "Quota" in tab.evaluate("messages[0]")
        assert tab.evaluate("telemetry.disable()")
        device.assert_is_silent(device.tab())
    with launch(tmp_path, args=FLAGS) as context:  # with room again
        device = Device(context, site)
        tab = device.tab()
        device.assert_is_silent(tab)
        assert tab.evaluate(STORED)["changes"] == []


@pytest.mark.parametrize("signal", ["globalPrivacyControl", "doNotTrack"])
def test_a_signal_against_tracking_overrides_the_consent(site, browser, tmp_path, signal):
    (tmp_path / "Default").mkdir()
    settings = {"enable_do_not_track": signal == "doNotTrack"}
    (tmp_path / "Default/Preferences").write_text(json.dumps(settings))
    flags = FLAGS if signal == "doNotTrack" else [*FLAGS, GLOBAL_PRIVACY_CONTROL]
    launch = browser.browser_type.launch_persistent_context
    with launch(tmp_path, executable_path=CHROMIUM, args=flags) as context:
        device = Device(context, site)
        tab = device.tab()
        assert tab.evaluate(f"navigator.{signal}") in (True, "1")
        assert not tab.evaluate("telemetry.enable()")
        device.assert_is_silent(tab)
        for is_told in (True, False):
            assert tab.evaluate(IN_WORKER, [site.starter, site.url, is_told])[:2] == [False, 0]
        assert tab.evaluate("telemetry.disable(), telemetry.consent()") == "declined"
        tab.goto(f"{site.origin}/examples/page.html")
        expect(tab.get_by_role("status")).to_contain_text("not to track")
        expect(tab.get_by_role("checkbox")).to_be_disabled()
        assert (tab.evaluate("indexedDB.databases()"), device.reported()) == ([], [])
