"""Tests whether a level differs between neighbouring runs of windows by more than the noise.

The comparisons that end with a window are fixed in advance and use no later window. Each has a
fixed part of the window's chance of a false alarm, so looking again adds nothing to that chance.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Bools, Floats, Ints
from hushtally.base.times import DAY
from hushtally.estimators import tails
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.false_alarms import FOR_REVISIONS

CLEARLY_ABOVE_ZERO = 3  # standard errors
BASELINE = 28  # windows
# How many windows come after the split, how many before it, and the comparison's weight.
_COMPARISONS = (
    (1, BASELINE, 8),
    (1, 4, 2),
    (1, 1, 2),
    (2, BASELINE, 3),
    (2, 2, 1),
    (2, 1, 1),
    (4, BASELINE, 2),
    (7, 7, 1),
    (7, BASELINE, 1),
)
_FOR_SHORT_WINDOWS = (24, 24, 2)
_CERTAIN = 25  # standard errors; beyond it the tail's approximation underflows
_FINE_STEPS = 1e6  # a discrete Laplace draw of this variance is as good as continuous


class Counts(NamedTuple):
    """Noisy counts and their errors. All but the last two fields add up over windows.

    A level is `count` over `reports`. Where a series lacks a window, every field is 0.
    """

    count: Floats  # type: ignore[assignment]
    ceiling: Floats  # the count, or the most that it may be if a search did not find the value
    reports: Floats
    variance: Floats  # of the count
    covariance: Floats  # of the count with the reports
    total_variance: Floats  # of the reports
    sampled: Floats  # times level * (1 - level), the variance from which clients reported
    local: Floats  # the part of the variance that is local noise
    laplace: Floats  # and the part that is Laplace noise
    repeated_error: Floats  # the error that may be the same in every window
    repeated_variance: Floats
    newer_values: Floats  # the reports of values that an earlier generation counts under another
    older_values: Floats  # and of those that the current one does
    largest_draw: Floats  # the variance of the widest Laplace draw
    jump: Floats  # the most that one client adds


_QUICK = Counts._fields.index("sampled") + 1


class Difference(NamedTuple):
    """A significant comparison of the rows from `start` to `split` with those up to `row`."""

    row: int
    column: int
    start: int
    split: int
    before: float
    after: float
    size: float  # in standard errors; negative for a fall


def _comparisons(length: int) -> tuple[tuple[int, int, int], ...]:
    return (*_COMPARISONS, _FOR_SHORT_WINDOWS) if length < DAY else _COMPARISONS


def run_thresholds(length: int, chance: float) -> list[tuple[int, int, float]]:
    """Each comparison's windows before and after, and the standard errors that it needs."""
    comparisons = _comparisons(length)
    one_way = chance * (1 - FOR_REVISIONS) / 2 / sum(weight for *_, weight in comparisons)
    return [(old, new, -NormalDist().inv_cdf(one_way * weight)) for new, old, weight in comparisons]


def lookback(length: int) -> int:
    """How many earlier windows of this length decide which changes a window has.

    They are those that it is compared with, and those that these were compared with.
    """
    return 2 * max(after + before for after, before, _ in _comparisons(length))


def differences(counts: Counts, revisions: Ints, chances: Floats, length: int) -> list[Difference]:
    """Every significant comparison. Noise gives one to a series with its row's chance at most."""
    running = np.pad(np.cumsum(counts[:-2], axis=1), ((0, 0), (1, 0), (0, 0)))
    comparisons = _comparisons(length)
    suspects = []
    weights = sum(weight for *_, weight in comparisons)
    unread = counts[_QUICK:]
    for after, before, weight in comparisons:
        end = np.arange(after + 1, len(chances) + 1)
        # The first fields rule out nearly everything, so only the rest is tested in full.
        middle = running[:_QUICK, end - after]
        runs = (
            middle - running[:_QUICK, (end - after - before).clip(0)],
            running[:_QUICK, end] - middle,
        )
        at, columns = np.nonzero(_may_differ(*(Counts(*run, *unread) for run in runs)))
        if len(at):
            end, split = end[at], end[at] - after
            start = (split - before).clip(0)
            part = revision_part(revisions[_rows(start, end)].max(axis=0))
            allowed = chances[end - 1] * part * weight / weights
            suspects.append((end, columns, start, split, allowed))
    if not suspects:
        return []
    # The full test costs about as much for one as for hundreds, so all are tested together.
    end, columns, start, split, allowed = map(np.concatenate, zip(*suspects, strict=True))
    early, late = (
        Counts(
            *(running[:, last, columns] - running[:, first, columns]),
            *(each[_rows(first, last), columns].max(axis=0) for each in counts[-2:]),
        )
        for first, last in ((start, split), (split, end))
    )
    size, chance = compare_runs(early, late)
    levels = (each.count / each.reports for each in (early, late))
    passed = chance < allowed
    numbers = (each[passed].tolist() for each in (end - 1, columns, start, split, *levels, size))
    return list(map(Difference, *numbers))


def revision_part(revision: Ints) -> Floats:
    """The part of its chance that a comparison gets, by the highest revision among its windows."""
    later = FOR_REVISIONS / (revision * (revision + 1)).clip(1)
    return np.where(revision, later, 1 - FOR_REVISIONS)


def first_signs(significant: Iterable[Difference]) -> Iterator[Difference]:
    """Lists a series' change once, by leaving out comparisons that reach across an earlier one."""
    ordered = sorted(significant, key=lambda e: (e.row, -round(abs(e.size), 6), e.start, e.split))
    latest_split = 0
    for _, group in groupby(ordered, lambda each: each.row):
        strongest_first = list(group)
        if fresh := [each for each in strongest_first if each.start >= latest_split]:
            yield fresh[0]
        # Not from `fresh`, or a listing would depend on all windows since the first.
        steps = (each.split for each in strongest_first if each.start == each.row - 1)
        latest_split = max(latest_split, strongest_first[0].split, *steps)


def _rows(first: Ints, end: Ints) -> Ints:
    """A column with the rows of each run. A shorter run repeats its last row."""
    return np.minimum(first + np.arange((end - first).max())[:, None], end - 1)


def _may_differ(early: Counts, late: Counts) -> Bools:
    """Whether both runs clearly hold reports, and their levels are two standard errors apart."""
    with np.errstate(divide="ignore", invalid="ignore"):
        level = common_level(early, late)
        variance = sum(least_variance(each, level) / each.reports**2 for each in (early, late))
        apart = (late.count / late.reports - early.count / early.reports) ** 2 > 4 * variance
    for each in (early, late):
        apart &= each.reports > CLEARLY_ABOVE_ZERO * np.sqrt(each.total_variance.clip(0)) + 0.5
    return np.asarray(apart)


def common_level(early: Counts, late: Counts) -> Floats:
    return ((early.count + late.count) / (early.reports + late.reports)).clip(0, 1)


def least_variance(run: Counts, level: Floats) -> Floats:
    """Of the count less `level` times the reports, if the windows' errors are independent."""
    noise = run.variance - level * (2 * run.covariance - level * run.total_variance)
    return np.asarray(noise.clip(0) + run.sampled * level * (1 - level))


def compare_runs(early: Counts, late: Counts) -> tuple[Floats, Floats]:
    """The difference in standard errors, and the chance of one so large in either direction."""
    level = common_level(early, late)
    # Local noise is judged from the counts, so a count that is low by chance understates it.
    local_per_report = (early.local + late.local) / (early.reports + late.reports)

    def variance_of(run: Counts) -> Floats:
        more = (local_per_report * run.reports - run.local).clip(0)
        more += (run.repeated_error**2 - run.repeated_variance).clip(0)
        return np.asarray((least_variance(run, level) + more) / run.reports**2)

    runs = early, late
    rise = late.count / late.reports - early.ceiling / early.reports
    fall = early.count / early.reports - late.ceiling / late.reports
    relabelled = abs(late.newer_values / late.reports - early.newer_values / early.reports)
    relabelled += abs(late.older_values / late.reports - early.older_values / early.reports)
    jump = np.maximum(*(each.jump / each.reports for each in runs))
    gap = (np.maximum(rise, fall) - relabelled - jump / 2).clip(0)
    variance = np.maximum(variance_of(early) + variance_of(late), 1e-30)
    laplace = np.minimum(sum(e.laplace.clip(0) / e.reports**2 for e in runs), variance)
    largest = np.minimum(np.maximum(*(e.largest_draw / e.reports**2 for e in runs)), laplace)
    error = np.sqrt(variance)
    # In units of one client's jump, the local noise has at most the tail of a Poisson count.
    local = (variance - laplace) / jump**2
    estimate = Estimate(
        values=(),
        total=0,
        raw=np.minimum(gap, _CERTAIN * error) / jump,
        local_variance=local,
        absent_variance=local,
        release_variance=np.where(largest > 0, laplace / jump**2, 0),
        largest_weight=np.sqrt(largest / _FINE_STEPS) / jump,
        skew=1,
    )
    chance = 2 * tails.p_values(estimate, TallyNoise(largest_draw=_FINE_STEPS))
    return np.copysign(gap / error, rise - fall), chance
