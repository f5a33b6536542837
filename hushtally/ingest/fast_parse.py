"""Reads many reports at once, where they have their fields at the same offsets.

Reports of one metric differ only in their values. So protobuf's parser judges one, and those
with the same tags and lengths are valid too, and are read as columns of a table of bytes.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from hushtally.base.arrays import Bools, Bytes, Ints
from hushtally.wire import Report

# Past these, the general reader is quicker.
REPORTS_PER_SHAPE = 1000
COMPARISONS_PER_REPORT = 4
MAX_SHAPES = 32
_LONGEST_REPORT = 16 << 10
_MOST_BYTES_COMPARED = 256

_VARINT, _SIZED, _FIXED32 = 0, 2, 5
_HIGH_BIT, _ALL_BITS = 0x80, 0xFF
_LONG_VARINT = re.compile(rb"[\x80-\xff]{4}")  # which may overflow an index


def _wire_type(field: Any) -> int:
    if field.is_repeated or field.type in (field.TYPE_STRING, field.TYPE_BYTES):
        return _SIZED
    return _FIXED32 if field.type == field.TYPE_FIXED32 else _VARINT


_FIELD_BY_TAG = {each.number << 3 | _wire_type(each): each for each in Report.DESCRIPTOR.fields}


@dataclass(frozen=True)
class _Shape:
    places: dict[str, slice]  # of each field's value
    shared_bits: Bytes  # a report has this shape if it agrees with the example in these


def read_by_shape(
    reports: pa.BinaryArray, report_type: pa.StructType
) -> tuple[pa.StructArray, Ints] | None:
    """Returns the parsed reports, and each row's position in the input.

    Returns None if the reports are invalid, unusual or too varied. The caller then uses the general
    parser.
    """
    offsets = np.frombuffer(reports.buffers()[1], np.int32, len(reports) + 1, 4 * reports.offset)
    lengths = np.diff(offsets)
    if not len(reports) or lengths.min() == 0 or lengths.max() > _LONGEST_REPORT:
        return None
    parts: list[pa.StructArray] = []
    positions, compared = [], 0
    for length in np.flatnonzero(np.bincount(lengths)).tolist():
        rows = np.flatnonzero(lengths == length)
        table = _gather(reports.buffers()[2], offsets.take(rows), length)
        while len(rows):
            compared += len(rows)
            if compared > COMPARISONS_PER_REPORT * len(reports) or len(parts) == MAX_SHAPES:
                return None
            shape = _shape_of(table[0].tobytes())
            if shape is None or (len(parts) + 1) * REPORTS_PER_SHAPE > len(reports):
                return None
            fits, varies = _compare_with_the_first(table, shape)
            if fits.all():
                parts.append(_fields(table, shape, varies, report_type))
                positions.append(rows)
                break
            parts.append(_fields(table.compress(fits, axis=0), shape, varies, report_type))
            positions.append(rows[fits])
            table, rows = table.compress(~fits, axis=0), rows[~fits]
    return pa.concat_arrays(parts), np.concatenate(positions)


def _gather(data: pa.Buffer, starts: Ints, length: int) -> Bytes:
    """Copies a row from each start. NumPy copies a row far faster as one item than as bytes."""
    at_each_byte = np.ndarray((data.size - length + 1,), f"V{length}", data, strides=(1,))
    return at_each_byte[starts].view(np.uint8).reshape(-1, length)


def _shape_of(example: bytes) -> _Shape | None:
    try:
        Report.FromString(example)
    except DecodeError:
        return None
    places, shared_bits, at = {}, np.full(len(example), _ALL_BITS, np.uint8), 0
    while at < len(example):
        field = _FIELD_BY_TAG.get(example[at])
        if field is None or field.name in places:
            return None
        place = places[field.name] = _value_after(example, at)
        if field.type in (field.TYPE_BYTES, field.TYPE_FIXED32):
            shared_bits[place] = 0
        elif _wire_type(field) == _VARINT:
            shared_bits[place][:9] = _HIGH_BIT  # a tenth byte may overflow
        elif example[place].isascii():  # so any such bytes are valid text, or one index each
            shared_bits[place] = _HIGH_BIT
        elif field.is_repeated:
            if _LONG_VARINT.search(example[place]):
                return None
            shared_bits[place] = _HIGH_BIT  # so each index starts where the example's does
        at = place.stop
    is_short = np.count_nonzero(shared_bits) <= _MOST_BYTES_COMPARED
    return _Shape(places, shared_bits) if is_short else None


def _value_after(report: bytes, tag_at: int) -> slice:
    wire_type, start = report[tag_at] & 7, tag_at + 1
    if wire_type == _FIXED32:
        return slice(start, start + 4)
    end = next(at for at in range(start, len(report)) if report[at] < _HIGH_BIT) + 1
    if wire_type == _VARINT:
        return slice(start, end)
    (size,) = _varints(np.frombuffer(report[start:end], np.uint8)[None], 8)
    return slice(end, end + int(size))


def _compare_with_the_first(table: Bytes, shape: _Shape) -> tuple[Bools, Bytes]:
    """Returns which rows have the first row's shape, and which offsets may vary between rows."""
    length = table.shape[1]
    step = 8 if length >= 8 else 1
    misfit, varies = np.zeros(len(table), f"u{step}"), np.ones(length, np.uint8)
    for at in {
        min(each - each % step, length - step) for each in np.flatnonzero(shape.shared_bits)
    }:
        words = table[:, at : at + step].view(misfit.dtype)[:, 0]
        changed = words ^ words[0]
        varies[at : at + step].view(misfit.dtype)[0] = np.bitwise_or.reduce(changed)
        changed &= shape.shared_bits[at : at + step].view(misfit.dtype)[0]
        misfit |= changed
    return misfit == 0, varies


def _varints(encoded: Bytes, size: int) -> Any:
    """Decodes one varint from each row, truncated to `size` bytes as protobuf does."""
    numbers = np.zeros(len(encoded), f"u{size}")
    for shift, column in zip(range(0, 8 * size, 7), encoded.T, strict=False):
        numbers |= (column & 0x7F).astype(numbers.dtype) << shift
    return numbers


def _packed_varints(encoded: Bytes) -> Any:
    """Decodes several varints from each row. They must end at the same offsets in every row."""
    ends = np.flatnonzero(encoded[0] < _HIGH_BIT)
    if len(ends) == encoded.shape[1]:
        return encoded.astype(np.uint32)
    lengths = np.diff(ends, prepend=-1)
    numbers = encoded.take(ends, axis=1).astype(np.uint32)
    for back in range(1, lengths.max()):
        longer = np.flatnonzero(lengths > back)
        numbers[:, longer] = numbers[:, longer] << 7 | encoded[:, ends[longer] - back] & 0x7F
    return numbers


def _fields(
    table: Bytes, shape: _Shape, varies: Bytes, report_type: pa.StructType
) -> pa.StructArray:
    def column(field: pa.Field) -> pa.Array:
        place = shape.places.get(field.name, slice(0))
        if varies[place].any() or not pa.types.is_integer(field.type):
            return _column(table[:, place], field)
        return pa.repeat(_column(table[:1, place], field)[0], len(table))

    return pa.StructArray.from_arrays(list(map(column, report_type)), fields=list(report_type))


def _column(values: Bytes, field: pa.Field) -> pa.Array:
    (count, width), described = values.shape, Report.DESCRIPTOR.fields_by_name[field.name]
    if _wire_type(described) == _VARINT or (_wire_type(described) == _FIXED32 and not width):
        return pa.array(_varints(values, field.type.byte_width)).view(field.type)
    packed = values.view(f"V{width}").copy().view(np.uint8).ravel() if width else values.ravel()
    if _wire_type(described) == _FIXED32:
        return pa.array(packed.view("<u4"))
    rows = np.arange(count + 1, dtype=np.int32)
    if described.is_repeated:
        numbers = _packed_varints(packed.reshape(count, width))
        return pa.ListArray.from_arrays(rows * numbers.shape[1], numbers.ravel(), field.type)
    offsets = rows * width
    return pa.Array.from_buffers(field.type, count, [None, *map(pa.py_buffer, (offsets, packed))])
