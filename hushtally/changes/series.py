"""Turns a metric's released results into the series of counts in which changes are looked for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import LATEST, parse_time
from hushtally.changes.series_fields import (
    Fields,
    Segment,
    mean_fields,
    segment_of,
    table_fields,
    tail_fields,
    thresholds,
    unfound_fields,
)
from hushtally.changes.series_noise import GenerationNoise, ResultNoise, repeats_local_noise
from hushtally.changes.series_sums import Subject, TableSums, upper_tails, without_mirror
from hushtally.changes.significance import CLEARLY_ABOVE_ZERO, Counts, lookback
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.privacy.ledger import Ledger
from hushtally.queries.stored import stored_results
from hushtally.results.model import MeanRow, Result, Row
from hushtally.results.sums import sum_releases

_SEGMENT, _VALUE = attrgetter("segment"), attrgetter("value")
_NUMBERS = attrgetter("raw_count", "std_error", "noisy_total")
_FAINT = 8  # standard errors of the total; below it, noise may have decided that a window is used
_CELLS_AT_ONCE = 1 << 14
# What is noted of each series in each window, to make Counts from. NaN means the usual formula.
_NOTED = {
    **dict.fromkeys(("count", "ceiling", "reports", "variance", "release", "covariance"), 0.0),
    **dict.fromkeys(("total_variance", "newer_values", "older_values", "jump"), 0.0),
    **dict.fromkeys(("is_faint", "is_laplace"), 0.0),
    **{"sampled": np.nan, "local": np.nan, "largest_draw": np.inf},
}
_DEFAULTS = np.array(list(_NOTED.values()))[:, None]
_ROW_OF = {name: row for row, name in enumerate(_NOTED)}


class Column(NamedTuple):
    """One series. Where a change of segments changes who is counted, a new series begins."""

    segment: str
    subject: Subject
    among: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Series:
    """A row for each window that clearly holds reports, and a column for each series."""

    metric: Metric
    windows: Ints
    revisions: Ints
    watched: Ints  # how many series each window has, or may have
    first: int  # the rows before this one precede the range, and are there to be compared with
    columns: list[Column]
    counts: Counts
    unit: float  # of a level: 1 for a share, and the maximum for a mean


class _Window(NamedTuple):
    start: int
    revision: int
    watched: int
    columns: list[int]
    numbers: Floats  # a row for each of _NOTED
    unfound: dict[tuple[str, frozenset[str]], Floats]  # the same, for a string that was not found


class SeriesBuilder:
    """Collects the results of a range, and adds the earlier ones that they are compared with."""

    def __init__(self, ledger: Ledger, metric: RecordedMetric) -> None:
        self._ledger, self._metric, self._noise = ledger, metric, ResultNoise(metric)
        self._windows: list[_Window] = []
        self._columns: dict[Column, int] = defaultdict(lambda: len(self._columns))
        self._positions: dict[object, list[int]] = {}
        self._tables: dict[object, TableSums] = {}
        self._repeats = repeats_local_noise(metric)
        estimators = [estimator_for(each) for each in metric.mechanisms]
        self._is_ordered = any(each.is_ordered for each in estimators)
        self._unit = max(each.mean_up_to or 0 for each in estimators) or 1
        lists = [set(each.listed) for each in estimators]
        common = set.intersection(*lists)
        self._uneven = (lists[0] - common, set.union(*lists) - lists[0]) if common else ()
        self._is_closed = not metric.mechanism.takes_sets and all(
            getattr(each, "values", ()) for each in metric.mechanisms
        )

    def add(self, result: Result) -> None:
        """Takes one released result, unless noise alone explains its number of reports."""
        noises, start = self._noise.of(result), parse_time(result.window_start)
        listed: Sequence[Row | MeanRow] = result.rows
        by_segment = {name: list(rows) for name, rows in groupby(listed, _SEGMENT)}
        if not by_segment:  # a search that found nothing
            layout = self._ledger.layouts(result.metric, start, start + 1)[0]
            by_segment = {name: [] for name in ("", *layout.segments)}
        names = frozenset(by_segment) - {""}
        error = math.sqrt(sum(each.total_variance for each in noises) * (len(names) or 1))
        if result.noisy_total <= CLEARLY_ABOVE_ZERO * error:
            return
        columns, blocks, unfound = [], [], {}
        searches = [each for each in noises if isinstance(each.mechanism, HeavyHitters)]
        tallies = []
        if self._is_ordered:
            release = self._ledger.release((result.metric, start, result.revision))
            tallies = sum_releases(self._metric, [release])
        for name, rows in by_segment.items():
            # New segments take devices from the other segment, or else add them to the total.
            among = names if name == (self._metric.other_segment or "") else frozenset()
            segment = segment_of(result, name, rows, noises, 1 if name else len(names) or 1)
            parts = list(self._parts(result, segment, noises))
            if tallies:
                parts.append(tail_fields(*upper_tails(tallies, name)))
            is_faint = result.noisy_total < _FAINT * error
            is_faint |= (
                bool(result.means) and segment.reports**2 < _FAINT**2 * segment.total_variance
            )
            for subjects, fields in parts:
                columns += self._positions_of(name, subjects, among)
                blocks.append(_noted(fields, segment, noises, is_faint))
            if searches and (rows or not name):
                fields = unfound_fields(result, segment, searches, len(names) or 1)
                unfound[name, among] = _noted(fields, segment, noises, is_faint)
        watched = len(columns)
        if searches:
            common = 1 / min(thresholds(searches))
            watched = max(watched, math.ceil(common) * len(by_segment))
        numbers = np.concatenate([_DEFAULTS[:, :0], *blocks], axis=1)
        self._windows.append(_Window(start, result.revision, watched, columns, numbers, unfound))

    def _positions_of(
        self, segment: str, subjects: Sequence[Subject | str], among: frozenset[str]
    ) -> list[int]:
        key = segment, tuple(subjects), among
        if key not in self._positions:
            named = (Subject(each, each) if isinstance(each, str) else each for each in subjects)
            self._positions[key] = [self._columns[Column(segment, each, among)] for each in named]
        return self._positions[key]

    def _parts(
        self, result: Result, segment: Segment, noises: Sequence[GenerationNoise]
    ) -> Iterator[tuple[Sequence[Subject | str], Fields]]:
        fields = {frozenset(each.mechanism.field_names) for each in noises}
        if result.means:
            row = next(each for each in result.means if each.segment == segment.name)
            if 0 < row.std_error < self._unit / 2:  # otherwise the mean is unknown
                yield [Subject("", "the mean")], mean_fields(row, segment, self._unit)
        elif segment.rows and len(fields) == 1 and len(fields.pop()) > 1:
            key = (labels := tuple(map(_VALUE, segment.rows))), tuple(noises)
            if key not in self._tables:
                self._tables[key] = TableSums(labels, noises)
            yield self._tables[key].subjects, table_fields(result, segment, self._tables[key])
        elif rows := segment.rows:
            if self._is_closed and len(rows) == 2:
                kept = without_mirror([row.value for row in rows])
                rows = [row for row in rows if row.value in kept]
            yield list(map(_VALUE, rows)), self._shares(segment, rows, noises)

    def _shares(
        self, segment: Segment, rows: Sequence[Row], noises: Sequence[GenerationNoise]
    ) -> Fields:
        raw, error, reports = np.array(list(map(_NUMBERS, rows)), np.float64).T
        variance = error**2
        release = np.minimum(segment.count_variance, variance)
        fields: Fields = {
            "count": raw,
            "reports": np.where(np.isnan(reports), segment.reports, reports),
            "variance": variance,
            "covariance": np.minimum(segment.covariance, np.sqrt(release * segment.total_variance)),
            "release": release,
            "largest_draw": max(each.largest_draw for each in noises),
        }
        for name, uneven in zip(("newer_values", "older_values"), self._uneven, strict=False):
            if uneven:
                held = sum(row.count for row in segment.rows if row.value in uneven)
                is_common = [not any(row.value in each for each in self._uneven) for row in rows]
                fields[name] = held * np.array(is_common)
        return fields

    def _completed(self, noted: Floats) -> Counts:
        """Works on many windows at once. Where all that is noted is 0, so are the counts."""
        given = dict(zip(_NOTED, noted, strict=True))
        reports, variance, is_laplace = given["reports"], given["variance"], given["is_laplace"]
        sampled = np.maximum(reports, 0) * self._metric.max_reports_per_client
        sampled = np.where(np.isnan(given["sampled"]), sampled, given["sampled"])
        local = np.maximum(variance - given["release"], 0)
        local = np.where(np.isnan(given["local"]), local, given["local"])
        share = (given["count"] / np.maximum(reports, 1)).clip(0, 1)
        whole = variance + share * (share * given["total_variance"] - 2 * given["covariance"])
        release = np.maximum(whole - local, 0)
        repeated = self._repeats * (local + sampled * share * (1 - share))
        repeated = repeated + given["is_faint"] * release
        given |= {
            "sampled": sampled,
            "local": local,
            "repeated_error": np.sqrt(repeated),
            "repeated_variance": repeated,
            "laplace": is_laplace * release,
            "largest_draw": is_laplace * np.minimum(given["largest_draw"], release),
        }
        return Counts._make(given[name] for name in Counts._fields)

    def finish(self) -> Series:
        """The series of the results that were added, after those that they are compared with."""
        asked, metric = len(self._windows), self._metric
        wanted, length = asked + lookback(metric.windows.length), metric.windows.length
        before = min((each.start for each in self._windows), default=0)
        earlier = list(self._ledger.current_revisions(metric.name, 0, before))
        while earlier and (lacking := wanted - len(self._windows)) > 0:
            since = earlier[-lacking:][0]
            for result in stored_results(self._ledger, metric.name, since, earlier[-1] + length):
                self.add(result)
            del earlier[-lacking:]
        windows = sorted(self._windows, key=attrgetter("start"))
        table = np.zeros((len(Counts._fields), len(windows), len(self._columns)))
        by_segment = defaultdict(list)
        for at, column in enumerate(self._columns):
            by_segment[column.segment, column.among].append(at)
        step = max(_CELLS_AT_ONCE // max(len(self._columns), 1), 1)
        for first in range(0, len(windows), step):
            some = windows[first : first + step]
            noted = np.zeros((len(_NOTED), len(some), len(self._columns)))
            for row, window in enumerate(some):
                for key, numbers in window.unfound.items():
                    noted[:, row, by_segment[key]] = numbers
                noted[:, row, window.columns] = window.numbers
            table[:, first : first + step] = np.stack(self._completed(noted))
        starts, revisions, watched = np.array([e[:3] for e in windows], np.int64).reshape(-1, 3).T
        return Series(
            metric=metric,
            windows=starts,
            revisions=revisions,
            watched=watched,
            first=len(windows) - asked,
            columns=list(self._columns),
            counts=Counts(*table),
            unit=self._unit,
        )


def _noted(
    given: Fields, segment: Segment, noises: Sequence[GenerationNoise], is_faint: bool
) -> Floats:
    """A row for each of _NOTED, from the fields that differ between kinds of series."""
    count = np.asarray(given["count"])
    fields: Fields = {"ceiling": count, "total_variance": segment.total_variance, **given}
    fields["is_faint"] = float(is_faint)
    fields["is_laplace"] = float(any(each.cell.largest_draw for each in noises))
    fields["jump"] = max(each.jump for each in noises)
    numbers = _DEFAULTS.repeat(len(count), axis=1)
    for name, field in fields.items():
        numbers[_ROW_OF[name]] = field
    return numbers


def read_series(
    ledger: Ledger, metric: RecordedMetric, since: int = 0, until: int = LATEST
) -> Series:
    """Reads the series of a metric's windows between two times. It spends no budget."""
    builder = SeriesBuilder(ledger, metric)
    for result in stored_results(ledger, metric.name, since, until):
        builder.add(result)
    return builder.finish()
