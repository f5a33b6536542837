"""Finding unlisted strings, at the release epsilon of 1 and the local epsilon of 4."""

from decimal import Decimal

import numpy as np
import pytest

from hushtally.base.value_lists import read_population
from hushtally.estimators.heavy_hitters import CUT_MARK
from hushtally.ingest.columns import to_arrow, to_batch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.privacy.tally import Tallier, add_up
from hushtally.simulation import Simulation
from tests.mechanisms.contract import config_of, metric_of, publish, tally_of
from tests.support.deployment import SHARED, START, needs_shared

HITTERS = HeavyHitters(local_epsilon=4, max_length=16, threshold=0.01)


def find(population, clients=1_000_000, mechanism=HITTERS, seed=1, **more):
    metric = metric_of(mechanism, **more)
    simulation, tallier = Simulation(metric, population, seed), Tallier(config_of(metric))
    for reports in simulation.reports(clients, START):
        tallier.add(reports)
    cells = add_up(metric, START, tallier.drain()).cells
    return publish(metric, cells, np.random.default_rng(seed)), simulation.truth


def check(result, truth):
    found = {row.value: row for row in result.estimates}
    assert {value for value, count in truth.items() if count > 10_000} <= set(found)
    assert len([value for value in found if not truth[value]]) <= 1
    for value, row in found.items():
        assert not truth[value] or abs(row.raw_count - truth[value]) < 4 * row.std_error
        assert row.high >= 0.0099 * result.noisy_total


@needs_shared
@pytest.mark.slow
def test_english_words():
    check(*find(read_population(SHARED / "populations/english-words.csv")))


@pytest.mark.slow
def test_other_scripts_and_long_shared_prefixes():
    common = ["привет", "приветик", "你好世界", "你好", "مرحبا", "😀😁", "😀😂", ""]
    common += [f"www.example.{end}" for end in ("com", "co", "org", "net", "info")]
    rare = {f"www.example.{number}": 1 for number in range(5000)}
    check(*find(dict.fromkeys(common, 80) | rare | {"www.example.com": 2000}))


def test_a_cut_string_is_marked_and_keeps_whole_characters_in_every_segment():
    short = HeavyHitters(local_epsilon=4, max_length=4, threshold=0.05, cohorts=64)
    population = {"abcd": 1, "abcde": 1, "abcdf": 1, "aéé": 1}
    result, _ = find(population, 100_000, short, segments=("x", "y"))
    counts = {(row.segment, row.value): row.count for row in result.estimates}
    totals = {"abcd": 25_000, f"abcd{CUT_MARK}": 50_000, f"aé{CUT_MARK}": 25_000}
    halves = {(segment, value): totals[value] / 2 for segment in "xy" for value in totals}
    assert counts == pytest.approx({("", key): totals[key] for key in totals} | halves, rel=0.1)


def test_an_empty_window_publishes_no_string_and_says_that_it_is_blind():
    short = HeavyHitters(local_epsilon=4, max_length=3, threshold=0.05, cohorts=16)
    result, _ = find({"a": 1}, 0, short, segments=("x", "y"))
    assert result.estimates == ()
    assert "may be missed" in result.warnings[0]


def test_a_reports_size_follows_only_its_cohort_and_its_randomized_bucket():
    metric, sizes = metric_of(HITTERS), set()
    for value in ("", "a much longer string than fits"):
        (reports,) = Simulation(metric, {value: 1}, 1).reports(300, START)
        columns, sent = to_arrow(metric, reports), reports.payloads
        for row in range(300):
            fields = (int(sent.cohort[row]), int(sent.index[row]))
            varints = sum(1 + (each.bit_length() + 6) // 7 for each in fields if each)
            sizes.add(len(to_batch(columns.slice(row, 1))) - varints)
    assert len(sizes) == 1


@pytest.mark.parametrize("clients", [40, 5000])
def test_look_alikes_of_one_dominant_string_are_not_invented(clients):
    short = HeavyHitters(local_epsilon=4, max_length=6, threshold=0.05, cohorts=16)
    for seed in range(6):
        result, _ = find({"a": 1}, clients, short, seed, release_epsilon="100")
        assert {row.value for row in result.estimates} <= {"a"}


def coverage_at_the_threshold(clients, delta, trials):
    """Of the counts and of the shares of published strings, which all lie at the threshold."""
    mechanism = HeavyHitters(local_epsilon=4, max_length=2, threshold=0.05, cohorts=32)
    metric, generator = metric_of(mechanism, "4", delta=delta), np.random.default_rng(1)
    population = dict.fromkeys("abcdefghijklmnopqrst", clients // 20)
    tallies = (tally_of(mechanism, population, generator)[None] for _ in range(trials))
    holds = [
        (row.low <= clients // 20 <= row.high, row.share_low <= 0.05 <= row.share_high)
        for cells in tallies
        for row in publish(metric, cells, generator).estimates
        if row.value in population
    ]
    assert len(holds) > 100
    return np.mean(holds, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clients", "trials", "delta"),
    [(1100, 120, None), (2000, 60, Decimal("1e-6")), (20_000, 30, None)],
    ids=["barely seen, laplace", "barely seen, gaussian", "clearly seen"],
)
def test_intervals_hold_for_strings_at_the_threshold(clients, trials, delta):
    assert coverage_at_the_threshold(clients, delta, trials).min() >= 0.93
