"""The mechanisms for sets: their privacy for any two sets, and their results."""

import csv
import json
import math
from itertools import combinations

import numpy as np
import pytest

from hushtally import load_config
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.base.times import format_time
from hushtally.errors import ConfigError
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.parts.set_response import SetResponse
from hushtally.mechanisms.sampled_flags import SampledFlags
from hushtally.mechanisms.set_hashing import SetHashing
from hushtally.planning.forecast import Forecast
from tests.mechanisms.contract import metric_of, publish, tally_of
from tests.support.deployment import day, write_config
from tests.support.devices import report_of
from tests.support.invoking import invoke

ITEMS = tuple("abcdef")
FLAGS = SampledFlags(values=ITEMS, local_epsilon=2)
HASHING = SetHashing(candidates=ITEMS, max_items=3, local_epsilon=3)
both = pytest.mark.parametrize("mechanism", [FLAGS, HASHING], ids=lambda each: each.name)


class GridCoins:
    """Two coins that together visit every point of a grid, so that frequencies are exact."""

    def __init__(self, first, second):
        axes = np.meshgrid(*((np.arange(size) + 0.5) / size for size in (first, second)))
        self._coins = [axis.ravel() for axis in axes]

    def fresh(self, _):
        return self._coins.pop(0)


def test_every_pattern_of_hits_keeps_every_bucket_within_epsilon():
    # With E = 2 and m = 2 there are 7 buckets, and W is 9.
    response = SetResponse(math.log(2), 16, 2)
    assert response.buckets == 7
    for hit in [*combinations(range(8), 2), *((each, each) for each in range(8))]:  # 7 is padding
        sent = response.choose(np.tile(hit[::-1], (9 * 210, 1)), GridCoins(9, 210))
        weights, hits = np.bincount(sent, minlength=7) / 210, set(hit) - {7}
        rest = (9 - 2 * len(hits)) / (7 - len(hits))
        assert weights == pytest.approx([2 if each in hits else rest for each in range(7)])
        assert 1 <= weights.min() <= weights.max() <= 2


def test_sets_of_any_size_stay_within_epsilon():
    mechanism, clients = SetHashing(max_items=3, local_epsilon=0.5, cohorts=16), 160_000
    buckets = mechanism.layout.positions
    hashes = buckets_of(keys_of("abc"), np.arange(16)[:, None], buckets)
    assert any(len(set(row)) < 3 for row in hashes.tolist())  # a client's own items collide
    for held in ("", "a", "a|a|a", "a|b|c", "a|b|c|d", "|".join(map(str, range(500)))):
        cells = tally_of(mechanism, {held: clients}, np.random.default_rng(0))
        weights = cells / cells.sum(axis=1, keepdims=True) * (3 * math.exp(0.5) + buckets - 3)
        assert weights.min() > 0.84
        assert weights.max() < math.exp(0.5) + 0.2


def test_a_large_set_keeps_each_item_equally_often():
    cells = tally_of(HASHING, {"|".join(ITEMS): 200_000}, np.random.default_rng(0))
    estimate = estimator_for(HASHING).estimate(cells.astype(float), TallyNoise())
    assert estimate.raw == pytest.approx(100_000, rel=0.04)


@pytest.mark.parametrize("item", ["a|b", ""])
def test_an_item_that_no_set_can_hold_is_refused(item):
    with pytest.raises(ConfigError, match=r"values.*set"):
        SampledFlags(values=("c", item), local_epsilon=1)
    with pytest.raises(ConfigError, match=r"candidates.*set"):
        SetHashing(candidates=("c", item), max_items=2, local_epsilon=1)


def test_flags_have_the_variance_of_their_formula_and_of_the_forecast():
    generator, estimator, odds = np.random.default_rng(0), estimator_for(FLAGS), math.exp(2)
    population, shares = {"a|b|c|d": 1500, "a|b": 1500}, np.array([1, 1, 0.5, 0.5, 0, 0])
    tallies = (tally_of(FLAGS, population, generator).astype(float) for _ in range(1500))
    raw = np.array([estimator.estimate(cells, TallyNoise()).raw for cells in tallies])
    formula = 6 * 3000 * (odds / (odds - 1) ** 2 + shares * (1 - shares) * 5 / 6)
    assert ((raw - 3000 * shares) ** 2).mean(axis=0) == pytest.approx(formula, rel=0.12)
    forecast = Forecast(metric_of(FLAGS, "100"), 6)
    assert [forecast.errors(3000, e).total ** 2 for e in shares] == pytest.approx(formula, rel=0.01)


@both
@pytest.mark.parametrize("clients", [0, 3, 3000])
def test_each_count_is_within_its_total_and_segments_add_up(mechanism, clients):
    generator, metric = np.random.default_rng(0), metric_of(mechanism, segments=("x", "y"))
    for _ in range(10):
        cells = [tally_of(mechanism, {held: clients}, generator) for held in ("a|b|c", "a")]
        result = publish(metric, np.stack(cells), generator)
        whole, *parts = np.reshape([row.count for row in result.estimates], (3, -1))
        assert sum(parts) == pytest.approx(whole, abs=1e-5)
        assert whole.max() <= max(result.noisy_total, 0)
        assert all(0 <= e.share_low <= e.share <= e.share_high <= 1 for e in result.estimates)
        assert not result.warnings


@both
def test_forged_reports_draw_a_warning(mechanism):
    cells = np.zeros((1, *mechanism.shape), np.int64)
    cells[0, 0, 1] = 10_000
    (warning,) = publish(metric_of(mechanism), cells, np.random.default_rng(0)).warnings
    assert "uneven" in warning
    assert "more or less often" in warning


@pytest.mark.parametrize("budget", ["", "delta = 1e-6"], ids=["laplace", "gaussian"])
@pytest.mark.parametrize(
    "keys",
    [
        f'mechanism = "sampled_flags"\nvalues = {list(ITEMS)}',
        f'mechanism = "set_hashing"\nmax_items = 3\ncandidates = {list(ITEMS)}',
    ],
    ids=["sampled_flags", "set_hashing"],
)
def test_from_simulate_to_the_published_files(tmp_path, keys, budget):
    metric = f'[metrics.m]\n{keys}\nlocal_epsilon = 3\nsegments = ["x", "y"]\nbudget = "app"\n'
    metric += 'release_epsilon = 4\ntally = "least_noise"'
    path = write_config(tmp_path, budget=f"epsilon = 1000\n{budget}", more=metric)
    (people := tmp_path / "people.csv").write_text("value,count\na|b|c,5\nb|a|a,3\na,1\n,1\n")
    shares = dict.fromkeys(ITEMS, 0) | {"a": 0.9, "b": 0.8, "c": 0.5}
    invoke("init", path)
    for number in range(2):
        flags = ("--population", people, "--clients", 40_000, "--truth", tmp_path / "truth.csv")
        out = ("--at", format_time(day(number)), "--out", tmp_path / f"in/{number}.pb")
        invoke("simulate", path, "--metric", "m", "--seed", number, *flags, *out)
    invoke("run", path, tmp_path / "in", "--to", format_time(day(2)))

    def rows_in(name):
        return list(csv.DictReader((tmp_path / name).read_text().splitlines()))

    def query(*flags):
        return json.loads(invoke("query", path, "--metric", "m", "--format", "json", *flags).stdout)

    truth = {row["value"]: int(row["count"]) / 40_000 for row in rows_in("truth.csv")}
    assert truth == pytest.approx({item: shares[item] for item in "abc"}, abs=0.01)
    (rolled_up,) = query("--rollup", "2d")
    rows = [*rows_in("releases/m/20260101T000000Z.csv"), *rolled_up["estimates"]]
    assert len(rows) == 2 * 3 * len(ITEMS)
    for row in rows:
        assert float(row["share"]) == pytest.approx(shares[row["value"]], abs=0.08)
    assert rolled_up["unlisted"] == {"share": 0, "low": 0, "high": int("candidates" in keys)}
    assert "unlisted" not in invoke("query", path, "--metric", "m").stdout
    invoke("report", path, "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "do not add up to 100%" in page
    assert "Unlisted values" not in page
    if "candidates" in keys:
        (tmp_path / "later.txt").write_text("c\nz\n")
        later = query("--candidates", tmp_path / "later.txt")[0]["estimates"][:2]
        assert [row["share"] for row in later] == pytest.approx([0.5, 0], abs=0.1)
    for value in ({"a", "b"}, [], ["a", "a", "zz", "b|c", None], 7, None):
        assert report_of(load_config(path), "m", value, segment="x", now=day(0)).metric == "m"


def test_error_bars_allow_for_collisions_between_items_that_are_held_together():
    items = tuple(f"item{number}" for number in range(24))
    mechanism = SetHashing(candidates=items, max_items=8, local_epsilon=2)
    population = {"|".join(items[first::3]): 100_000 for first in range(3)}
    cells = tally_of(mechanism, population, np.random.default_rng(0)).astype(float)
    estimate = estimator_for(mechanism).estimate(cells, TallyNoise())
    assert 0.4 < np.sqrt(np.mean(((estimate.raw - 100_000) / estimate.std_error) ** 2)) < 1.3
