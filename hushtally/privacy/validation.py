"""What makes a report valid. Each check looks at whole columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hushtally.base.arrays import Bools, Ints
from hushtally.base.times import LATEST, format_span, format_time
from hushtally.config.model import Metric
from hushtally.mechanisms.parts.payloads import Layout, Payloads

AHEAD = "time_ahead_of_arrival"


@dataclass(frozen=True)
class Check:
    reason: str
    expected: str
    failed: Bools
    came: Any  # a column to quote from
    show: Callable[[Any], str] = str

    def quote(self, rows: Ints) -> Iterator[str]:
        came = self.came[rows] if isinstance(self.came, np.ndarray) else self.came.take(rows)
        return map(self.show, came.tolist())


def quoted(text: str) -> str:
    return repr(text[:60]) + ("..." if len(text) > 60 else "")


def positions(column: pa.Array, listed: tuple[str, ...]) -> Ints:
    """Where each text stands in the list, or -1."""
    if len(listed) == 1:  # the usual case, where comparing is quicker than hashing
        same: Bools = pc.equal(column, listed[0]).to_numpy(zero_copy_only=False)
        return same.astype(np.int8) - 1
    found: Ints = pc.index_in(column, pa.array(listed, pa.string())).fill_null(-1).to_numpy()
    return found


def check_header(
    metric: Metric, reports: pa.StructArray, segment: Ints, arrival: Ints, skew: int
) -> Iterator[Check]:
    """The fields that are sent in the clear."""
    ours, theirs = metric.mechanism.fingerprint, reports.field("fingerprint").to_numpy()
    yield Check(
        "wrong_fingerprint",
        f"fingerprint {ours} (the client's parameters must match the configuration)",
        (theirs != ours) & (theirs != 0),
        theirs,
    )
    listed = ", ".join(map(quoted, metric.segments[:20]))
    expected = f"a segment among {listed}" if listed else "no segment"
    yield Check("unlisted_segment", expected, segment < 0, reports.field("segment"), quoted)
    time, windows = reports.field("time").to_numpy(), metric.windows
    expected = f"a time from {format_time(windows.start)} on"
    yield Check("time_before_start", expected, time < windows.start, time, format_time)
    expected = f"a time at most {format_span(skew)} after its arrival"
    yield Check(AHEAD, expected, time > arrival + skew, time, format_time)
    if windows.end < LATEST:
        end = windows.first_from(windows.end)
        expected = f"a time before {format_time(end)}"
        yield Check("time_after_end", expected, time >= end, time, format_time)


def check_sizes(layout: Layout, reports: pa.StructArray) -> Iterator[Check]:
    """What has to hold before the payloads can be laid out as arrays."""
    for name, limit in (("cohort", layout.cohorts), ("index", layout.positions)):
        column = reports.field(name).to_numpy()
        yield Check(f"{name}_out_of_range", f"{name} 0 to {limit - 1}", column >= limit, column)
    lengths = pc.binary_length(reports.field("bits")).to_numpy()
    yield Check("wrong_length", f"{layout.bytes} bytes of bits", lengths != layout.bytes, lengths)
    counts = pc.list_value_length(reports.field("indexes")).to_numpy()
    yield Check("wrong_index_count", f"{layout.samples} indexes", counts != layout.samples, counts)


def to_payloads(layout: Layout, reports: pa.StructArray) -> Payloads:
    """For reports that passed `check_sizes`."""
    count, bits = len(reports), reports.field("bits")
    packed = np.zeros(0, np.uint8)
    if count and layout.bytes:
        _, offsets, data = bits.buffers()
        first = int(np.frombuffer(offsets, np.int32)[bits.offset])
        packed = np.frombuffer(data, np.uint8, count * layout.bytes, first)
    return Payloads(
        reports.field("cohort").to_numpy(),
        reports.field("index").to_numpy(),
        packed.reshape(count, layout.bytes),
        reports.field("indexes").flatten().to_numpy().reshape(count, layout.samples),
    )


def check_content(layout: Layout, payloads: Payloads) -> Iterator[Check]:
    if used := layout.bits % 8:
        last = payloads.bits[:, -1]
        expected = f"zeros after the {layout.bits} bits"
        yield Check("stray_padding", expected, last >> used != 0, last, "last byte {:#010b}".format)
    if layout.samples:
        ordered = np.sort(payloads.indexes, axis=1)
        largest, limit = ordered[:, -1], layout.sampled_from
        yield Check("index_out_of_range", f"indexes 0 to {limit - 1}", largest >= limit, largest)
        repeated = (ordered[:, 1:] == ordered[:, :-1]).any(axis=1)
        yield Check("repeated_indexes", "distinct indexes", repeated, payloads.indexes)
