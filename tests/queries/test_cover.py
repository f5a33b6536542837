"""Every interval allows for a relay's cover."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from hushtally.base.times import DAY, format_time
from hushtally.changes.finding import find_changes
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import add_up
from hushtally.queries.compare import Question, compare_sides
from hushtally.queries.quantiles import running_sums
from hushtally.queries.rollup import rolled_up
from hushtally.queries.series import Tallies
from hushtally.queries.sides import Side
from hushtally.results.decode import decode
from hushtally.results.sums import sum_releases
from hushtally.simulation import Simulation
from tests.support.covers import CHOICE, ITEMS, NUMBER, normal_noise, relayed_config
from tests.support.deployment import day

POPULATIONS = {
    CHOICE: {"a": 6, "b": 3, "c": 1},
    NUMBER: {"0.5": 1, "1.5": 2, "3.5": 3, "5.5": 2, "9.5": 1, "none": 3},
    ITEMS: {"": 2, "a": 3, "a|b": 3, "b|c": 1, "a|d": 1},
}
BUCKETS = {"0.5": "[0, 1)", "1.5": "[1, 2)", "3.5": "[2, 4)", "5.5": "[4, 8)", "9.5": "[8, 16]"}
SEGMENTS = 'segments = ["old", "new"]\n'
each_mechanism = pytest.mark.parametrize("keys", POPULATIONS, ids=["choice", "number", "items"])


def opened(folder, keys, **options):
    config = relayed_config(folder, keys, **options)
    if not Ledger.exists(config):
        Ledger.create(config)
    ledger = Ledger(config)
    ledger.enroll()
    return ledger


def release(ledger, population, days, devices=2000):
    """The releases of these days, and the true counts of each."""
    metric, drafts, truths = ledger.config.metrics["m"], [], []
    for number in days:
        simulation = Simulation(metric.at(day(number)), population, number)
        noise = normal_noise(np.random.default_rng([number, 1]))
        drafts.append(draft(metric, simulation.tally(devices, day(number)), 0, noise))
        truths.append(Counter({BUCKETS.get(k, k): n for k, n in simulation.truth.items()}))
    return ledger.charge(drafts, 1.0), truths


def scores(results, truths):
    """Each count's error in standard errors, and whether its share's interval holds the truth."""
    return np.array(
        [
            (
                (row.raw_count - truth[row.value]) / row.std_error,
                row.low <= truth[row.value] <= row.high,
            )
            for result, truth in zip(results, truths, strict=True)
            for row in result.estimates
            if not row.segment
        ]
    ).T


@each_mechanism
def test_windows_roll_ups_and_comparisons_have_the_errors_that_they_state(tmp_path, keys):
    with opened(tmp_path, keys + SEGMENTS) as ledger:
        metric = ledger.config.metrics["m"]
        releases, truths = release(ledger, POPULATIONS[keys], range(120))
        assert releases[0].cover_variance == (releases[0].noise_scale ** 2,) * 2
        pairs = list(rolled_up(ledger, metric, 2 * DAY))
        results = [decode(metric, each) for each in releases]
    summed = [truths[each] + truths[each + 1] for each in range(0, 120, 2)]
    for errors, holds in (scores(results, truths), scores(pairs, summed)):
        assert abs(errors.mean()) < 0.2
        assert 0.88 < errors.std() < 1.12  # without the cover it would be 1.4
        assert holds.mean() > 0.92
    assert not any(each.warnings for each in results + pairs)
    alarms = []
    for each in releases:
        sides = [Side(e, Tallies(sum_releases(metric, [each]), e)) for e in metric.segments]
        rows = compare_sides(metric, sides, Question(metric="m")).rows
        alarms += [not row.low <= 0 <= row.high for row in rows]
    assert 0.02 < np.mean(alarms) < 0.075


def test_each_segment_has_the_variance_of_its_own_cover(tmp_path):
    with opened(tmp_path, CHOICE + SEGMENTS) as ledger:
        metric = ledger.config.metrics["m"]
        tally = replace(
            add_up(metric, day(0), []), cover={metric.mechanism.fingerprint: (100, 900)}
        )
        ledger.charge([draft(metric, tally, 0, lambda cells, _: cells)], 1.0)
        stored = ledger.release(("m", day(0), 0))
    errors = {row.segment: row.std_error**2 for row in decode(metric, stored).estimates}
    own = stored.noise_scale**2
    assert errors == pytest.approx({"old": own + 100, "new": own + 900, "": 2 * own + 1000}, 0.01)


def test_quantiles_hold_under_cover(tmp_path):
    population = {"0.5": 25, "1.5": 24, "3.5": 26, "5.5": 25, "none": 30}  # a median near an edge
    with opened(tmp_path, NUMBER, release_epsilon=0.2) as ledger:
        metric = ledger.config.metrics["m"]
        releases, truths = release(ledger, population, range(100))
    holds, widths = [], []
    for each, truth in zip(releases, truths, strict=True):
        ((_, sums),) = running_sums(sum_releases(metric, [each]))
        low, high = sums.interval(0.5)
        is_lower = truth["[0, 1)"] + truth["[1, 2)"] >= truth["[2, 4)"] + truth["[4, 8)"]
        holds.append(low <= (1.5 if is_lower else 3.5) <= high)
        widths.append(high - low)
    assert np.mean(holds) >= 0.95
    assert max(widths) <= 3


@each_mechanism
@pytest.mark.parametrize("more", ["", "lasting = true\n", "one_in = 2\n"])
def test_stated_errors_hold_with_much_local_noise(tmp_path, keys, more):
    with opened(tmp_path, keys + more, local_epsilon=1.5) as ledger:
        releases, truths = release(ledger, POPULATIONS[keys], range(80), devices=1000)
        errors, _ = scores([decode(ledger.config.metrics["m"], e) for e in releases], truths)
    assert abs(errors.mean()) < 0.25
    assert 0.85 < errors.std() < 1.15


def test_a_padded_sets_variances_follow_from_its_weights(tmp_path):
    mechanism = relayed_config(tmp_path, ITEMS, local_epsilon=1).metrics["m"].mechanism
    units = [estimator_for(mechanism).estimate(each, TallyNoise(9)) for each in np.eye(6)]
    counts, totals = np.array([e.raw for e in units]), np.array([e.total for e in units])
    assert 9 * (counts**2).sum(axis=0) == pytest.approx(units[0].release_variance)
    assert 9 * totals @ counts == pytest.approx(units[0].total_covariance)
    assert 9 * totals @ totals == pytest.approx(units[0].total_variance)


@each_mechanism
def test_a_flood_of_one_cell_is_noticed(tmp_path, keys):
    with opened(tmp_path, keys, local_epsilon=2) as ledger:
        metric = ledger.config.metrics["m"]
    tally = Simulation(metric, POPULATIONS[keys], 0).tally(2000, day(0))
    tally.cells[0, 0] += 50_000
    assert "cannot all come from honest clients" in decode(metric, tally).warnings[0]


@pytest.mark.parametrize(
    ("direct", "keys"),
    [
        (CHOICE.replace("randomized_response", "subset_selection"), CHOICE),
        (NUMBER, NUMBER),
        ('mechanism = "sampled_flags"\nvalues = ["a", "b", "c", "d"]\n', ITEMS),
        ('mechanism = "set_hashing"\ncandidates = ["a", "b", "c", "d"]\nmax_items = 2\n', ITEMS),
    ],
    ids=["subset_selection", "histogram", "sampled_flags", "set_hashing"],
)
def test_a_metric_that_moves_to_a_relay_keeps_its_history(tmp_path, direct, keys):
    population = POPULATIONS[keys]
    with opened(tmp_path, direct, local_epsilon=4, relay="") as ledger:
        _, before = release(ledger, population, range(6), devices=20_000)
    earlier = f"[[metrics.m.earlier]]\n{direct}local_epsilon = 4\nend = {format_time(day(9))}\n"
    with opened(tmp_path, keys + earlier) as ledger:
        metric = ledger.config.metrics["m"]
        releases, after = release(ledger, population, range(6, 12), devices=20_000)
        (whole,) = rolled_up(ledger, metric, 12 * DAY)
        assert not find_changes(ledger).found
    assert [bool(each.cover_variance) for each in releases[0].by_generation()] == [True, False]
    errors, _ = scores([whole], [sum(before + after, Counter())])
    assert abs(errors).max() < 3.5
    assert not any(row.partial for row in whole.estimates)
    assert whole.noisy_total == pytest.approx(240_000, rel=0.02)


def test_an_empty_window_with_a_full_outage_is_no_change(tmp_path):
    with opened(tmp_path, CHOICE) as ledger:
        metric = ledger.config.metrics["m"]
        release(ledger, POPULATIONS[CHOICE], range(10))
        empty = draft(
            metric, add_up(metric, day(10), []), 0, normal_noise(np.random.default_rng(0))
        )
        (stored,) = ledger.charge([replace(empty, outage_seconds=DAY)], 1.0)
        release(ledger, POPULATIONS[CHOICE], range(11, 14))
        assert not find_changes(ledger).found
        assert decode(metric, stored).outage_seconds == DAY
        release(ledger, {"a": 3, "b": 6, "c": 1}, [14])
        assert {e.window_start for e in find_changes(ledger).found} == {format_time(day(14))}
