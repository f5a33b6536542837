"""Lines a metric's windows up as the series of counts in which changes are looked for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Bools, Floats, Ints
from hushtally.base.times import LATEST
from hushtally.changes.significance import CLEARLY_ABOVE_ZERO, Counts, lookback
from hushtally.changes.subjects import MEAN, Subject, table_subjects, tail_subject, without_mirror
from hushtally.config.history import RecordedMetric
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.levels import Levels, levels_of
from hushtally.estimators.registry import estimator_for
from hushtally.privacy.ledger import Ledger
from hushtally.queries.series import ReleasedWindow, Stack, read_windows, repeats_local_noise
from hushtally.queries.table_sums import TableSums
from hushtally.results.sums import TallySum

_FAINT = 8  # standard errors of the total; below it, noise may have decided that a window is used
_MOST_OUTAGE = 0.01  # of a window; a longer one may change whose reports it holds
_FOUND_FROM = 4  # standard errors, from which the search for heavy hitters can be relied on


class Column(NamedTuple):
    """One series. Where a change of segments changes who is counted, a new series begins."""

    segment: str
    subject: Subject
    among: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Series:
    """A row for each window that is whole and holds reports, and a column for each series."""

    metric: RecordedMetric
    windows: Ints
    revisions: Ints
    watched: Ints  # how many series each window has, or may have
    first: int  # the rows before this one precede the range, and are there to be compared with
    columns: list[Column]
    counts: Counts
    unit: float  # of a level: 1 for a share, and the maximum for a mean


class SeriesBuilder:
    """Collects the windows of a range, and adds the earlier ones that they are compared with."""

    def __init__(self, ledger: Ledger, metric: RecordedMetric) -> None:
        self._ledger, self._metric = ledger, metric
        self._windows: list[ReleasedWindow] = []
        self._lookback = lookback(metric.windows.length)
        most = _MOST_OUTAGE * metric.windows.length
        self._thinned = {at for at, lost in ledger.outages(metric.name).items() if lost > most}
        estimators = [estimator_for(each) for each in metric.mechanisms]
        self._unit = max(each.mean_up_to or 0 for each in estimators) or 1
        lists = [set(each.listed) for each in estimators]
        self._common = set.intersection(*lists)
        self._uneven = lists[0] - self._common, set.union(*lists) - lists[0]
        self._is_closed = not metric.mechanism.takes_sets and all(
            getattr(each, "values", ()) for each in metric.mechanisms
        )

    def add(self, window: ReleasedWindow) -> None:
        """Takes one window, unless an outage thinned it or noise alone explains its reports."""
        if window.start not in self._thinned and _stands_out(window, CLEARLY_ABOVE_ZERO):
            self._windows.append(window)

    def finish(self) -> Series:
        """The series of the windows that were added, after those that they are compared with."""
        asked, metric = len(self._windows), self._metric
        wanted, length = asked + self._lookback, metric.windows.length
        before = min((each.start for each in self._windows), default=0)
        earlier = list(self._ledger.current_revisions(metric.name, 0, before))
        while earlier and (lacking := wanted - len(self._windows)) > 0:
            since = earlier[-lacking:][0]
            for window, _ in read_windows(self._ledger, metric, since, earlier[-1] + length):
                self.add(window)
            del earlier[-lacking:]
        windows = self._windows = sorted(self._windows, key=attrgetter("start"))
        columns, table, watched = self._table(windows)
        return Series(
            metric=metric,
            windows=np.array([each.start for each in windows], np.int64),
            revisions=np.array([each.revision for each in windows], np.int64),
            watched=np.maximum(watched, [_may_find(each) for each in windows]),
            first=len(windows) - asked,
            columns=columns,
            counts=Counts(*table),
            unit=self._unit,
        )

    def _table(self, windows: Sequence[ReleasedWindow]) -> tuple[list[Column], Floats, Ints]:
        alike: dict[tuple[str, frozenset[str], object], list[int]] = defaultdict(list)
        for row, window in enumerate(windows):
            for name, tallies in window.tallies.items():
                # New segments take devices from the other segment, or else add them to the total.
                among = window.segments if name == (self._metric.other_segment or "") else ()
                alike[name, frozenset(among), tallies.likeness].append(row)
        columns: dict[Column, int] = defaultdict(lambda: len(columns))
        by_segment: dict[tuple[str, frozenset[str]], set[int]] = defaultdict(set)
        found, unfound, watched = [], [], np.zeros(len(windows), np.int64)
        for (name, others, _), rows in alike.items():
            own = [windows[row] for row in rows]
            stack = Stack([each.tallies[name] for each in own])
            is_faint = np.array([[not _stands_out(each, _FAINT)] for each in own])
            for subjects, counts in self._watched(stack, is_faint):
                places = [columns[Column(name, each, others)] for each in subjects]
                by_segment[name, others].update(places)
                found.append((rows, places, counts))
                watched[rows] += len(places)
            if stack.thresholds:
                totals = np.array([[each.whole.total] for each in own])
                counts = self._unfound(stack, totals, is_faint)
                unfound.append((rows, by_segment[name, others], counts))
        table = np.zeros((len(Counts._fields), len(windows), len(columns)))
        for rows, where, counts in (*unfound, *found):
            cells = np.ix_(rows, list(where))
            for plane, field in zip(table, counts, strict=True):
                plane[cells] = field
        return list(columns), table, watched

    def _watched(self, stack: Stack, is_faint: Bools) -> Iterator[tuple[list[Subject], Counts]]:
        if tables := list(self._tables(stack)):
            for subjects, table in tables:
                yield subjects, self._counts(table.levels(stack), is_faint)
            return
        estimate, values = stack.estimate, list(stack.estimate.values)
        if self._is_closed:
            values = without_mirror(values)
        counts = self._counts(levels_of(estimate, stack.noise), is_faint)
        if self._common and any(self._uneven):
            common, newer, older = (
                np.array([value in each for value in estimate.values])
                for each in (self._common, *self._uneven)
            )
            held = estimate.raw.clip(0)
            counts = counts._replace(
                newer_values=np.outer(held @ newer, common),
                older_values=np.outer(held @ older, common),
            )
        if len(values) < len(estimate.values):
            kept = [estimate.values.index(values[0])]
            counts = Counts(*(each[:, kept] for each in np.broadcast_arrays(*counts)))
        yield [MEAN] if estimate.mean_up_to else [Subject(e, e) for e in values], counts
        if all(estimator_for(each).is_ordered for each in stack.mechanisms):
            tails = levels_of(self._tails(stack), stack.noise)
            yield list(map(tail_subject, tails.values)), self._counts(tails, is_faint)

    def _tables(self, stack: Stack) -> Iterator[tuple[list[Subject], TableSums]]:
        return table_subjects(stack.mechanisms)

    def _tails(self, stack: Stack) -> Estimate:
        return stack.upper_tails

    def _unfound(self, stack: Stack, all_reports: Floats, is_faint: Bools) -> Counts:
        """A string that a search did not find has a count from 0 to what it can overlook."""
        each_report, release = np.array(list(map(_absent_variances, stack.sums))).T
        variance, total = all_reports * each_report.max() + release.sum(), stack.estimate.total
        absent = stack.assuming([""], np.zeros_like(variance), variance, total)
        hidden = _FOUND_FROM * np.sqrt(variance * len(stack.thresholds))
        ceiling = np.minimum(np.maximum(max(stack.thresholds) * all_reports, hidden), total)
        return self._counts(levels_of(absent, stack.noise), is_faint)._replace(ceiling=ceiling)

    def _counts(self, levels: Levels, is_faint: Bools) -> Counts:
        """Tells apart the errors that have heavy tails, and those that do not average out."""
        scale, zeros = levels.most / self._unit, np.zeros_like(levels.count)
        count, reports = scale * levels.count, zeros + levels.total
        variance, covariance = scale**2 * levels.variance, zeros + scale * levels.covariance
        local, sampled = zeros + scale**2 * levels.local, levels.sampled * reports.clip(0)
        share = (count / reports.clip(1)).clip(0, 1)
        noise = variance + share * (share * levels.total_variance - 2 * covariance)
        release = (noise - local).clip(0)
        repeated = is_faint * release
        if repeats_local_noise(self._metric):
            repeated += local + sampled * share * (1 - share)
        weight = scale * np.max([zeros + each.largest_weight for each in levels.estimates], axis=0)
        jump = weight.max(axis=1, keepdims=True, initial=max(levels.estimates[0].skew, 1))
        return Counts(
            count=count,
            ceiling=count,
            reports=reports,
            variance=variance,
            covariance=covariance,
            total_variance=zeros + levels.total_variance,
            sampled=sampled,
            local=local,
            laplace=release if levels.noise.largest_draw else zeros,
            repeated_error=np.sqrt(repeated),
            repeated_variance=repeated,
            newer_values=zeros,
            older_values=zeros,
            largest_draw=np.minimum(weight**2 * levels.noise.largest_draw, release),
            jump=self._metric.max_reports_per_client * jump,
        )


def _absent_variances(summed: TallySum) -> tuple[float, float]:
    """The local variance of a weighted count for each one in the total, and the release's."""
    estimator, weight = estimator_for(summed.mechanism), summed.mechanism.one_in
    local, release = estimator.variances(1, summed.noise.variance)
    repetition = estimator.error_profile(summed.noise.repeats).repetition
    return local * repetition * weight, release * weight**2


def _stands_out(window: ReleasedWindow, errors: float) -> bool:
    return window.whole.total > max(errors * math.sqrt(window.whole.total_variance or 0), 0.5)


def _may_find(window: ReleasedWindow) -> int:
    """How many series a search for heavy hitters may give."""
    threshold = min(window.tallies[""].thresholds, default=math.inf)
    return math.ceil(1 / threshold) * (len(window.segments) + 1)


def read_series(
    ledger: Ledger, metric: RecordedMetric, since: int = 0, until: int = LATEST
) -> Series:
    """Reads the series of a metric's windows between two times. It spends no budget."""
    builder = SeriesBuilder(ledger, metric)
    for window, _ in read_windows(ledger, metric, since, until):
        builder.add(window)
    return builder.finish()
