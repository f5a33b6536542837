"""Lines a metric's windows up as the series of counts in which changes are looked for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Bools, Floats, Ints
from hushtally.base.times import LATEST
from hushtally.changes.memory import (
    Rows,
    put,
    read_some,
    released_in,
    remembered_rows,
    row_of,
    stamps_of,
)
from hushtally.changes.significance import CLEARLY_ABOVE_ZERO, Counts, lookback
from hushtally.changes.subjects import MEAN, Subject, table_subjects, tail_subject, without_mirror
from hushtally.config.history import RecordedMetric
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.levels import Levels, levels_of
from hushtally.estimators.registry import estimator_for
from hushtally.privacy.ledger import Ledger
from hushtally.queries.series import ReleasedWindow, Stack, repeats_local_noise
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


class _Part(NamedTuple):
    """The key of some `Rows`, whose axes are the window, the field of `Counts` and the subject."""

    rank: tuple[int, int]
    segment: str
    among: frozenset[str]
    subjects: tuple[Subject, ...] | None  # None stands for each string that a search did not find


_USABLE = ((-1, 0),)  # the key of each usable window's revision, and of how many series it may have


class SeriesBuilder:
    """Reads the windows of a range, and adds the earlier ones that they are compared with."""

    def __init__(self, ledger: Ledger, metric: RecordedMetric) -> None:
        self._ledger, self._metric = ledger, metric
        self._decoded: dict[int, ReleasedWindow] = {}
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
        """Takes a window that the caller has read, so that it is not read again."""
        self._decoded[window.start] = window

    def finish(self, starts: Sequence[int]) -> Series:
        """The series of these released windows, after those that they are compared with."""
        metric, (usable, parts) = self._metric, self._rows(starts)
        asked = len(usable.starts)
        wanted = asked + self._lookback
        earlier = [e for e in stamps_of(self._ledger, metric) if e < starts[0]] if asked else []
        while earlier and (lacking := wanted - len(usable.starts)) > 0:
            starts = [*earlier[-lacking:], *starts]
            del earlier[-lacking:]
            usable, parts = self._rows(starts)
        columns, table, watched = _table(usable.starts, parts)
        revisions, may_find = usable.numbers.T.astype(np.int64)
        return Series(
            metric=metric,
            windows=usable.starts,
            revisions=revisions,
            watched=np.maximum(watched, may_find),
            first=len(usable.starts) - asked,
            columns=columns,
            counts=Counts(*table),
            unit=self._unit,
        )

    def _rows(self, starts: Sequence[int]) -> tuple[Rows, list[Rows]]:
        name = type(self).__name__  # a subclass has other series
        found = remembered_rows(self._ledger, self._metric, name, starts, self._read)
        none = Rows(_USABLE, np.zeros(0, np.int64), np.zeros((0, 2)))
        return (found[0], found[1:]) if found else (none, [])

    def _read(self, starts: Sequence[int]) -> Iterator[Rows]:
        """Leaves out a window if an outage thinned it, or noise alone explains its reports."""
        unread = [each for each in starts if each not in self._decoded]
        for window, _ in read_some(self._ledger, self._metric, unread):
            self.add(window)
        alike: dict[tuple[int, str, frozenset[str], object], list[ReleasedWindow]] = {}
        for window in map(self._decoded.__getitem__, starts):
            if window.start in self._thinned or not _stands_out(window, CLEARLY_ABOVE_ZERO):
                continue
            yield row_of(_USABLE, window.start, (window.revision, _may_find(window)))
            for rank, (name, tallies) in enumerate(window.tallies.items()):
                # New segments take devices from the other segment, or else add them to the total.
                among = window.segments if name == (self._metric.other_segment or "") else ()
                alike.setdefault((rank, name, frozenset(among), tallies.likeness), []).append(
                    window
                )
        for (rank, name, others, _), own in alike.items():
            stack = Stack([each.tallies[name] for each in own])
            is_faint = np.array([[not _stands_out(each, _FAINT)] for each in own])
            found: list[tuple[tuple[Subject, ...] | None, Counts]] = [
                (tuple(subjects), counts) for subjects, counts in self._watched(stack, is_faint)
            ]
            if stack.thresholds:
                totals = np.array([[each.whole.total] for each in own])
                found.append((None, self._unfound(stack, totals, is_faint)))
            for place, (subjects, counts) in enumerate(found):
                yield Rows(
                    _Part((rank, place), name, others, subjects),
                    np.array([each.start for each in own], np.int64),
                    np.stack(np.broadcast_arrays(*counts), axis=1),
                )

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


def _table(windows: Ints, parts: Sequence[Rows]) -> tuple[list[Column], Floats, Ints]:
    """The columns, each field of `Counts` for them, and how many of them each window has."""
    columns: dict[Column, int] = defaultdict(lambda: len(columns))
    by_segment: dict[tuple[str, frozenset[str]], set[int]] = defaultdict(set)
    found, unfound, watched = [], [], np.zeros(len(windows), np.int64)
    for (_, name, others, subjects), starts, numbers in parts:
        rows = np.searchsorted(windows, starts)
        if subjects is None:
            unfound.append((rows, by_segment[name, others], numbers))
        else:
            places = [columns[Column(name, each, others)] for each in subjects]
            by_segment[name, others].update(places)
            found.append((rows, places, numbers))
            watched[rows] += len(places)
    table = np.zeros((len(Counts._fields), len(windows), len(columns)))
    for rows, where, numbers in (*unfound, *found):
        put(table, rows, list(where), numbers)
    return list(columns), table, watched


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
    return SeriesBuilder(ledger, metric).finish(list(released_in(ledger, metric, since, until)))
