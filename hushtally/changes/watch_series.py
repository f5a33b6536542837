"""Reads the series that a metric's watches name."""

from collections.abc import Iterator, Sequence

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.changes.memory import Rows, read_some, released_in, remembered_rows, row_of
from hushtally.changes.series import Series, SeriesBuilder
from hushtally.changes.significance import Counts, lookback
from hushtally.changes.subjects import MEAN, Subject, cut_subject
from hushtally.config.history import RecordedMetric
from hushtally.config.watch import SEGMENTS, TIME, Watch
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.false_alarms import pair_horizon
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.queries.series import Stack
from hushtally.queries.table_sums import Cut, TableSums, field_values


class WatchedSeries(SeriesBuilder):
    """The windows of a range and those before it. A side is a segment, a field's value, or ""."""

    def __init__(self, ledger: Ledger, metric: RecordedMetric, since: int, until: int) -> None:
        super().__init__(ledger, metric)
        self._is_closed = False  # a watch may name "no"
        length = metric.windows.length
        has_pairs = any(each.across != TIME for each in metric.watches)
        self._lookback = max(lookback(length), 2 * pair_horizon(length) * has_pairs)
        self.series: Series = self.finish(list(released_in(ledger, metric, since, until)))

    def sides(self, watch: Watch) -> list[str]:
        metric = self._metric
        return watch.compared(metric.mechanism, metric.segments, metric.other_segment)

    def subject(self, watch: Watch, side: str) -> Subject:
        """For a quantile it is `MEAN`, which has no value either."""
        if watch.field:
            return cut_subject(_cut(watch, side), self._metric.mechanism.field_names)
        return MEAN if watch.value is None else Subject(watch.value, watch.value)

    def columns(self, watch: Watch, side: str) -> list[list[int]]:
        """A side's one column, or a quantile's from the lowest edge up.

        The total has another list of them after each change of who is counted in it.
        """
        segment, subject = side if watch.across == SEGMENTS else "", self.subject(watch, side)
        found: dict[frozenset[str], list[int]] = {}
        for at, each in enumerate(self.series.columns):
            is_wanted = each.subject.is_tail if watch.quantile else each.subject == subject
            if is_wanted and each.segment == segment:
                found.setdefault(each.among, []).append(at)
        if watch.quantile:
            return [sorted(own, key=lambda at: self.edges([at])[0]) for own in found.values()]
        return list(found.values())

    def edges(self, columns: Sequence[int]) -> list[float]:
        subjects = (self.series.columns[at].subject for at in columns)
        return [float(each.value.removeprefix(">=")) for each in subjects if each.is_tail]

    def counts(self, columns: Sequence[int]) -> Counts:
        return Counts(*(each[:, columns] for each in self.series.counts))

    def covariance(self, watch: Watch, sides: Sequence[str], levels: Floats) -> Floats:
        """Of two sides' errors in each window. Only a table's sides come from the same reports."""
        found = np.zeros_like(levels)
        if watch.across not in (TIME, SEGMENTS):
            table = TableSums({each: _cut(watch, each) for each in sides})
            ledger, metric, windows = self._ledger, self._metric, self.series.windows

            def read(starts: list[int]) -> Iterator[Rows]:
                """It is a parabola in the level, so three of its points stand for all."""
                for window, _ in read_some(ledger, metric, starts):
                    if self._has_fields((whole := window.tallies[""]).mechanisms):
                        points = [table.covariance(whole, [each] * 2) for each in (-1, 0, 1)]
                        yield row_of((0,), window.start, points)

            name = "covariance", watch, *sides
            for _, when, points in remembered_rows(ledger, metric, name, windows.tolist(), read):
                rows, (below, zero, above) = windows.searchsorted(when), points.T[:, :, None]
                slope, bend = (above - below) / 2, (above + below) / 2 - zero
                found[rows] = zero + levels[rows, :1] * (slope + levels[rows, :1] * bend)
        return found

    def _has_fields(self, mechanisms: Sequence[Mechanism]) -> bool:
        named = {name for e in self._metric.watches for name in (e.field, e.across) if name}
        return all(named - {TIME, SEGMENTS} <= set(each.field_names) for each in mechanisms)

    def _tails(self, stack: Stack) -> Estimate:
        return stack.tails(every_edge=True)

    def _tables(self, stack: Stack) -> Iterator[tuple[list[Subject], TableSums]]:
        if not (self._metric.mechanism.field_names and self._has_fields(stack.mechanisms)):
            return
        lists = field_values(stack.mechanisms)
        for watch in self._metric.watches:
            sides = self.sides(watch) if watch.across not in (TIME, SEGMENTS) else [""]
            sides = [each for each in sides if not each or each in lists[watch.across]]
            if sides and watch.value in lists[watch.field or ""]:
                cuts = {each: _cut(watch, each) for each in sides}
                yield [self.subject(watch, each) for each in sides], TableSums(cuts)


def _cut(watch: Watch, side: str) -> Cut:
    assert watch.field
    assert watch.value is not None
    if watch.across in (TIME, SEGMENTS):
        return Cut(watch.field, watch.value)
    return Cut(watch.field, watch.value, watch.across, side)
