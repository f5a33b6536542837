"""Pages on other origins post to a real collector from a real browser."""

import http.server
import os
import threading
from functools import partial

import pytest

from hushtally.errors import UsageError
from hushtally.intake.cors import Origins
from tests.dashboard.browsing import CHROMIUM, chromium
from tests.support.deployment import answers
from tests.support.running import Site
from tests.support.waiting import wait_for

TYPES = ["", "application/x-protobuf"]
FETCH = """async ([url, bytes, type, credentials]) => {
    const body = new Blob([new Uint8Array(bytes)], {type});
    try {
        const answer = await fetch(url, {method: "POST", body, credentials});
        return [answer.status, (await answer.text()).trim()];
    } catch { return null; }
}"""
ENDED = """url => fetch(url.replace("reports", "ended"), {cache: "no-store"})
    .then(answer => answer.json(), () => null)"""
BEACON = """([url, bytes, type]) =>
    navigator.sendBeacon(url, new Blob([new Uint8Array(bytes)], {type}))"""
BEACONS_DONE = """() =>
    performance.getEntriesByType("resource").filter(e => e.initiatorType == "beacon").length"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Gives a function that opens a page on an origin of its own, and returns both."""
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    folder, servers = tmp_path_factory.mktemp("pages"), []
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)

    def open_page():
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        page = browser.new_page()
        page.goto(origin := f"http://127.0.0.1:{server.server_port}")
        return page, origin

    with chromium() as browser:
        yield open_page
    for server in servers:
        server.shutdown()
        server.server_close()


def post_in_every_way(site, page, index):
    """Makes four posts, and returns what the two fetches could read."""
    for kind in TYPES:
        assert page.evaluate(BEACON, [site.url, list(answers(site.start, index)), kind])
    wait_for(lambda: page.evaluate(BEACONS_DONE) == len(TYPES), seconds=30)
    return [
        page.evaluate(FETCH, [site.url, list(answers(site.start, index)), kind, "same-origin"])
        for kind in TYPES
    ]


def test_any_page_may_post_by_default(tmp_path, pages):
    with Site(tmp_path) as site:
        collector, (page, _) = site.collect(), pages()
        assert post_in_every_way(site, page, 1) == [[200, "stored"]] * 2
        assert page.evaluate(ENDED, site.url) == {"ended": {}}
        for kind in TYPES:
            status, text = page.evaluate(FETCH, [site.url, [255], kind, "omit"])
            assert (status, "unparsable" in text) == (400, True)
            assert page.evaluate(FETCH, [site.url, [255], kind, "include"]) is None
        collector.stop()
        assert len(site.reports()) == 4


@pytest.mark.slow
def test_only_listed_origins_may_post(tmp_path, pages):
    (listed, origin), (stranger, _) = pages(), pages()
    with Site(tmp_path) as site:
        collector = site.collect("--allow-origin", origin, "--allow-origin", "https://app.example")
        assert post_in_every_way(site, stranger, 0) == [None, None]
        assert post_in_every_way(site, listed, 1) == [[200, "stored"]] * 2
        assert stranger.evaluate(ENDED, site.url) is None
        assert listed.evaluate(ENDED, site.url) == {"ended": {}}
        assert site.post(answers(site.start, 1)) == 200  # an app sends no origin
        collector.stop()
        assert [report.index for report in site.reports()] == [1] * 5


def test_an_origin_is_read_as_a_browser_would_send_it():
    origins = Origins(["HTTPS://App.Example:443/", "http://[::1]:8080", "capacitor://localhost"])
    assert all(map(origins.allows, ["https://app.example", "http://[::1]:8080"]))
    assert not any(map(origins.allows, ["http://app.example", "https://app.example.org", "null"]))
    assert Origins(["*"]).allows("null")


@pytest.mark.parametrize("text", ["app.example", "https://app.example/page", "https://*.example"])
def test_what_could_never_match_is_refused(text):
    with pytest.raises(UsageError, match="is not an origin; write"):
        Origins([text])
