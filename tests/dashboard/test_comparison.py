"""The page's comparisons in Chromium, held against `hushtally compare`."""

import re

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from hushtally.config.load import load_config
from hushtally.dashboard import comparisons
from hushtally.privacy.ledger import Ledger
from hushtally.queries.compare import Question, run_comparison
from tests.dashboard.browsing import chromium, resize
from tests.dashboard.ledgers import release
from tests.dashboard.showcase import MARKUP, metric
from tests.dashboard.test_browser import opened, pytestmark, words
from tests.mechanisms.contract import tally_of
from tests.support.deployment import day, deploy
from tests.support.invoking import invoke

__all__ = ["pytestmark"]
DAYS, VERSIONS = 14, ["1.4", "1.5", "other"]
YES_OR_NO = {"values": ["no", "yes"], "segments": VERSIONS, "local_epsilon": 2}
ARMS = 'fields = { arm = ["a", "b"], outcome = ["left", "stayed", "paid"] }\n'
METRICS = [
    'segments = "versions.txt"\nother_segment = "other"\n',
    'description = "Did <b>it</b> crash?"\n',
    'watch = { value = "yes", bad = "higher", across = "segments" }\n',
    metric("kept", "randomized_response", **YES_OR_NO, lasting=True, default="no"),
    metric("sampled", "randomized_response", **YES_OR_NO, one_in=4),
    metric("both", "randomized_response", **YES_OR_NO, one_in=4, lasting=True, default="no"),
    metric("usage", "one_bit_mean", maximum=360, gamma=0.2, segments=VERSIONS),
    metric("build", "histogram", edges=[0, 10, 20, 40, 80], segments=VERSIONS),
    metric("trial", "subset_selection", local_epsilon=1, segments=VERSIONS) + ARMS,
    metric("odd", "randomized_response", values=MARKUP[2:4], segments=MARKUP[:2]),
    metric("few", "randomized_response", **YES_OR_NO, release_epsilon=0.1),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Version 1.5 is listed from the third day, triples crashes, and has an outage on the ninth."""
    folder, random = tmp_path_factory.mktemp("comparison"), np.random.default_rng(1)
    (folder / "versions.txt").write_text("1.4\nother\n")
    config = deploy(folder, budget="epsilon = 200", more="".join(METRICS))

    def noisy(cells, noise):
        return cells + random.laplace(0, 1, cells.shape).round().astype(np.int64)

    def fill(name, days, *populations, **options):
        mechanism = config.metrics[name].mechanism
        cells = {n: [tally_of(mechanism, each, random) for each in populations] for n in days}
        release(config, name, cells, noisy, **options)

    old, new = {"no": 9900, "yes": 100}, {"no": 7760, "yes": 240}
    fill("crashed", range(2), old, old)
    (folder / "versions.txt").write_text("\n".join(VERSIONS))
    config = load_config(folder / "hushtally.toml")
    fill("crashed", range(2, DAYS), old, new, old, outages={8: 7200})
    for name in ("kept", "sampled", "both"):
        fill(name, range(DAYS), {"no": 2000, "yes": 500}, {"no": 1000, "yes": 500}, {"no": 90})
    fill("usage", range(DAYS), {"100": 3000}, {"130": 2000}, {"5": 100})
    fill("build", range(DAYS), {"5": 900, "15": 900}, {"15": 900, "30": 500}, {"5": 100})
    arms = {"a|left": 3000, "a|paid": 100, "b|left": 2000, "b|stayed": 500, "b|paid": 300}
    fill("trial", range(DAYS), arms, arms | {"a|paid": 600}, arms)
    fill("odd", range(2), {MARKUP[2]: 900}, {MARKUP[2]: 500, MARKUP[3]: 500})
    release(config, "few", dict.fromkeys(range(3), ((900, 100), (1, 0), (0, 0))))
    invoke("report", folder / "hushtally.toml", "--out", folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, folder):
    """A new one, since the tests change its view and may run in any order."""
    with browser.new_page() as page:
        problems = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto((folder / "report.html").as_uri(), timeout=120_000)
        page.wait_for_selector("body.started")
        yield page
        assert problems == []


def assert_agrees(panel, folder, value, **question):
    """The difference is the same, and the ends of its interval are within 2% of its width."""
    with Ledger(load_config(folder / "hushtally.toml")) as ledger:
        [row] = [e for e in run_comparison(ledger, Question(**question)).rows if e.value == value]
    shown = panel.locator("tr").last.evaluate("row => row.point")
    assert shown["level"] == pytest.approx(row.difference, rel=1e-4)
    ends = pytest.approx([row.low, row.high], abs=0.02 * (row.high - row.low))
    assert [shown["low"], shown["high"]] == ends
    assert ("No clear difference" not in words(panel)) == row.significant


@pytest.mark.parametrize(
    ("name", "figure", "value", "options"),
    [
        *((name, "yes", "yes", {}) for name in ("crashed", "kept", "sampled", "both")),
        ("usage", "the mean", "mean", {}),
        ("build", "[10, 20)", "[10, 20)", {}),
        ("trial", "outcome = paid", "paid", {"by": "outcome"}),
        ("trial", "outcome = paid", "paid", {"by": "outcome", "given": "arm"}),
    ],
)
def test_the_page_agrees_with_compare(page, folder, name, figure, value, options):
    panel = opened(page, name).locator(".comparison")
    if name == "trial":
        panel.locator("[name=across]").select_option(options.get("given", "segment"))
    panel.locator("[name=of]").select_option(label=figure)
    sides = ["a", "b"] if "given" in options else ["1.4", "1.5"]
    question = {"metric": name, "segments": sides, **options}
    for period, since in (("The last 7 days", day(DAYS - 7)), ("All windows", 0)):
        page.select_option(f"#metric-{name} [name=period]", period)
        assert_agrees(panel, folder, value, since=since, **question)


def test_a_link_holds_the_sides_and_any_period(page, folder):
    view = f"metric=crashed&period={day(1)}_{day(9)}&first=1.5&second=other"
    page.evaluate("view => { location.hash = view }", view)
    panel = page.locator("#metric-crashed .comparison")
    expect(panel).to_contain_text("Over 8 windows: 3 January 2026 to 10 January 2026.")
    assert "is lower in other than in 1.5." in words(panel)
    question = {"metric": "crashed", "segments": ["1.5", "other"]}
    assert_agrees(panel, folder, "yes", since=day(1), until=day(10), **question)
    panel.locator("[name=second]").focus()
    page.keyboard.press("ArrowUp")
    expect(panel).to_contain_text("Choose two different ones.")
    expect(panel.locator("[name=second]")).to_be_focused()
    assert page.url.endswith("second=1.5")


def test_the_first_screen_says_what_is_worse_and_leads_to_the_comparison(page):
    page.evaluate("scrollTo(0, 0)")
    card = page.locator("#overview .card").first
    expect(page.locator(".alarm")).to_contain_text("crashed is worse in 1.5 than in 1.4")
    expect(card.locator("svg")).to_be_in_viewport()
    rates = r"Did <b>it</b> crash\? Worse .* 1\.5 ([\d.]+)% \(.*?\) 1\.4 ([\d.]+)% \("
    assert list(map(float, re.search(rates, words(card)).groups())) == pytest.approx(
        [3, 1], abs=0.4
    )
    card.get_by_role("link", name="Compare 1.5 with 1.4").click()
    answer = page.locator("#metric-crashed .answer")
    expect(answer).to_have_text("Worse: it is higher in 1.5 than in 1.4.")
    expect(answer).to_be_in_viewport()
    page.click("#metric-crashed .fired a")
    sides = [f'the share of "yes" in {each}' for each in ("1.4", "1.5")]
    expect(page.locator("#metric-crashed .legend bdi")).to_have_text(sides)


def test_a_side_of_noise_alone_is_unknown(page):
    text = words(opened(page, "few").locator(".outcome"))
    assert text.startswith("Too little data")
    assert "1.5 unknown Difference, in points unknown" in text


def test_names_stay_text_and_a_phone_can_use_it(page):
    resize(page, {"width": 320, "height": 800})
    panel = opened(page, "odd").locator(".comparison")
    assert f"in {MARKUP[1]} than in {MARKUP[0]}." in words(panel)
    assert page.locator("img").count() == 0
    page.wait_for_function("() => document.documentElement.scrollWidth === 320")
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


def test_long_ranges_are_summed_in_blocks_that_fit_the_named_periods(page, folder, monkeypatch):
    monkeypatch.setattr(comparisons, "MOST_BLOCKS", 1)
    out = folder / "blocks.html"
    invoke("report", folder / "hushtally.toml", "--out", out)
    page.goto(f"{out.as_uri()}#metric=kept&period=7d")
    page.wait_for_selector("#metric-kept.drawn")
    panel = page.locator("#metric-kept .comparison")
    question = {"metric": "kept", "segments": ["1.4", "1.5"], "since": day(DAYS - 7)}
    assert_agrees(panel, folder, "yes", **question)
