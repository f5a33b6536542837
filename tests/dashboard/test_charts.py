"""The page's charts in Chromium: links, axes, bars, tooltips, the keyboard and live updates."""

import json
import re

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.dashboard.browsing import (
    ASK_FOR_NEWS,
    NEEDS_CHROMIUM,
    chromium,
    lines,
    live_page,
    opened,
    resize,
    serving,
    words,
)
from tests.dashboard.ledgers import answers_metric, release
from tests.dashboard.showcase import WORDS, metric
from tests.mechanisms.contract import tally_of
from tests.support.deployment import deploy

pytestmark = [pytest.mark.slow, NEEDS_CHROMIUM]
expect.set_options(timeout=20_000)
PERSIAN = "نسخه ۲"
LONG = [f"org.example.plugins.{each}.language.support" for each in ("python", "kotlin")]
SIDES = [f"side{number}" for number in range(14)]
BEFORE, AFTER = 3, 2  # days


def histogram(name, edges, **keys):
    return metric(name, "histogram", edges=edges, local_epsilon=8, **keys)


METRICS = [
    metric("table", "subset_selection", local_epsilon=8),
    'fields = { version = ["1.4", "1.5"], crashed = ["no", "yes"] }\n',
    'watch = { field = "crashed", value = "yes", bad = "higher", across = "version" }\n',
    histogram("signal", [-100, -80, -60, -45, -30]),
    'watch = { quantile = 0.6, bad = "higher", across = "time" }\n',
    histogram("tiny", [0, 0.0002, 0.0004, 0.0006, 0.0008]),
    metric("usage", "one_bit_mean", maximum=100, segments=["old", "new"], local_epsilon=8),
    'watch = { bad = "higher", across = "segments" }\n',
    answers_metric("once", ["no", "yes"], ["1.4", "1.5"]),
    answers_metric("names", [PERSIAN, *LONG]),
    answers_metric("many", WORDS[:30], SIDES),
    metric("plugins", "sampled_flags", values=LONG),
    metric("grid", "subset_selection"),
    f'fields = {{ plugin = {json.dumps(LONG)}, on = ["no", "yes"] }}\n',
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The live page, and the same after one more window of some metrics."""
    folder = tmp_path_factory.mktemp("charts")
    config = deploy(folder, budget="epsilon = 100", more="".join(METRICS))
    random = np.random.default_rng(1)

    def simulate(name, *days):
        mechanism = config.metrics[name].mechanism
        release(config, name, {n: tally_of(mechanism, e, random) for n, e in enumerate(days)})

    def shifting(name, values, before, after):
        days = [before] * BEFORE + [after] * AFTER
        simulate(name, *(dict(zip(values, each, strict=True)) for each in days))

    cells = "1.4|no", "1.4|yes", "1.5|no", "1.5|yes"
    shifting("table", cells, (5700, 300, 3800, 200), (5700, 300, 3000, 1000))
    shift = (4000, 3000, 2000, 1000), (1000, 2000, 3000, 4000)
    shifting("signal", ["-90", "-70", "-50", "-40"], *shift)
    shifting("tiny", ["0.0001", "0.0003", "0.0005", "0.0007"], *shift)
    means = [[[7000, 3000]] * 2] * BEFORE + [[[7000, 3000], [4000, 6000]]] * AFTER
    release(config, "usage", dict(enumerate(means)))
    release(config, "once", {0: [[9000, 1000], [700, 300]]})
    release(config, "names", dict.fromkeys(range(3), (5000, 3000, 2000)))
    many = np.tile(np.arange(30, 0, -1) * 100, (len(SIDES), 1))
    release(config, "many", dict.fromkeys(range(2), many))
    simulate("plugins", {LONG[0]: 6000, LONG[1]: 3000})
    simulate("grid", {f"{LONG[0]}|no": 6000, f"{LONG[1]}|yes": 3000})
    first = live_page(config)
    release(config, "many", {2: many[:, ::-1]})
    release(config, "crashed", {0: [7000, 3000]})
    return first, live_page(config)


@pytest.fixture(scope="module")
def shared_page(browser, pages):
    with serving([pages[0]]) as url, browser.new_page() as page:
        page.goto(url, timeout=120_000)
        page.wait_for_selector("body.started")
        yield page


@pytest.fixture
def page(shared_page):
    resize(shared_page, {"width": 1100, "height": 700})
    yield shared_page
    assert shared_page.page_errors() == []


def follow(metric, link):
    """Clicks a change's link, and returns the lines of the trend that it must bring into view."""
    listed = metric.locator(".fired li, .changes li")
    listed.filter(has_text=link).first.locator("a").evaluate("a => a.click()")
    expect(metric.locator(".over-time")).to_be_focused()
    expect(metric.locator(".trend .plot")).to_be_in_viewport()
    metric.locator("summary").first.focus()
    return {each["name"]: each["y"] for each in lines(metric.locator(".trend"))}


@pytest.mark.parametrize(
    ("name", "link", "label", "before", "after"),
    [
        ("table", "within version = 1.5", "crashed = yes, within version = 1.5", 0.05, 0.25),
        ("table", "“crashed = yes”", "crashed = yes", 0.05, 0.13),
        ("signal", "“-60 or more”", "-60 or more", 0.3, 0.7),
        ("tiny", "“0.0004 or more”", "0.0004 or more", 0.3, 0.7),
        ("tiny", "“[0, 0.0002)”", "[0, 0.0002)", 0.4, 0.1),
        ("usage", "The mean in new", "mean", 30, 60),
    ],
)
def test_a_link_shows_the_series_that_it_names(page, name, link, label, before, after):
    metric = opened(page, name)
    expected = {label: pytest.approx([before] * BEFORE + [after] * AFTER, abs=0.03, rel=0.02)}
    for _ in range(2):  # the second time, the address is already the link's
        assert follow(metric, link) == expected
    assert words(metric.locator(".legend").first) == label


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "table",
            {
                'the share of crashed = "yes" in 1.4': (0.05, 0.05),
                'the share of crashed = "yes" in 1.5': (0.05, 0.25),
            },
        ),
        ("usage", {"the mean in old": (30, 30), "the mean in new": (30, 60)}),
        ("signal", {"the 60th percentile": (-66.7, -45)}),
    ],
)
def test_a_fired_watch_links_to_its_figure_on_each_side(page, name, expected):
    assert follow(opened(page, name), "is worse") == {
        label: pytest.approx([before] * BEFORE + [after] * AFTER, abs=0.03, rel=0.02)
        for label, (before, after) in expected.items()
    }


def test_the_link_of_a_card_brings_its_comparison_into_view(page):
    page.get_by_role("link", name="Compare new with old").click()
    expect(page.locator("#metric-usage .outcome")).to_be_in_viewport()
    expect(page.locator("#metric-usage .comparison")).to_be_focused()


def test_a_ticked_cell_replaces_the_linked_share(page):
    metric = opened(page, "table")
    follow(metric, "within version = 1.5")
    metric.locator(".listing").get_by_label("version: 1.5, crashed: yes").check()
    [line] = lines(metric.locator(".trend"))
    assert line["y"][-1] == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("name", "edges", "lowest"),
    [("signal", "-100 -80 -60 -45", -100), ("tiny", "0 0.0002 0.0004 0.0006", 0)],
)
def test_negative_and_tiny_numbers_are_drawn_and_labelled(page, name, edges, lowest):
    page.evaluate(f"location.hash = 'metric={name}'")
    metric = opened(page, name)
    expect(metric.locator(".shape .xtick text")).to_have_text(edges.split())
    expect(metric.locator(".legend").first).to_contain_text("median")
    bottom, top = metric.locator(".trend .plot").evaluate("plot => plot.layout.yaxis.range")
    levels = [level for line in lines(metric.locator(".trend")) for level in line["y"]]
    assert 1.1 * lowest <= bottom < min(levels) < max(levels) < top < 0.001
    ticks = metric.locator(".trend .ytick text").all_text_contents()
    numbers = [float(each.replace("\u2212", "-")) for each in ticks]
    assert len(set(numbers)) == len(numbers) > 2
    assert bottom <= min(numbers) < max(numbers) <= top


def test_segments_with_one_window_are_bars_with_intervals(page):
    panel = opened(page, "once").locator(".panels > div").filter(has_text="yes")
    number = r"[\d.]+%"
    assert re.fullmatch(
        rf"yes 1\.4 10% \({number} to {number}\) 1\.5 30% \({number} to {number}\)", words(panel)
    )
    bars, whiskers = (
        [each.bounding_box() for each in panel.locator(part).all()]
        for part in (".level", ".whisker")
    )
    assert bars[1]["width"] == pytest.approx(3 * bars[0]["width"], rel=0.01)
    assert whiskers[1]["x"] < bars[1]["x"] + bars[1]["width"]
    assert bars[1]["x"] + bars[1]["width"] < whiskers[1]["x"] + whiskers[1]["width"]
    assert whiskers[1]["width"] > 3 * whiskers[0]["width"]


def on_a_phone(page, name):
    resize(page, {"width": 320, "height": 600})
    metric = opened(page, name)
    page.wait_for_function("() => document.documentElement.scrollWidth === 320")
    return metric


@pytest.mark.parametrize(
    ("name", "chart", "text"),
    [("names", "trend", LONG[1]), ("grid", "shape", "plugin: org"), ("tiny", "shape", "0.000")],
)
def test_a_tooltip_is_whole_on_a_phone(page, name, chart, text):
    area = on_a_phone(page, name).locator(f".{chart} .nsewdrag")
    tip = page.locator(".tooltip")
    for part in (0.1, 0.9):
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        page.mouse.move(box["x"] + part * box["width"], box["y"] + 0.7 * box["height"])
        expect(tip).to_contain_text(re.compile(rf"{re.escape(text)}.*%\)"))
        expect(tip).to_be_in_viewport(ratio=1)
        assert tip.evaluate("tip => tip.scrollWidth <= tip.clientWidth")
        page.keyboard.press("Escape")
        expect(tip).to_have_count(0)


def test_a_persian_name_leaves_the_numbers_of_a_tooltip_in_order(page):
    opened(page, "names").locator(".trend .plot").hover()
    line = page.locator(".tooltip div").filter(has_text=PERSIAN)
    expect(line).to_contain_text(f"{PERSIAN} 50% (")
    lefts = line.locator("b").evaluate("""({firstChild: text, previousElementSibling: name}) => [
        name.getBoundingClientRect().left,
        ...[...text.data].map((_, at) => {
            const range = new Range();
            range.setStart(text, at);
            range.setEnd(text, at + 1);
            return range.getBoundingClientRect().left;
        }),
    ]""")
    assert lefts == sorted(lefts)


def test_long_names_do_not_look_alike(page):
    assert on_a_phone(page, "plugins").locator(".shape bdi").all_inner_texts() == LONG
    rows = on_a_phone(page, "grid").locator(".shape .ytick text")
    expect(rows).to_contain_text(["python", "kotlin"])


def test_show_more_takes_the_focus_to_what_it_added(page):
    metric = opened(page, "many")
    metric.get_by_role("button", name="Show more values").press("Enter")
    expect(metric.locator(".listing").get_by_label("word11")).to_be_focused()
    metric.get_by_role("button", name="Show more segments").press("Enter")
    expect(metric.locator(".panels > div").nth(12)).to_be_focused()
    page.keyboard.press("Tab")
    expect(metric.locator(".panels summary").nth(12)).to_be_focused()


def test_a_live_page_updates_in_place(browser, pages):
    def update(html, windows):
        focused = page.locator(":focus")
        name, top = focused.evaluate(identity), focused.bounding_box()["y"]
        served.append(html)
        page.evaluate(ASK_FOR_NEWS)
        expect(table.locator("tr")).to_have_count(1 + windows)
        assert len(lines(metric.locator(".trend"))[0]["y"]) == windows
        assert focused.evaluate(identity) == name
        assert focused.bounding_box()["y"] == pytest.approx(top, abs=1)

    served, identity = [pages[0]], "e => e.dataset.key ?? e.outerHTML"
    with browser.new_page(viewport={"width": 1100, "height": 600}) as page:
        metric = page.locator("#metric-many")
        table, search = metric.locator(".trend table"), metric.get_by_label("Search")
        with serving(served) as url:
            page.goto(f"{url}#metric=many&value=word1&segment=side2")
            page.evaluate("window.isFirstLoad = true")
            metric.locator("[name=first]").select_option("side5")
            metric.locator(".trend summary").click()
            metric.get_by_role("button", name="Show more segments").click()
            metric.locator(".panels summary").last.click()
            search.press_sequentially("wd")
            search.press("ArrowLeft")
            update(pages[1], 3)
            page.keyboard.type("or")
            expect(search).to_have_value("word")
            expect(metric.locator("[name=segment]")).to_have_value("side2")
            expect(metric.locator("[name=first]")).to_have_value("side5")
            expect(metric.locator(".outcome")).to_contain_text("Over 3 windows")
            expect(metric.locator(".panels table")).to_have_count(1)

            # A page that was merged says all that a page does which was loaded afresh.
            with browser.new_page() as fresh:
                fresh.goto(url)
                for part in ("header", "#overview", "#budgets", "#metric-many .changes"):
                    assert page.text_content(part) == fresh.text_content(part)
            metric.locator(".panels summary").last.focus()
            update(pages[0], 2)
            metric.get_by_role("button", name="Show more values").click()
            update(pages[1], 3)
            assert opened(page, "crashed").locator(".trend .bars").count() == 1
            page.locator("#guarantee").scroll_into_view_if_needed()
        page.evaluate(ASK_FOR_NEWS)
        expect(page.get_by_text("The server is not answering")).to_be_in_viewport(ratio=1)
        assert page.evaluate("window.isFirstLoad")
        assert page.page_errors() == []
        results = Axe().run(page)
        assert results.violations_count == 0, results.generate_report()
