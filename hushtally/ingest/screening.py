"""Splits batches into valid reports and rejections."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from hushtally.base.arrays import Bools, Floats, Ints
from hushtally.base.times import LATEST, format_time
from hushtally.config.model import Config, Metric
from hushtally.ingest.columns import to_arrow, to_batch, to_columns
from hushtally.ingest.read_counts import ReadCounts
from hushtally.ingest.rejected import LATE, UNPARSABLE, Rejection
from hushtally.privacy import validation
from hushtally.privacy.tally import Reports, group_rows
from hushtally.privacy.validation import Check
from hushtally.wire.batches import Batches, Origin

_EXAMPLES = 5
_WORTH_A_RECORD = 100  # reports; smaller batches are merged, to save their framing
_IN_TIME = "a report before its window's release"


@dataclass(frozen=True)
class Deadlines:
    """When a report becomes late: at its window's close, or else at a past release."""

    at_close: bool = False
    # For each metric, its released windows in order, and when the input of each was read.
    released: Mapping[str, tuple[Ints, Floats]] = field(default_factory=dict)

    def of(self, metric: Metric, windows: Ints) -> Floats:
        if self.at_close:
            return metric.windows.closes(windows).astype(np.float64)
        released, read_at = self.released.get(metric.name, ((), np.zeros(0)))
        if not len(released):
            return np.full(len(windows), math.inf)
        position = np.searchsorted(released, windows).clip(max=len(released) - 1)
        return np.where(np.take(released, position) == windows, read_at[position], math.inf)


@dataclass(frozen=True)
class Screened:
    accepted: list[Reports] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    read_counts: ReadCounts = field(default_factory=ReadCounts)


def screen(config: Config, batches: Batches, deadlines: Deadlines | None = None) -> Screened:
    return _Screening(config, batches, deadlines or Deadlines()).run()


def arrival_times(origins: Sequence[Origin], received: Ints) -> Ints:
    """For each batch: the broker's append time, else `received`, else the clock."""
    appended = np.array([each.appended for each in origins]).astype(np.int64)
    stamped = np.where(appended > 0, appended, received).clip(0, LATEST)
    return np.where(stamped > 0, stamped, int(time.time()))


def late_rejection(metric: Metric, reports: Reports) -> Rejection:
    got = (_late_window(reports.window),)
    batch = to_batch(to_arrow(metric, reports))
    return Rejection(LATE, metric.name, _IN_TIME, got, len(reports), (), [batch])


def _late_window(window: int) -> str:
    return f"one for {format_time(window)}"


class _Screening:
    """One pass over merged batches. `rows` are positions among all of their reports."""

    def __init__(self, config: Config, batches: Batches, deadlines: Deadlines) -> None:
        self.config, self.batches, self.deadlines = config, batches, deadlines
        self.columns = to_columns(batches.payloads)
        self.out = Screened()
        origins = batches.origins
        self.duplicate = np.array([each.duplicate for each in origins], np.bool_)
        self.unreported = ~self.duplicate & ~np.array([each.seen_before for each in origins], bool)
        self.available = np.array([each.available for each in origins])
        self.arrival = arrival_times(origins, self.columns.received)
        numbers: dict[str, int] = {}
        self.file = np.array([numbers.setdefault(each.name, len(numbers)) for each in origins], int)
        self.file_names = list(numbers)

    def run(self) -> Screened:
        read_counts = self.out.read_counts
        read_counts.duplicate_batches = int(self.duplicate.sum())
        read_counts.windows_in_file = {name: set() for name in self.file_names if name}
        self._set_aside_unparsable()
        names, column = tuple(self.config.metrics), self.columns.reports.field("metric")
        everything = np.arange(len(column))
        for position, selected in group_rows(validation.positions(column, names)):
            rows = everything[selected]
            if position >= 0:
                self._screen_metric(self.config.metrics[names[position]], rows)
                continue
            expected = f"a metric among {', '.join(names[:20])}"
            failed, came = np.ones(len(rows), np.bool_), column.take(rows)
            self._apply(
                "", rows, [Check("unknown_metric", expected, failed, came, validation.quoted)]
            )
        for rejection in self.out.rejections:
            read_counts.rejected[rejection.reason] += rejection.count
            read_counts.examples[rejection.reason] = rejection.message
        return self.out

    def _reports(self, rows: Ints) -> pa.StructArray:
        reports = self.columns.reports
        return reports if len(rows) == len(reports) else reports.take(rows)

    def _screen_metric(self, metric: Metric, rows: Ints) -> None:
        reports, layout = self._reports(rows), metric.mechanism.layout
        segment = validation.positions(reports.field("segment"), metric.segments or ("",))
        arrival, skew = self.arrival[self.columns.batch[rows]], self.config.max_clock_skew
        header = validation.check_header(metric, reports, segment, arrival, skew)
        valid = self._apply(metric.name, rows, [*header, *validation.check_sizes(layout, reports)])
        if not valid.all():
            rows, segment, reports = rows[valid], segment[valid], reports.filter(valid)
        payloads, times = validation.to_payloads(layout, reports), reports.field("time").to_numpy()
        valid = self._apply(metric.name, rows, validation.check_content(layout, payloads))
        if not valid.all():
            rows, segment, times = rows[valid], segment[valid], times[valid]
            payloads = payloads.take(valid)

        windows, batch = metric.windows.containing(times), self.columns.batch[rows]
        self._note_windows(metric, self.file[batch], windows)
        late = self.available[batch] >= self.deadlines.of(metric, windows)
        counted = ~(late | self.duplicate[batch])
        kept = slice(None) if counted.all() else counted
        segment, payloads = segment[kept], payloads.take(kept)
        for window, selected in group_rows(windows[kept]):
            accepted = Reports(metric.name, window, segment[selected], payloads.take(selected))
            self.out.accepted.append(accepted)
            self.out.read_counts.accepted[metric.name, window] += len(accepted)
        self._apply(metric.name, rows, [Check(LATE, _IN_TIME, late, windows, _late_window)])

    def _note_windows(self, metric: Metric, files: Ints, windows: Ints) -> None:
        for file, selected in group_rows(files):
            if name := self.file_names[file]:
                held = windows[selected]
                distinct = held[:1] if held.min() == held.max() else np.unique(held)
                keys = ((metric.name, window) for window in distinct.tolist())
                self.out.read_counts.windows_in_file[name].update(keys)

    def _apply(self, metric: str, rows: Ints, all_checks: Iterable[Check]) -> Bools:
        """Rejects each report for the first check that it fails, and says which passed."""
        valid = np.ones(len(rows), np.bool_)
        for check in all_checks:
            if not check.failed.any():
                continue
            failed = np.flatnonzero(check.failed & valid)
            valid &= ~check.failed
            batches = self.columns.batch[rows[failed]]
            if check.reason == validation.AHEAD:
                by_clock = batches[self.columns.received[batches] <= 0]
                self.out.read_counts.unsettled_files.update(self._names(by_clock))
            failed = failed[self.unreported[batches]]
            if len(failed):
                quotes = check.quote(failed[:100])
                self.out.rejections.append(
                    Rejection(
                        check.reason,
                        metric,
                        check.expected,
                        tuple(dict.fromkeys(quotes))[:_EXAMPLES],
                        len(failed),
                        self._names(self.columns.batch[rows[failed]])[:_EXAMPLES],
                        self._serialized(rows[failed]),
                    )
                )
        return valid

    def _serialized(self, rows: Ints) -> list[bytes]:
        """A batch that failed whole is kept as it came, which spares a flood the encoding."""
        batch, count = self.columns.batch, len(self.batches.payloads)
        failed = np.bincount(batch[rows], minlength=count)
        whole = (failed >= _WORTH_A_RECORD) & (failed == np.bincount(batch, minlength=count))
        rest = rows[~whole[batch[rows]]]
        kept = [self.batches.payloads[each] for each in np.flatnonzero(whole).tolist()]
        return [*kept, to_batch(self._reports(rest))] if len(rest) else kept

    def _names(self, batches: Ints) -> tuple[str, ...]:
        files = np.flatnonzero(np.bincount(self.file[batches]))
        return tuple(filter(None, (self.file_names[file] for file in files)))

    def _set_aside_unparsable(self) -> None:
        batches = [each for each in self.columns.unparsable if self.unreported[each]]
        if not batches:
            return
        payloads = [self.batches.payloads[each] for each in batches]
        self.out.rejections.append(
            Rejection(
                UNPARSABLE,
                "",
                "a ReportBatch within the limits on size",
                tuple(f"{len(each)} bytes from {each[:8].hex()}" for each in payloads[:_EXAMPLES]),
                len(payloads),
                self._names(np.array(batches))[:_EXAMPLES],
                payloads,
            )
        )
