"""The first screen, the budgets and the list of changes, as a reader without scripts has them."""

import re

import numpy as np
import pytest

from hushtally.dashboard.card import sparkline
from tests.dashboard.ledgers import answers_metric, release
from tests.dashboard.test_page import report, text_of
from tests.support.deployment import deploy

WATCH = 'segments = ["1.4", "<b>"]\nwatch = { value = "yes", bad = "higher", across = "segments" }'


def first_screen(folder):
    return text_of(report(folder)).split("Device total")[0]


def test_without_a_watch_a_card_gives_the_share_of_yes(tmp_path):
    release(deploy(tmp_path), "crashed", dict.fromkeys(range(2), (85_000, 15_000)))
    text = first_screen(tmp_path)
    assert "No metric has a watch" in text
    assert "crashed yes 4.0% (3.8% to 4.3%) Trend of yes : 2 windows" in text


def test_an_undersized_metric_shows_its_uncertainty(tmp_path):
    release(deploy(tmp_path), "crashed", {0: [75, 45]})
    text = first_screen(tmp_path)
    assert re.search(r"yes 34% \(\d+% to \d+%\) There are too few reports", text)


@pytest.mark.parametrize(
    ("newer", "answer", "verdict"),
    [
        ((8000, 2000), "crashed is worse in &lt;b&gt; than in 1.4", "Worse"),
        ((8500, 1500), "Nothing that is watched is clearly worse.", "No clear difference"),
        ((8800, 1200), "Nothing that is watched is clearly worse.", "Better"),
        ((0, 0), "There is too little data to say.", "Too little data"),
    ],
)
def test_the_first_screen_gives_the_watches_verdict(tmp_path, newer, answer, verdict):
    config = deploy(tmp_path, more=WATCH)
    release(config, "crashed", dict.fromkeys(range(3), ((8500, 1500), newer)))
    text = first_screen(tmp_path)
    assert f"Is anything worse? {answer}" in text
    assert re.search(f"crashed {verdict} (in|for) the share of", text)


@pytest.mark.parametrize(
    ("budget", "said", "warns"),
    [
        ("epsilon = 10", "5% is used. It lasts 3 months more", False),
        ("epsilon = 2", "25% is used. It lasts 15 days more", True),
        ("epsilon = 0.5", "All of it is used. It has too little for the next window", True),
        (
            'epsilon = 5\nper = "30d"',
            "10% is used in the 30 days up to the next window. It does not",
            False,
        ),
    ],
)
def test_a_budget_is_said_in_words_and_warns_before_it_runs_out(tmp_path, budget, said, warns):
    release(deploy(tmp_path, budget=budget), "crashed", dict.fromkeys(range(5), (700, 300)))
    assert said in text_of(report(tmp_path)).replace("used .", "used.")
    assert ("The budget app" in first_screen(tmp_path)) == warns


def test_with_a_delta_the_part_used_grows_evenly_with_the_windows(tmp_path):
    config = deploy(tmp_path, budget="epsilon = 1\ndelta = 1e-6")
    used = []
    for days in (range(10), range(10, 20)):
        release(config, "crashed", dict.fromkeys(days, (700, 300)))
        used.append(int(re.search(r"(\d+)% is used", report(tmp_path))[1]))
    assert used[0] > 5
    assert used[1] == pytest.approx(2 * used[0], abs=1)


def test_of_many_changes_the_largest_come_first(tmp_path):
    values = [f"v{number}" for number in range(12)]
    config = deploy(tmp_path, more=answers_metric("many", values))
    steps = np.array([1, -2, 3, -4, 5, -6, 7, -8, 9, -10, 30, -25]) * 2000
    release(config, "many", {0: np.full(12, 100_000), 1: 100_000 + steps})
    shown, folded = report(tmp_path).split('class="changes"')[-1].split("4 smaller changes")
    assert re.findall(r"<bdi>(v\d+)", shown) == ["v10", "v11", *values[9:3:-1]]
    assert re.findall(r"<bdi>(v\d+)", folded.split("</details>")[0]) == values[3::-1]


def test_a_small_trend_leaves_a_gap_for_an_unknown_window():
    levels = np.array([np.nan, 1, 2, np.nan, 3])
    trend = sparkline(np.array([[levels, levels - 1, levels + 1]]))
    assert (trend.bottom, trend.top, trend.windows) == (0, 4, 4)
    assert trend.paths[0][0] == "M0.0,22.5L0.0,22.5 33.3,15.0M100.0,7.5L100.0,7.5"
