"""Converts between serialized batches and Arrow columns, with no Python work per report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from ptars import HandlerPool

from hushtally.base.arrays import Ints
from hushtally.config.model import Metric
from hushtally.ingest.fast_parse import Places, read_usual
from hushtally.ingest.wire_bytes import sizes_of
from hushtally.privacy.tally import Reports
from hushtally.wire import ReportBatch
from hushtally.wire.batches import SURELY_SMALL, is_batch, is_too_large, parse_batch

_WORTH_THE_FAST_PARSER = 32 << 10  # bytes


@dataclass(frozen=True)
class Columns:
    """The reports of many batches as one Arrow array. They are parsed, but not yet validated."""

    reports: pa.StructArray
    batch: Ints  # for each report, the position of its batch
    received: Ints  # for each batch
    unparsable: list[int]  # positions of batches
    places: Places | None = None  # of the first reports, which the fast parser read

    def serialize(self, rows: Ints, received: int = 0) -> bytes:
        """One batch of these reports. Copying their bytes is quicker than encoding them again."""
        rows, copied = np.sort(rows, kind="stable"), b""
        if self.places:
            is_placed = rows < len(self.places.starts)
            rows, copied = rows[~is_placed], self.places.copy(rows[is_placed])
        return copied + to_batch(self.reports.take(rows), b"", received)

    def serialize_within_limits(self, rows: Ints, received: int = 0) -> list[bytes]:
        """As few batches as can be read again. Together, several may pass the limits for one."""
        batch = self.serialize(rows, received)
        if len(rows) == 1 or len(batch) <= SURELY_SMALL or not is_too_large(batch):
            return [batch]
        del batch
        halves = np.array_split(rows, 2)
        return [each for half in halves for each in self.serialize_within_limits(half, received)]


@cache
def _handler() -> Any:
    return HandlerPool([ReportBatch.DESCRIPTOR.file]).get_for_message(ReportBatch.DESCRIPTOR)


def _to_table(payloads: list[bytes]) -> pa.RecordBatch:
    try:
        return _handler().list_to_record_batch(payloads)
    except BaseException as error:
        # A Rust panic is no Exception, and its class cannot be imported.
        if type(error).__name__ == "PanicException":
            raise ValueError(f"ptars cannot read a batch: {error}") from None
        raise


def to_columns(payloads: Sequence[bytes]) -> Columns:
    """Parses batches, and lists those that are unparsable. The reports come in no fixed order."""
    size = sizes_of(payloads).sum()
    if size < _WORTH_THE_FAST_PARSER or (size > SURELY_SMALL and any(map(is_too_large, payloads))):
        return to_columns_in_order(payloads)
    if (usual := read_usual(payloads, _report_type())) is None:
        return to_columns_in_order(payloads)
    if usual.is_usual.all():
        return Columns(usual.reports, usual.batch, usual.received, [], usual.places)
    others = np.flatnonzero(~usual.is_usual)
    rest = to_columns_in_order([payloads[each] for each in others.tolist()])
    usual.received[others] = rest.received
    return Columns(
        pa.concat_arrays([usual.reports, rest.reports]),
        np.append(usual.batch, others[rest.batch]),
        usual.received,
        others[rest.unparsable].tolist(),
        usual.places,
    )


def to_columns_in_order(payloads: Sequence[bytes]) -> Columns:
    """Slower than `to_columns`, but each report keeps its position."""
    # ptars can panic on malformed bytes, so it reads only what protobuf's parser accepts.
    unparsable = [position for position, payload in enumerate(payloads) if not is_batch(payload)]
    accepted = list(payloads)
    for position in unparsable:
        accepted[position] = b""
    try:
        table = _to_table(accepted)
    except ValueError:  # an unknown field of a kind that ptars cannot step over
        plain = [(parse_batch(each) or ReportBatch()).SerializeToString() for each in accepted]
        table = _to_table(plain)
    batch = np.repeat(np.arange(len(table)), np.diff(table["reports"].offsets.to_numpy()))
    return Columns(table["reports"].flatten(), batch, table["received"].to_numpy(), unparsable)


def to_batch(reports: pa.StructArray, batch_id: bytes = b"", received: int = 0) -> bytes:
    """Serializes reports as one ReportBatch."""
    schema = _schema()
    listed = pa.ListArray.from_arrays([0, len(reports)], reports, schema.field("reports").type)
    table = pa.record_batch([listed, [batch_id], [received]], schema=schema)
    payload: bytes = _handler().record_batch_to_array(table)[0].as_py()
    return payload


def to_arrow(metric: Metric, reports: Reports) -> pa.StructArray:
    """Turns valid reports back into the columns of the wire format, for `to_batch`."""
    count, payloads = len(reports), reports.payloads
    row_numbers = np.arange(count + 1, dtype=np.int32)
    bits = [None, row_numbers * payloads.bits.shape[1], np.ascontiguousarray(payloads.bits)]
    indexes, index_counts = payloads.sent_indexes()
    report_type = _report_type()
    columns = [
        pa.repeat(metric.name, count),
        np.full(count, reports.window, np.int64),
        payloads.cohort.astype(np.uint32),
        payloads.index.astype(np.uint32),
        pa.Array.from_buffers(
            pa.binary(), count, [None if each is None else pa.py_buffer(each) for each in bits]
        ),
        np.full(count, reports.fingerprint, np.uint32),
        pa.array(metric.segments or ("",)).take(reports.segment),
        pa.ListArray.from_arrays(
            np.append(0, index_counts.cumsum()).astype(np.int32),
            indexes.astype(np.uint32),
            report_type.field("indexes").type,
        ),
    ]
    return pa.StructArray.from_arrays(columns, fields=list(report_type))


@cache
def _schema() -> pa.Schema:
    return _handler().list_to_record_batch([]).schema


def _report_type() -> pa.StructType:
    return _schema().field("reports").type.value_type
