"""Decides which reports are counted. `validate` is the only way from input to `Reports`.

The release noise is sized for a report that fits its mechanism's layout, so a report that does
not fit must never reach a tally. Every check looks at whole columns.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hushtally.base.arrays import Bools, Floats, Ints, group_rows
from hushtally.base.text_columns import positions
from hushtally.base.times import LATEST
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.config.model import Metric
from hushtally.mechanisms.parts.payloads import NO_INDEX, Layout, Payloads, padded_rows
from hushtally.privacy.tally import Reports

Checks = Iterable[tuple[str, Bools]]  # each check's name, and which reports fail it


@dataclass(frozen=True)
class Deadlines:
    """When a report becomes late: at its window's close, or when a past release read its input."""

    at_close: bool = False
    # For each metric, its released windows in order, and when the input of each was read.
    released: Mapping[str, tuple[Ints, Floats]] = field(default_factory=dict)

    def of(self, metric: Metric, windows: Ints) -> Floats:
        """Returns each window's deadline, which is infinite if the window has none."""
        if self.at_close:
            return metric.windows.closes(windows).astype(np.float64)
        released, read_at = self.released.get(metric.name, ((), np.zeros(0)))
        if not len(released):
            return np.full(len(windows), math.inf)
        position = np.searchsorted(released, windows).clip(max=len(released) - 1)
        return np.where(np.take(released, position) == windows, read_at[position], math.inf)


class Deliveries(NamedTuple):
    """How the reports arrived. All but the first array have one entry for each batch."""

    batch: Ints  # for each report, the position of its batch
    arrival: Ints  # the time against which a device's clock is checked
    available: Floats  # when the batch could first have been read
    duplicate: Bools  # whether another copy of the batch counts


class Verdict(NamedTuple):
    """What became of the reports. Rows are positions in the input of `validate`."""

    accepted: list[Reports]
    failed: list[tuple[Metric | None, str, Ints]]  # rows, under the first check that they fail
    windows: list[tuple[RecordedMetric, Ints, Ints]]  # well-formed rows, late too; their windows


def validate(
    config: RecordedConfig, reports: pa.StructArray, deliveries: Deliveries, deadlines: Deadlines
) -> Verdict:
    """Accepts exactly the reports that pass every check, are in time and are not duplicates."""
    verdict, metrics = Verdict([], [], []), list(config.metrics.values())
    all_rows = np.arange(len(reports))
    for position, selected in group_rows(positions(reports.field("metric"), tuple(config.metrics))):
        if position < 0:
            verdict.failed.append((None, "unknown_metric", all_rows[selected]))
            continue
        for metric, rows in _by_generation(metrics[position], reports, all_rows[selected], verdict):
            own = reports if len(rows) == len(reports) else _take(reports, rows)
            latest = deliveries.arrival[deliveries.batch[rows]] + config.max_clock_skew
            rows, times, segment, payloads = well_formed(metric, own, rows, latest, verdict)

            windows, batch = metric.windows.containing(times), deliveries.batch[rows]
            verdict.windows.append((metric, rows, windows))
            late = deliveries.available[batch] >= deadlines.of(metric, windows)
            valid = _passing([("late", late)], metric, rows, verdict) & ~deliveries.duplicate[batch]
            if not valid.all():
                windows, segment, payloads = windows[valid], segment[valid], payloads.take(valid)
            fingerprint = metric.mechanism.fingerprint
            for window, at in group_rows(windows):
                found = Reports(metric.name, window, segment[at], payloads.take(at), fingerprint)
                verdict.accepted.extend(found.pieces())
    return verdict


def _take(reports: pa.StructArray, rows: Ints) -> pa.StructArray:
    """These rows, without the two fields that have already been checked."""
    names = [each.name for each in reports.type if each.name not in ("metric", "fingerprint")]
    return pa.StructArray.from_arrays([reports.field(each) for each in names], names).take(rows)


def fingerprints_meant(metric: RecordedMetric, stated: Ints) -> Ints:
    """A report that states 0 is of the generation that the ledger recorded first."""
    return np.where(stated == 0, metric.first_fingerprint, stated)


def _by_generation(
    metric: RecordedMetric, reports: pa.StructArray, rows: Ints, verdict: Verdict
) -> Iterator[tuple[RecordedMetric, Ints]]:
    """Groups the rows under the one generation, and the segments, that judge them."""
    meant = fingerprints_meant(metric, reports.field("fingerprint").to_numpy()[rows])
    unknown = np.isin(meant, list(metric.generations), invert=True, kind="sort")
    known = _passing([("wrong_fingerprint", unknown)], metric, rows, verdict)
    if not known.all():
        rows, meant = rows[known], meant[known]
    keys = meant.astype(np.int64)
    if metric.change_times:
        windows = metric.windows.containing(reports.field("time").to_numpy()[rows].clip(0, LATEST))
        keys |= np.searchsorted(metric.change_times, windows, side="right") << 32
    for key, at in group_rows(keys):
        period, fingerprint = divmod(key, 1 << 32)
        then = metric.at(metric.change_times[period - 1] if period else -1)
        if metric.generations[fingerprint].mechanism.relay:  # it counts only with its cover
            verdict.failed.append((metric, "relayed_generation", rows[at]))
        elif fingerprint in then.generations:
            yield then.generations[fingerprint], rows[at]
        else:
            verdict.failed.append((metric, "generation_ended", rows[at]))


def well_formed(
    metric: Metric, reports: pa.StructArray, rows: Ints, latest: Ints, verdict: Verdict
) -> tuple[Ints, Ints, Ints, Payloads]:
    """The rows that fit the generation, with their times, their segments and their payloads."""
    layout = metric.mechanism.layout
    segment = positions(reports.field("segment"), metric.segments or ("",))
    if metric.other_segment is not None:
        segment = np.where(segment < 0, metric.segments.index(metric.other_segment), segment)
    checks = [*_check_header(metric, reports, segment, latest), *_check_sizes(layout, reports)]
    if not (valid := _passing(checks, metric, rows, verdict)).all():
        rows, segment, reports = rows[valid], segment[valid], reports.filter(valid)
    payloads, times = _to_payloads(layout, reports), reports.field("time").to_numpy()
    if (valid := _passing(_check_content(layout, payloads), metric, rows, verdict)).all():
        return rows, times, segment, payloads
    return rows[valid], times[valid], segment[valid], payloads.take(valid)


def _passing(checks: Checks, metric: Metric, rows: Ints, verdict: Verdict) -> Bools:
    """Says which rows pass all the checks, and records the others in the verdict."""
    valid = np.ones(len(rows), np.bool_)
    for name, fails in checks:
        if fails.any() and (first_failure := fails & valid).any():
            verdict.failed.append((metric, name, rows[first_failure]))
            valid &= ~fails
    return valid


def _check_header(metric: Metric, reports: pa.StructArray, segment: Ints, latest: Ints) -> Checks:
    """Checks the fields that a device does not randomize."""
    time = reports.field("time").to_numpy()
    yield "unlisted_segment", segment < 0
    yield "time_before_start", time < metric.windows.start
    yield "time_ahead_of_arrival", time > latest
    if metric.windows.end < LATEST:
        yield "time_after_end", time >= metric.windows.first_from(metric.windows.end)


def _check_sizes(layout: Layout, reports: pa.StructArray) -> Checks:
    cohort = reports.field("cohort").to_numpy()
    yield "cohort_out_of_range", cohort >= layout.cohorts
    yield "index_out_of_range", reports.field("index").to_numpy() >= layout.positions
    yield "wrong_length", pc.binary_length(reports.field("bits")).to_numpy() != layout.bytes
    counts = pc.list_value_length(reports.field("indexes")).to_numpy()
    yield "wrong_index_count", counts != layout.samples_in(cohort)


def _check_content(layout: Layout, payloads: Payloads) -> Checks:
    if used := layout.bits % 8:
        yield "stray_padding", payloads.bits[:, -1] >> used != 0
    if layout.samples:
        ordered = np.sort(payloads.indexes, axis=1)
        yield "indexes_out_of_range", ordered[:, -1] >= layout.sampled_from_in(payloads.cohort)
        repeated = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NO_INDEX)
        yield "repeated_indexes", repeated.any(axis=1)
        if layout.ascending:
            before, after = payloads.indexes[:, :-1], payloads.indexes[:, 1:]
            yield "unsorted_indexes", ((after < before) & (after != NO_INDEX)).any(axis=1)


def _to_payloads(layout: Layout, reports: pa.StructArray) -> Payloads:
    """Views the payloads as arrays. The reports must have passed `_check_sizes`."""
    count, bits = len(reports), reports.field("bits")
    packed = np.zeros(0, np.uint8)
    if count and layout.bytes:
        _, offsets, data = bits.buffers()
        first = int(np.frombuffer(offsets, np.int32)[bits.offset])
        packed = np.frombuffer(data, np.uint8, count * layout.bytes, first)
    indexes = reports.field("indexes")
    counts = pc.list_value_length(indexes).to_numpy()
    return Payloads(
        reports.field("cohort").to_numpy(),
        reports.field("index").to_numpy(),
        packed.reshape(count, layout.bytes),
        padded_rows(indexes.flatten().to_numpy(), counts, layout.samples),
    )
