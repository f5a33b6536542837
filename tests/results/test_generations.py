"""Results across generations and segments that change."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal
from itertools import product

import numpy as np
import pytest

from hushtally import load_config, read_results
from hushtally.base.times import DAY, format_time
from hushtally.base.windows import Windows
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Budget, Generation, Metric
from hushtally.errors import UsageError
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.subset_selection import SubsetSelection
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.queries.marginals import Breakdown
from hushtally.queries.rollup import rolled_up
from hushtally.results.decode import decode, decode_sums
from hushtally.results.model import LayoutChange, Result
from hushtally.results.sums import sum_releases
from tests.mechanisms.contract import as_charged
from tests.support.deployment import day, no_noise, write_config
from tests.support.invoking import invoke

HEADER = Result(metric="m", mechanism="", window_start="", window_end="")
OLD = RandomizedResponse(values=("b", "a", "gone"), local_epsilon=3)
NEW = SubsetSelection(values=("a", "b", "new", "rare"), local_epsilon=2)
OLD_FLEET, NEW_FLEET = {"a": 1500, "b": 1000, "gone": 500}, {"a": 300, "b": 900, "new": 800}


def metric_of(current, *earlier, segments=()):
    return RecordedMetric.assumed(
        Metric(
            name="m",
            mechanism=current,
            earlier=tuple(map(Generation, earlier)),
            segments=segments,
            windows=Windows(start=0, length=10, lateness=0),
            budget="app",
            budget_terms=Budget(epsilon=Decimal(1000)),
            release_epsilon=Decimal("0.2"),
        )
    )


def tally_of(metric, fleets, generator):
    """Each segment holds the same people: one fleet for each generation."""
    rows = []
    for _ in metric.segments or [""]:
        parts = [np.zeros(each.shape, np.int64) for each in metric.mechanisms]
        for mechanism, cells, fleet in zip(metric.mechanisms, parts, fleets, strict=True):
            if fleet:
                held = np.repeat(np.arange(len(fleet)), list(fleet.values()))
                coins = SimulatedCoins(generator)
                mechanism.tally(mechanism.encode(list(fleet), held, coins), cells)
        rows.append(np.concatenate([each.ravel() for each in parts]))
    return Tally("m", 0, np.array(rows).reshape(metric.shape))


def release_of(metric, fleets, generator):
    def sampler(cells, scale):
        return cells + generator.laplace(0, scale, cells.shape).round().astype(np.int64)

    noisy = draft(metric, tally_of(metric, fleets, generator), sampler=sampler)
    return as_charged(noisy)


def test_an_exact_tally_has_the_union_of_the_values():
    metric = metric_of(NEW, OLD)
    result = decode(metric, tally_of(metric, [NEW_FLEET, OLD_FLEET], np.random.default_rng(0)))
    assert [(row.value, row.partial, row.noisy_total) for row in result.estimates] == [
        ("a", False, 5000),
        ("b", False, 5000),
        ("new", True, 2000),
        ("rare", True, 2000),
        ("gone", True, 3000),
    ]
    assert sum(row.count for row in result.estimates) == pytest.approx(5000)
    assert result.estimates[2].share == pytest.approx(0.4, abs=0.05)
    shares = [(each.fingerprint, each.reports, each.share) for each in result.generations]
    assert shares == [(NEW.fingerprint, 2000, 0.4), (OLD.fingerprint, 3000, 0.6)]


@pytest.mark.parametrize("old_fleet", [OLD_FLEET, {"a": 2}])
def test_intervals_hold_the_truth(old_fleet):
    metric, generator = metric_of(NEW, OLD), np.random.default_rng(1)
    truth, old = Counter(NEW_FLEET) + Counter(old_fleet), sum(old_fleet.values())
    could = {"a": 2000 + old, "b": 2000 + old, "new": 2000, "rare": 2000, "gone": old}
    counts, shares, fleets = [], [], []
    for _ in range(200):
        result = decode(metric, release_of(metric, [NEW_FLEET, old_fleet], generator))
        for row in result.estimates:
            counts.append(row.low <= truth[row.value] <= row.high)
            shares.append(row.share_low <= truth[row.value] / could[row.value] <= row.share_high)
            assert 0 <= row.share_low <= row.share <= row.share_high <= 1
        fleets.append(result.generations[1].low <= old / (2000 + old) <= result.generations[1].high)
    assert 0.93 <= np.mean(counts) <= 0.985
    assert 0.93 <= np.mean(shares) <= 0.99
    assert np.mean(fleets) >= 0.92
    assert result.guarantee.local_epsilon == 3
    assert result.guarantee.totals[0].local == 3 * (8640 + 1)


def test_a_search_counts_the_listed_values_that_it_would_not_cut():
    search = HeavyHitters(local_epsilon=5, max_length=3, threshold=0.1, cohorts=32)
    hashed = LocalHashing(local_epsilon=4, candidates=("a", "lengthy"), cohorts=64)
    metric = metric_of(search, hashed, OLD, segments=("x", "y"))
    fleets = [{"a": 3000, "zz": 3000}, {"a": 1000, "lengthy": 1000}, OLD_FLEET]
    result = decode(metric, tally_of(metric, fleets, np.random.default_rng(2)))
    rows = {row.value: row for row in result.estimates if not row.segment}
    could = {"a": 22_000, "zz": 12_000, "lengthy": 4000, "b": 18_000, "gone": 6000}
    assert {value: row.noisy_total for value, row in rows.items()} == could
    assert abs(rows["a"].raw_count - 11_000) < 4 * rows["a"].std_error < 1500


def test_means_with_another_maximum():
    metric = metric_of(*(OneBitMean(local_epsilon=2, maximum=top) for top in (100, 20)))
    generator, fleets = np.random.default_rng(3), [{"60": 500}, {"10": 1500}]
    results = [decode(metric, release_of(metric, fleets, generator)) for _ in range(300)]
    assert 0.92 <= np.mean([e.means[0].low <= 22.5 <= e.means[0].high for e in results]) <= 0.99
    assert "above 20 were clamped" in results[0].warnings[0]


def test_windows_without_segments_count_in_the_total_alone():
    generator, metric = np.random.default_rng(4), metric_of(NEW, OLD, segments=("y", "z"))
    releases = [
        release_of(metric_of(OLD), [OLD_FLEET], generator),
        release_of(metric_of(OLD, segments=("x", "y")), [OLD_FLEET], generator),
        release_of(metric, [NEW_FLEET, OLD_FLEET], generator),
    ]
    sums = sum_releases(metric, releases)
    assert [each.noise.repeats for each in sums] == [1, 3]
    rows = [row for row in decode_sums(HEADER, sums).estimates if row.value == "a"]
    assert len(rows) == 4
    expected = {"": 8100, "x": 1500, "y": 3300, "z": 1800}
    assert {row.segment: row.count for row in rows} == pytest.approx(expected, abs=200)


def test_lifetime_epsilons_add_up_over_ended_generations_too():
    new, old = (DBitFlip(local_epsilon=each, buckets=4, d=2) for each in (1, 2))
    metric = replace(metric_of(new), earlier=(Generation(old, end=0),))
    release = release_of(metric.at(0), [{}], np.random.default_rng(5))
    guarantee = decode(metric, release).guarantee
    assert (guarantee.local_epsilon, guarantee.lifetime_local_epsilon) == (1, 3)


def table_of(kind, **fields):
    values = tuple(map("|".join, product(*fields.values())))
    return kind(values=values, field_names=tuple(fields), local_epsilon=3)


def test_conditional_shares_across_tables_that_differ():
    new = table_of(SubsetSelection, v="ab", state=("ok", "crash", "hang"))
    old = table_of(RandomizedResponse, state=("crash", "ok"), v="ac")
    metric, generator = metric_of(new, old), np.random.default_rng(6)
    fleets = [
        {"a|ok": 1000, "a|crash": 500, "a|hang": 500, "b|ok": 900, "b|hang": 100},
        {"ok|a": 1500, "crash|a": 500, "ok|c": 700, "crash|c": 300},
    ]
    truth = {"a": (0.625, 0.25, 0.25), "b": (0.9, 0, 0.1), "c": (0.7, 0.3, 0)}
    breakdown, held = Breakdown(metric, "state", "v"), []
    for _ in range(100):
        sums = sum_releases(metric, [release_of(metric, fleets, generator)])
        rows = breakdown.of(decode_sums(HEADER, sums), sums).estimates
        shares = [share for each in truth.values() for share in each]
        held += [
            e.share_low <= share <= e.share_high for e, share in zip(rows, shares, strict=True)
        ]
    assert 0.93 <= np.mean(held) <= 0.99
    assert [row.partial for row in rows] == [False, False] + [True] * 7
    assert [row.share for row in rows] == pytest.approx(shares, abs=0.15)


def two_days(folder, first, second, fleets):
    """A day of one generation, and a day of it with a newer one and a first segment."""
    head = '[metrics.m]\nbudget = "app"\nrelease_epsilon = 1\n'
    later = f'segments = ["s"]\nother_segment = "s"\n{second}\n[[metrics.m.earlier]]\n{first}'
    for number, keys in enumerate((first, later)):
        path = write_config(folder, more=head + keys)
        invoke("budget", path, "--apply") if number else invoke("init", path)
        with Ledger(load_config(path)) as ledger:
            metric = ledger.config.metric("m")
            tally = tally_of(metric, fleets[-1 - number :], np.random.default_rng(number))
            ledger.charge([draft(metric, replace(tally, window=day(number)), 0, no_noise)], 1.0)
    return path


def test_quantiles_and_changes_across_other_edges(tmp_path):
    keys = 'mechanism = "d_bit_flip"\nlocal_epsilon = 6\nbuckets = {0}\nd = {0}\nmaximum = {1}'
    fleets = [{"22": 2000, "95": 2000}, {"29": 2000, "75": 1000}]
    path = two_days(tmp_path, keys.format(4, 60), keys.format(10, 100), fleets)
    table = read_results(path, "m", rollup="2d", quantiles=[0.45, 0.7]).to_pylist()
    # The older generation clamped 75 to its last bucket, which starts at 45.
    ends = [(row["segment"], row["low"], row["high"]) for row in table]
    assert ends == [("", 20, 30), ("", 45, 100), ("s", 20, 30), ("s", 45, 100)]
    with Ledger(load_config(path)) as ledger:
        metric = ledger.config.metric("m")
        (both,) = rolled_up(ledger, metric, 2 * DAY)
    added = (metric.mechanism.fingerprint,)
    assert both.rollup.changes == (LayoutChange(format_time(day(1)), added, segments_added=("s",)),)


def test_a_field_that_a_generation_lacks_is_refused_with_the_range(tmp_path):
    keys = 'mechanism = "randomized_response"\nlocal_epsilon = 6\nfields.v = ["a", "b"]\n'
    first, second = keys + 'fields.os = ["x", "y"]', keys + 'fields.cpu = ["p", "q", "r"]'
    path = two_days(tmp_path, first, second, [{"a|p": 1000}, {"b|x": 1000}])
    with pytest.raises(UsageError, match=f"lacks the field 'os'.*--to {format_time(day(1))}"):
        read_results(path, "m", by="os")
    assert read_results(path, "m", by="os", until=format_time(day(1))).num_rows == 2
    counts = read_results(path, "m", by="v", rollup="2d")["count"].to_pylist()
    assert counts == pytest.approx([1000, 2000, 1000, 1000], abs=60)
