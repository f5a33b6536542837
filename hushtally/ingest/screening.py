"""The reading kernel: batches in; valid reports, counts and rejected reports out.

`screen` needs no Beam and writes nothing. The transforms call it, and the collector `judge`. It
leaves every decision to `privacy/validation.py`, and only accounts for what was decided.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hushtally.base.arrays import Ints, group_rows, keep_freed_memory
from hushtally.base.times import LATEST
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.config.model import Config, Metric
from hushtally.ingest.batch_ids import id_hashes
from hushtally.ingest.columns import Columns, to_arrow, to_batch, to_columns
from hushtally.ingest.excess import by_mark, lifted_reasons, without_marks
from hushtally.ingest.piles import RejectedPiles, with_fields
from hushtally.ingest.read_counts import ReadCounts
from hushtally.ingest.rejected import LATE, UNPARSABLE, Rejection, unparsable_rejection
from hushtally.ingest.rejection_wording import IN_TIME, late_window, reason_for
from hushtally.privacy.tally import Reports
from hushtally.privacy.validation import Deadlines, Deliveries, Verdict, validate
from hushtally.wire.batches import Batches, Origins


@dataclass(frozen=True)
class Screened:
    """What `screen` found. All of it is exact, and for the operator only."""

    accepted: list[Reports]  # ready for a `Tallier`
    rejections: list[Rejection]  # ready for `keep_rejected`
    read_counts: ReadCounts


def screen(
    config: RecordedConfig, batches: Batches, deadlines: Deadlines | None = None
) -> Screened:
    """Parses and validates batches. Bad bytes and bad reports become rejections, not errors.

    Every report is either accepted or rejected, with two exceptions that prevent double counting:
    a duplicate batch yields neither, and a batch that an earlier run saw yields no rejections.
    """
    keep_freed_memory()
    columns, origins = to_columns(batches.payloads), batches.distinct_origins()
    # A topic and its archive hold the excess too, which counts once its limit is turned off.
    columns = without_marks(columns, lifted_reasons(config))
    deliveries = Deliveries(
        columns.batch,
        arrival_times(columns.received, origins.column("appended", np.int64)),
        origins.column("available", float),
        origins.column("duplicate", bool),
    )
    verdict = _validate(config, columns, deliveries, deadlines or Deadlines())
    accounting = _Accounting(config, batches.payloads, origins, columns)
    rejections = accounting.rejections(verdict, deliveries.arrival)
    return Screened(verdict.accepted, rejections, accounting.read_counts(verdict, rejections))


def judge(config: RecordedConfig, columns: Columns, arrival: Ints) -> Verdict:
    """Validates without deadlines or duplicates. The valid rows are in the verdict's `windows`."""
    count = len(arrival)
    # Duplicates are checked like any report, but are not split into one group for each window.
    deliveries = Deliveries(columns.batch, arrival, np.zeros(count), np.ones(count, np.bool_))
    return _validate(config, columns, deliveries, Deadlines())


def _validate(
    config: RecordedConfig, columns: Columns, deliveries: Deliveries, deadlines: Deadlines
) -> Verdict:
    """Validation takes excess for reports of an unknown metric, so this names its real reason."""
    verdict = validate(config, columns.reports, deliveries, deadlines)
    failed: list[tuple[Metric | None, str, Ints]] = []
    for metric, check, rows in verdict.failed:
        failed += [(metric, check, rows)] if metric else by_mark(config, columns.reports, rows)
    return verdict._replace(failed=failed)


def stored_form(
    reports: pa.StructArray, metric: RecordedMetric, rows: Ints, windows: Ints
) -> pa.StructArray:
    """These valid rows of one generation, with its fingerprint and dated at the window's start."""
    changed = {"time": windows}
    if not metric.is_assumed:  # only the ledger knows which generation 0 means
        changed["fingerprint"] = np.full(len(rows), metric.mechanism.fingerprint, np.uint32)
    return with_fields(reports.take(rows), **changed)


def arrival_times(received: Ints, appended: Ints | int = 0) -> Ints:
    """Returns each batch's arrival: the broker's append time, else `received`, else the clock."""
    stamped = np.where(appended > 0, appended, received).clip(0, LATEST)
    return np.where(stamped > 0, stamped, int(time.time()))


def late_rejection(metric: RecordedMetric, reports: Reports) -> Rejection:
    """Rejects valid reports whose window closed while they were on their way to its tally."""
    got = (late_window(reports.window),)
    batch = to_batch(to_arrow(metric.at(reports.window), reports))
    return Rejection(LATE, metric.name, IN_TIME, got, len(reports), (), [batch])


class _Accounting:
    """Traces a verdict back to batches and files. `rows` are positions among all reports."""

    def __init__(
        self,
        config: Config,
        payloads: Sequence[bytes],
        origins: Origins,
        columns: Columns,
    ) -> None:
        self.config, self.payloads, self.columns = config, payloads, columns
        self.duplicate = origins.column("duplicate", bool)
        self.unreported = ~self.duplicate & ~origins.column("seen_before", bool)
        numbers: dict[str, int] = {}
        files = [numbers.setdefault(each.name, len(numbers)) for each in origins.distinct]
        self.file = np.array(files, int)[origins.positions]
        self.file_names = list(numbers)

    def rejections(self, verdict: Verdict, arrival: Ints) -> list[Rejection]:
        rejections, invalid = [], RejectedPiles(self.config)
        if unparsable := [each for each in self.columns.unparsable if self.unreported[each]]:
            payloads = [self.payloads[each] for each in unparsable]
            rejections.append(unparsable_rejection(payloads, self._names(np.array(unparsable))))
        for metric, check, failed in verdict.failed:
            if len(rows := failed[self.unreported[self.columns.batch[failed]]]):
                sources = self._names(self.columns.batch[rows])
                invalid.add((metric, check, rows), self.columns, arrival, sources)
        rejections += invalid.rejections()
        mark = int(id_hashes(self.payloads)[0].sum()) if rejections else 0
        return [replace(each, mark=mark) for each in rejections]

    def read_counts(self, verdict: Verdict, rejections: Sequence[Rejection]) -> ReadCounts:
        counts = ReadCounts(
            duplicate_batches=int(self.duplicate.sum()),
            windows_in_file=self._windows_in_file(verdict),
        )
        for reports in verdict.accepted:
            counts.accepted[reports.metric, reports.window] += len(reports)
        for rejection in rejections:
            counts.rejected[rejection.reason] += rejection.count
            counts.examples[rejection.reason] = rejection.message
        for file, amount in enumerate(np.bincount(self.file[self.duplicate]).tolist()):
            if amount and self.file_names[file]:
                counts.duplicates_in_file[self.file_names[file]] = amount
        kept_before = ~self.duplicate & ~self.unreported
        if amount := int(kept_before[self.columns.unparsable].sum()):
            counts.rejected_before[UNPARSABLE] = amount
        for metric, check, rows in verdict.failed:
            if amount := int(kept_before[self.columns.batch[rows]].sum()):
                counts.rejected_before[reason_for(check)] += amount
            if check != LATE and (amount := int((~self.duplicate[self.columns.batch[rows]]).sum())):
                counts.invalid[metric.name if metric else "", reason_for(check)] += amount
            if metric and check == LATE:
                new = rows[self.unreported[self.columns.batch[rows]]]
                times = self.columns.reports.field("time").to_numpy()[new]
                windows, amounts = np.unique(metric.windows.containing(times), return_counts=True)
                for window, late in zip(windows.tolist(), amounts.tolist(), strict=True):
                    counts.late[metric.name, window] += late
            if check == "time_ahead_of_arrival":
                batches = self.columns.batch[rows]
                judged_by_clock = batches[self.columns.received[batches] <= 0]
                counts.unsettled_files.update(self._names(judged_by_clock))
        return counts

    def _windows_in_file(self, verdict: Verdict) -> dict[str, set[WindowKey]]:
        found: dict[str, set[WindowKey]] = {name: set() for name in self.file_names if name}
        for metric, rows, windows in verdict.windows:
            for file, selected in group_rows(self.file[self.columns.batch[rows]]):
                if name := self.file_names[file]:
                    held = windows[selected]
                    distinct = held[:1] if held.min() == held.max() else np.unique(held)
                    found[name].update((metric.name, window) for window in distinct.tolist())
        return found

    def _names(self, batches: Ints) -> tuple[str, ...]:
        files = np.flatnonzero(np.bincount(self.file[batches]))
        return tuple(filter(None, (self.file_names[file] for file in files)))
