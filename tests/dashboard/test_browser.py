"""The page in Chromium, used as a reader would use it."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from hushtally.dashboard import limits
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
from tests.dashboard.showcase import (
    DAYS,
    MARKUP,
    ODD,
    PLATFORMS,
    SPELLINGS,
    SPIKE,
    WITHHELD_DAYS,
    WORDS,
    showcase,
)
from tests.support.deployment import deploy
from tests.support.invoking import invoke

pytestmark = [pytest.mark.slow, NEEDS_CHROMIUM]
expect.set_options(timeout=20_000)
DESKTOP = {"width": 1100, "height": 800}
SHOWN = [value.replace("\u202e", r"\u202e") for value in ODD]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    showcase(folder)
    invoke("report", folder / "hushtally.toml", "--out", folder / "report.html")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def shared_page(browser, address):
    page = browser.new_page(viewport=DESKTOP)
    page.goto(address, timeout=120_000)
    page.wait_for_selector("body.started")
    return page


@pytest.fixture
def page(shared_page, address):
    """Whatever a test does must log nothing, and load nothing but the page."""
    problems = []
    listeners = {
        "console": lambda message: problems.append(message.text),
        "pageerror": lambda error: problems.append(error),
        "request": lambda request: request.url.startswith(address) or problems.append(request.url),
    }
    for each in listeners.items():
        shared_page.on(*each)
    yield shared_page
    for each in listeners.items():
        shared_page.remove_listener(*each)
    assert problems == []


def test_only_an_open_metric_is_drawn(page):
    assert opened(page, "quiet").locator(".trend svg").count() > 0
    assert page.locator("#metric-rationed svg").count() == 0


def test_any_value_can_be_found_and_charted(page):
    metric = opened(page, "words")
    assert metric.locator(".listing bdi").all_inner_texts() == WORDS[:10]
    metric.get_by_role("button", name="Show more values").click()
    assert metric.locator(".listing bdi").count() == 110
    metric.get_by_label("Search").fill("WORD50")
    metric.locator(".listing").get_by_label("word50").check()
    line = lines(metric.locator(".trend"))[-1]
    assert (line["name"], line["y"]) == ("word50", [0.00751, 0.00741, 0.00751])
    assert words(metric.locator(".found")) == "Found 1 of 200 for “WORD50”."


def test_a_histogram_is_whole_and_in_order_with_quantiles(page):
    metric = opened(page, "minutes")
    [bars] = metric.locator(".shape .plot").evaluate("plot => plot.data")
    assert len(bars["y"]) == 100
    expect(metric.locator(".shape .xtick text")).to_have_text([f"{170 * n}" for n in range(6)])
    assert 50 < bars["y"].index(max(bars["y"])) < 70
    metric.get_by_role("button", name="Show more buckets").click()
    assert metric.locator(".listing bdi").all_inner_texts()[-2:] == ["[980, 990)", "[990, 1000]"]
    median = float(metric.locator(".quantiles tr", has_text="median").locator("b").inner_text())
    assert median == pytest.approx(600, abs=15)
    assert lines(metric.locator(".trend"))[1]["y"][-1] == median


def test_none_is_listed_first_and_is_no_bar_of_the_histogram(browser, tmp_path):
    table = '[metrics.m]\nmechanism = "histogram"\nedges = [0, 10, 20]\ndefault = "none"\n'
    config = deploy(tmp_path, more=f"{table}local_epsilon = 20\nrelease_epsilon = 1")
    release(config, "m", {0: [500, 1500, 8000] * 2})
    invoke("report", tmp_path / "hushtally.toml", "--out", tmp_path / "report.html")
    with browser.new_page() as page:
        page.goto((tmp_path / "report.html").as_uri())
        metric = opened(page, "m")
        [bars] = metric.locator(".shape .plot").evaluate("plot => plot.data")
        assert bars["y"] == pytest.approx([0.05, 0.15], abs=0.001)
        assert metric.locator(".listing bdi").all_inner_texts() == ["none", "[0, 10)", "[10, 20]"]


def test_sets_and_tables_get_their_own_charts(page):
    metric = opened(page, "features")
    shares = [float(each[:-1]) for each in metric.locator(".shape b").all_inner_texts()]
    assert shares == pytest.approx([90, 60, 10], abs=4)
    assert metric.locator(".shape bdi").all_inner_texts() == ["search", "export", MARKUP[1]]
    metric = opened(page, "by_version")
    ticks = metric.locator(".shape .ytick text").all_text_contents()
    assert ticks == ["version: 1.4", "version: 1.5", "version: <b>"]
    rate = re.search(r"1\.5 yes ([\d.]+)%", words(metric.locator(".crosstab")))
    assert float(rate[1]) == pytest.approx(30, abs=2)
    assert "<b> yes unknown" in words(metric.locator(".crosstab"))


def test_the_address_holds_the_view(page, address):
    def check():
        metric = page.locator("#metric-crashed.drawn")
        expect(metric.get_by_label("Segment", exact=False).first).to_have_value("linux")
        levels = [each["y"] for each in lines(metric.locator(".trend"))]
        assert [len(each) for each in levels] == [30]
        assert levels[0][SPIKE - 1] == pytest.approx(0.369, abs=0.002)

    metric = opened(page, "crashed")
    metric.locator("[name=segment]").select_option("linux")
    metric.locator("[name=period]").select_option("The last 30 days")
    metric.locator(".legend").get_by_label("no").click()
    assert page.url == f"{address}#metric=crashed&segment=linux&period=30d&value=yes"
    page.goto("about:blank")
    page.go_back()
    check()
    page.click("#overview h3 a[href='#metric-quiet']")
    page.wait_for_selector("#metric-quiet.drawn")
    page.go_back()
    expect(page.locator("#metric-quiet")).not_to_have_attribute("open", "")
    link = page.url
    page.goto("about:blank")
    page.goto(link)  # as if it were sent to someone
    check()
    expect(metric.locator(".trend")).to_be_in_viewport()
    assert words(metric.locator(".over-time")) == "Trend in linux, with 95% intervals"
    page.goto(f"{address}#metric=crashed&segment=gone&value=gone&period=never")
    expect(metric.locator("[name=segment]")).to_have_value("All segments")
    assert len(lines(metric.locator(".trend"))) == 2


def test_dragging_chooses_a_period(page, address):
    page.goto(f"{address}#metric=crashed")
    plot = opened(page, "crashed").locator(".trend .plot")
    plot.hover(position={"x": 300, "y": 99})
    box = plot.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 600, box["y"] + 99, steps=3)
    page.mouse.up()
    page.wait_for_url(re.compile(r"period=\d+_\d+"))
    assert 8 <= len(lines(page.locator("#metric-crashed .trend"))[0]["x"]) <= 11
    page.select_option("#metric-crashed [name=period]", "All windows")


@pytest.mark.parametrize("name", ["usage", "quiet"])
def test_a_window_of_noise_alone_is_unknown(page, name):
    metric = opened(page, name)
    for line in lines(metric.locator(".trend")):
        assert [level is None for level in line["y"]] == [False, True, False, True]
    assert "noise alone explains" in words(metric.locator(".verdict"))
    assert set(metric.locator(".listing b").all_inner_texts()) == {"unknown"}
    card = words(page.locator("#overview .card", has=page.locator(f"[href='#metric-{name}']")))
    assert "noise alone explains" in card
    assert not re.search("%|180", card)


def test_a_spike_is_attributed_to_its_segment(page):
    metric = opened(page, "crashed")
    metric.locator(".changes a", has_text="“yes” in linux").first.click()
    expect(metric.locator("[name=segment]")).to_have_value("linux")
    assert metric.locator(".panels h5").all_inner_texts() == PLATFORMS
    panels = metric.locator(".panels .chart").all()
    spikes = [lines(each)[0]["y"][SPIKE] for each in panels]
    assert spikes == pytest.approx([0.369, 0.04, 0.04], abs=0.002)
    scales = [e.locator(".plot").evaluate("plot => plot.layout.yaxis.range") for e in panels]
    assert scales[0] == scales[1] == scales[2]
    assert len({each.bounding_box()["y"] for each in panels}) == 1


def test_values_stay_text(page):
    metric = opened(page, "odd")
    metric.get_by_role("button", name="Show more values").click()
    assert metric.locator(".listing bdi").all_text_contents() == SHOWN
    assert set(SPELLINGS) < set(SHOWN)
    assert metric.locator("[name=segment] option").all_text_contents()[1:] == MARKUP[:2]
    metric.locator("[name=segment]").select_option(index=1)
    metric.locator(".listing").get_by_label(SPELLINGS[3]).check()
    link = page.url
    page.evaluate("location.hash = 'metric=odd'")
    expect(metric.locator(".legend bdi")).to_have_count(len(MARKUP))
    page.goto(link)
    expect(metric.locator(".legend bdi")).to_have_text([*SHOWN[:6], SPELLINGS[3]])
    metric.locator(".trend .plot").hover(position={"x": 500, "y": 150})
    expect(metric.locator(".tooltip bdi")).to_have_text([*SHOWN[:6], SPELLINGS[3]])
    assert page.locator("img, svg a").count() == 0


def test_a_line_break_stays_text_in_the_address(page):
    metric = opened(page, "typed")
    metric.locator(".legend").get_by_label("a", exact=True).click()
    assert page.url.endswith("#metric=typed&value=a%0A")
    assert metric.locator(".legend bdi").all_text_contents() == [r"a\n"]


def test_a_past_point_can_be_read_by_keyboard(page):
    chart = opened(page, "rationed").locator(".trend")
    chart.locator("summary").focus()
    page.keyboard.press("Enter")
    expect(chart.locator("table")).to_be_visible()
    table = words(chart.locator("table"))
    assert re.search(r"3 January 2026 no 70.7% [\d.]+% to [\d.]+% yes 29.3%", table)
    assert "2 January 2026 no withheld" in table
    assert page.locator("#metric-rationed .plot").count() == 2
    assert page.locator("#metric-rationed .chart summary").count() == 2


def test_every_gap_is_dated_and_tied_to_its_budget(page):
    metric, budget = opened(page, "rationed"), page.locator("#budget-scarce")
    for each in (metric, budget):
        each.locator(".earlier summary").click()
    for day in WITHHELD_DAYS:
        date = f"{day + 1} January 2026"
        assert f" {date}: withheld, because the budget scarce had too little" in words(metric)
        assert f"It withheld 1 window of rationed: {date}." in words(budget)
    [band, _] = lines(metric.locator(".trend"), "band")
    assert "2026-01-02T00:00:00" not in band["x"]
    assert "withheld" not in words(page.locator("#budget-app"))


def test_a_search_that_found_nothing_is_a_sentence(page):
    metric = opened(page, "new_words")
    assert words(metric.locator(".verdict")) == "No value stood out from the noise."
    assert words(metric.locator(".trend")) == "Nothing stood out from the noise in this period."
    assert metric.locator(".plot").count() == metric.locator(".reports .plot").count()


def test_paper_gets_everything_whole(page):
    opened(page, "crashed").locator("[name=period]").select_option("All windows")
    page.evaluate("""() => addEventListener("beforeprint", () => {
        const all = (selector) => [...document.querySelectorAll(selector)];
        const right = (each) => each.getBoundingClientRect().right;
        window.printed = {
            closed: all(".metric:not([open]), .earlier:not([open])").length,
            drawn: all(".metric.drawn").length,
            words: all("#metric-words .listing bdi").length,
            days: all("#metric-crashed .trend .scatterlayer .trace:last-child .point").length,
            cut: all(".plot svg").filter((svg) => right(svg) > right(svg.closest(".card"))).length,
            width: document.body.offsetWidth,
        };
    })""")
    assert page.pdf(format="A4").startswith(b"%PDF")
    expected = {"closed": 0, "drawn": 11, "words": 200, "days": DAYS, "cut": 0, "width": 680}
    assert page.evaluate("printed") == expected
    assert page.locator(".metric[open]").count() == 1


def open_all(page):
    page.evaluate("for (const each of document.querySelectorAll('.metric')) each.open = true")
    expect(page.locator(".metric.drawn")).to_have_count(11)
    page.evaluate("document.querySelector('#metric-odd .trend details').open = true")
    page.wait_for_selector("#metric-odd table.points")


@pytest.mark.parametrize(("theme", "width"), [("light", 1100), ("dark", 320)])
def test_both_themes_are_accessible_and_a_phone_needs_no_sideways_scroll(page, theme, width):
    opened(page, "odd").get_by_label("Search").fill("example")
    page.locator("#metric-odd .listing input").check()
    resize(page, {"width": width, "height": 800})
    page.emulate_media(color_scheme=theme)
    open_all(page)
    page.wait_for_function(f"() => document.documentElement.scrollWidth === {width}")
    ground = "rgb(26, 33, 43)" if theme == "dark" else "rgb(255, 255, 255)"
    expect(page.locator("#metric-odd")).to_have_css("background-color", ground)
    expect(page.locator("#metric-odd .trend svg").first).to_have_css("background-color", ground)
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    resize(page, DESKTOP)
    page.emulate_media(color_scheme="light")


def test_it_reads_without_scripts(browser, address):
    page = browser.new_page(java_script_enabled=False)
    page.goto(address)
    assert re.search(re.escape(MARKUP[0]) + r" 15\.\d+% \(", words(page.locator("#overview")))
    assert "All of it is used. It has too little for the next" in words(page.locator("#budgets"))
    assert "7.389" in words(page.locator("#guarantee"))
    page.click("#metric-minutes > summary")
    assert re.search(
        r"median .* \[0, 10\) .* \[990, 1000\]", words(page.locator("#metric-minutes"))
    )
    assert not page.locator("#metric-minutes select").is_visible()
    page.close()


def test_a_live_page_keeps_its_view_and_says_what_it_left_out(browser, tmp_path, monkeypatch):
    def rendered(days):
        release(config, "words", dict.fromkeys(days, range(20_000, 0, -100)))
        return live_page(config)

    monkeypatch.setattr(limits, "MOST_POINTS", 800)
    config = deploy(tmp_path, more=answers_metric("words", WORDS))
    pages, page = [rendered(range(2))], browser.new_page()
    chart = page.locator("#metric-words.drawn .trend")
    with serving(pages) as url:
        page.goto(f"{url}#metric=words&value=word1&value=word200")
        assert [len(each["y"]) for each in lines(chart)] == [2, 2]
        pages.append(rendered(range(2, 5)))
        page.evaluate(ASK_FOR_NEWS)
        page.wait_for_function("() => document.querySelector('.trend .plot').data[1].y.length > 2")
        assert [each["y"].count(None) for each in lines(chart)] == [0, 3]
        assert "only 80 of the 200 values have their whole trend" in words(page.locator(".limit"))
    page.close()
