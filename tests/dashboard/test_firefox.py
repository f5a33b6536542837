"""The page's main path in Firefox, which Playwright cannot drive."""

import os
import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette

from tests.dashboard.browsing import ASK_FOR_NEWS, live_page, serving
from tests.dashboard.ledgers import answers_metric, release
from tests.dashboard.showcase import WORDS
from tests.support.deployment import deploy

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [
    pytest.mark.clients,
    pytest.mark.skipif(not FIREFOX and not os.environ.get("CI"), reason="firefox is not on PATH"),
]
# The driver switches Firefox's own traffic off. Without DNS, it can reach no named host.
OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}


@pytest.fixture
def firefox(tmp_path):
    driver = Marionette(
        bin=FIREFOX,
        port=0,
        headless=True,
        prefs=OFFLINE,
        workspace=str(tmp_path),
        gecko_log=str(tmp_path / "gecko.log"),
    )
    try:
        driver.start_session()
        driver.timeout.implicit = 60
        yield driver
    finally:
        driver.cleanup()


def test_a_reader_follows_a_change_and_gets_new_results(firefox, tmp_path):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def wait_for(text, selector):
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"
        Wait(firefox, timeout=60).until(
            lambda _: text in " ".join(firefox.execute_script(script, [selector]).split()),
            message=f"{selector} lacks {text}",
        )

    config = deploy(tmp_path, more=answers_metric("words", WORDS[:12], ["1.4", "1.5"]))
    usual, shifted = [[1000] * 12] * 2, [[1000] * 12, [11_000, *[1000] * 11]]
    release(config, "words", {0: usual, 1: usual, 2: shifted})
    pages = [live_page(config)]
    with serving(pages) as url:
        firefox.navigate(url)
        find("body.started")
        find("#overview a[data-view*='segment=1.5&value=word1']").click()
        wait_for("word1", "#metric-words .legend:not(:has(label + label))")
        wait_for("higher in 1.5 than in 1.4", "#metric-words .outcome")
        plot = find("#metric-words .trend .plot")
        mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(plot.rect["width"] // 3, 0, origin=plot).perform()
        wait_for("3 January 2026 word1 50%", ".tooltip")
        find("#metric-words .trend summary").click()
        find("#metric-words .search input").send_keys("word1")
        release(config, "words", {3: usual})
        pages.append(live_page(config))
        firefox.execute_script(ASK_FOR_NEWS)
        wait_for("4 January 2026 word1 8.33%", "#metric-words .trend table")
        firefox.actions.sequence("key", "keys").send_keys("2").perform()
        wait_for("Found 1 of 12 for “word12”.", "#metric-words .found")
    firefox.execute_script(ASK_FOR_NEWS)
    wait_for("not answering", "#connection")
