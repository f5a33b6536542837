"""Converts between serialized batches and Arrow columns, a field of all reports at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from hushtally.base.arrays import Bools, Ints
from hushtally.config.model import Metric
from hushtally.ingest.encoding import encode_reports
from hushtally.ingest.places import Places, find_places, rewrite
from hushtally.ingest.wire_bytes import (
    HIGH_BIT,
    LONGEST_VARINT,
    Cursor,
    WireBytes,
    content_of,
    offsets_of,
)
from hushtally.privacy.tally import Reports
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import is_batch

REPORT_TYPE = pa.struct(
    {
        "metric": pa.string(),
        "time": pa.int64(),
        "cohort": pa.uint32(),
        "index": pa.uint32(),
        "bits": pa.binary(),
        "fingerprint": pa.uint32(),
        "segment": pa.string(),
        "indexes": pa.list_(pa.uint32()),
    }
)
_INDEX_BYTES_PER_STEP = 4 << 20  # since each takes some 30 bytes while it is read


@dataclass(frozen=True)
class Columns:
    """The reports of many batches as one Arrow array, in order. They are not yet validated."""

    reports: pa.StructArray
    batch: Ints  # for each report, the position of its batch
    received: Ints  # for each batch
    unparsable: list[int]  # positions of batches


def to_columns(payloads: Sequence[bytes]) -> Columns:
    """Reads what protobuf's parser would read, and lists the batches that it would refuse."""
    source = WireBytes.of(payloads)
    places, is_usual = find_places(source)
    fields, is_read = _step_over_fields(places)
    is_usual[source.holding(places.starts[~is_read])] = False
    try:
        return _to_columns(places, fields, is_usual)
    except ValueError:  # some batch has bad text or a bad index, and protobuf can tell which
        is_usual &= np.fromiter(map(is_batch, source), np.bool_)
    return _to_columns(places, fields, is_usual)


def to_batch(reports: pa.StructArray, batch_id: bytes = b"", received: int = 0) -> bytes:
    """Serializes reports as one ReportBatch."""
    return encode_reports(reports) + ReportBatch(id=batch_id, received=received).SerializeToString()


def to_arrow(metric: Metric, reports: Reports) -> pa.StructArray:
    """Turns valid reports back into the columns of the wire format, for `to_batch`."""
    count, payloads = len(reports), reports.payloads
    row_numbers = np.arange(count + 1, dtype=np.int32)
    bits = [None, row_numbers * payloads.bits.shape[1], np.ascontiguousarray(payloads.bits)]
    indexes, index_counts = payloads.sent_indexes()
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
            REPORT_TYPE.field("indexes").type,
        ),
    ]
    return pa.StructArray.from_arrays(columns, fields=list(REPORT_TYPE))


def _to_columns(places: Places, fields: Sequence[Any], is_usual: Bools) -> Columns:
    unparsable: list[int] = []
    if not is_usual.all():
        places, unparsable = rewrite(places, is_usual)
        fields, is_read = _step_over_fields(places)
        if not is_read.all():
            raise AssertionError("protobuf wrote a report in an unusual encoding")
    pairs = zip(REPORT_TYPE, fields, strict=True)
    arrays = [_to_array(places.source, field, *parts) for field, parts in pairs]
    reports = pa.StructArray.from_arrays(arrays, fields=list(REPORT_TYPE))
    batch = np.repeat(np.arange(len(places.counts)), places.counts)
    return Columns(reports, batch, places.received, unparsable)


def _step_over_fields(places: Places) -> tuple[list[Any], Bools]:
    """Each field's numbers, or the starts and sizes of its values, and which reports end there."""
    cursor = Cursor(places.source, places.contents, places.ends)
    fields: list[Any] = []
    for field in REPORT_TYPE:
        described = Report.DESCRIPTOR.fields_by_name[field.name]
        if described.type == described.TYPE_FIXED32:
            fields.append([cursor.fixed32(described.number)])
        elif pa.types.is_integer(field.type):
            fields.append([cursor.varint(described.number)])
        else:
            fields.append(cursor.sized(described.number))
    return fields, cursor.finished


def _to_array(source: WireBytes, field: pa.Field, *parts: Any) -> pa.Array:
    """Raises ValueError for text that is not UTF-8, and for indexes that are no varints."""
    if pa.types.is_integer(field.type):
        return pa.array(parts[0].astype(str(field.type)))  # cut as protobuf cuts
    values = source.slices(*parts)
    if pa.types.is_list(field.type):
        return _unpack_indexes(values, field.type)
    is_ascii = field.type == pa.string() and content_of(values).max(initial=0) < HIGH_BIT
    return values.view(field.type) if is_ascii else values.cast(field.type)


def _unpack_indexes(packed: pa.BinaryArray, list_type: pa.ListType) -> pa.ListArray:
    data = content_of(packed)
    offsets = offsets_of(packed)
    if data.max(initial=0) < HIGH_BIT:
        return pa.ListArray.from_arrays(offsets, data.astype(np.uint32), list_type)
    cuts = offsets.searchsorted(np.arange(_INDEX_BYTES_PER_STEP, len(data), _INDEX_BYTES_PER_STEP))
    steps = [offsets[first : last + 1] for first, last in pairwise([0, *cuts, len(packed)])]
    lists = [_longer_indexes(data[at[0] : at[-1]], at - at[0], list_type) for at in steps]
    return pa.concat_arrays(lists) if len(lists) > 1 else lists[0]


def _longer_indexes(data: Any, offsets: Ints, list_type: pa.ListType) -> pa.ListArray:
    last_bytes = np.flatnonzero(data < HIGH_BIT)
    sizes = np.diff(last_bytes, prepend=-1)
    longest = sizes.max(initial=0)
    if (data[offsets[offsets > 0] - 1] >= HIGH_BIT).any() or longest > LONGEST_VARINT:
        raise ValueError("an index is cut off, or is too long")
    indexes = data[last_bytes].astype(np.uint32)
    for back in range(1, longest):
        longer = np.flatnonzero(sizes > back)
        indexes[longer] = indexes[longer] << 7 | data[last_bytes[longer] - back] & 0x7F
    firsts = np.searchsorted(last_bytes, offsets).astype(np.int32)
    return pa.ListArray.from_arrays(firsts, indexes, list_type)
