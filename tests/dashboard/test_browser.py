import os

import pytest

from tests.dashboard.browsing import CHROMIUM, chromium
from tests.dashboard.ledgers import answers_metric, release
from tests.support.deployment import deploy
from tests.support.invoking import invoke

pytestmark = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="chromium is not on PATH"
)
MARKUP = [
    "</script><script>console.error(1)</script><!--",
    "<img src=x onerror=console.error(2)>",
    '<a href="x">%{y}</a> &amp; {{ 1 }} 日本語',
    "long" * 60,
]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    more = answers_metric("odd", MARKUP, MARKUP[:2]) + answers_metric("idle", ["a", "b"])
    config = deploy(folder, budget="epsilon = 0.5", more=more)
    release(config, "crashed", {0: [8000, 2000]})
    usual = [4000, 3000, 2000, 1000, 100, 200, 300, 400]
    release(config, "odd", {0: usual[::-1], 1: usual, 3: usual, 4: usual, 2: usual})
    invoke("report", folder / "hushtally.toml", "--out", folder / "report.html")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def page(browser, address):
    """On a phone, with one metric open. Whatever the tests do must log and load nothing."""
    page = browser.new_page(viewport={"width": 375, "height": 800})
    messages, requests = [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    page.click("#overview a[href='#metric-odd']")
    page.wait_for_selector("#metric-odd.drawn")
    yield page
    assert messages == []
    assert requests == [address]


def traces(page, kind):
    data = page.locator("#metric-odd .trend").evaluate("plot => plot.data")
    return [each for each in data if each.get("meta") == kind]


def test_only_an_open_metric_is_drawn(page):
    assert page.locator("#metric-odd .trend svg").count() > 0
    assert page.locator("#metric-crashed svg").count() == 0


def test_values_stay_text(page):
    page.locator("#metric-odd .trend").hover(position={"x": 130, "y": 150})
    page.wait_for_selector("#metric-odd .hoverlayer text")
    assert page.locator("#metric-odd .legend bdi").all_text_contents() == MARKUP
    assert page.locator("#metric-odd .values").first.locator("bdi").all_text_contents() == MARKUP
    assert page.locator("#metric-odd option").all_text_contents()[1:] == MARKUP[:2]
    assert page.locator("img, .metric a").count() == 0


def test_a_withheld_window_is_a_gap(page):
    line, band = traces(page, "level")[0], traces(page, "band")[0]
    assert line["y"][2] is None
    assert line["y"][3] == pytest.approx(4100 / 11_000, abs=1e-4)
    assert line["x"][2] == "2026-01-03T00:00:00"
    assert line["x"][2] not in band["x"]
    assert band["x"].count(None) == 2
    assert "2026-01-03 to 2026-01-04: withheld" in page.inner_text("#metric-odd")


def test_a_segment_has_its_own_trend(page):
    page.select_option("#metric-odd select", index=2)
    level = traces(page, "level")[0]["y"][4]
    page.select_option("#metric-odd select", index=0)
    assert level == pytest.approx(0.1, abs=1e-3)


def test_a_phone_needs_no_sideways_scroll(page):
    page.click("#metric-odd .segment summary")
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_it_reads_without_scripts(browser, address):
    page = browser.new_page(java_script_enabled=False)
    page.goto(address)
    assert f"{MARKUP[0]} 37.3%" in " ".join(page.inner_text("#overview").split())
    assert "Spent 0.5 Left 0" in " ".join(page.inner_text("#budgets").split())
    assert "7.389" in page.inner_text("#guarantee")
    page.click("#metric-odd > summary")
    assert page.locator("#metric-odd .values").first.is_visible()
