"""Writes Arrow columns as the bytes that protobuf would write, with no Python work per report."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hushtally.ingest.wire_bytes import (
    FIXED32,
    HIGH_BIT,
    SIZED,
    VARINT,
    binary_array,
    content_of,
    offsets_of,
)
from hushtally.wire import Report, ReportBatch

_NUMBERS_PER_STEP = 1 << 20


def encode_reports(reports: pa.StructArray) -> bytes:
    """The `reports` field of a batch."""
    return bytes(content_of(encode_each(reports)))


def encode_each(reports: pa.StructArray) -> pa.BinaryArray:
    """Each report as it lies in a batch, with its tag and its length."""
    parts = [
        part
        for described, column in zip(Report.DESCRIPTOR.fields, reports.flatten(), strict=True)
        for part in _encode_field(described, column)
    ]
    sizes = sum((np.diff(offsets_of(part)) for part in parts), np.zeros(len(reports), np.int64))
    headers = _varints(sizes, ReportBatch.REPORTS_FIELD_NUMBER << 3 | SIZED, keep_zero=True)
    return pc.binary_join_element_wise(headers, *parts, b"")


def _encode_field(described: Any, column: pa.Array) -> list[pa.BinaryArray]:
    """The pieces of one field in each report. protobuf leaves out a field that is 0 or empty."""
    tag = described.number << 3
    if pa.types.is_integer(column.type):
        if not (numbers := column.to_numpy()).any():
            return []
        if described.type != described.TYPE_FIXED32:
            return [_varints(numbers, tag | VARINT)]
        rows = np.full((len(numbers), 5), tag | FIXED32, np.uint8)
        rows[:, 1:] = numbers.astype("<u4").view(np.uint8).reshape(-1, 4)
        return [_first_bytes(rows, 5 * (numbers != 0))]
    if pa.types.is_list(column.type):
        column = _packed(column)
    values = column.view(pa.binary())
    sizes = np.diff(offsets_of(values))
    return [_varints(sizes, tag | SIZED), values] if sizes.any() else []


def _packed(lists: pa.ListArray) -> pa.BinaryArray:
    """Works in steps, since one invalid report can hold millions of numbers."""
    numbers, firsts = lists.flatten().to_numpy(), lists.offsets.to_numpy()
    firsts, offsets = firsts - firsts[0], np.zeros(len(firsts), np.int32)
    contents = [np.zeros(0, np.uint8)]
    for first in range(0, len(numbers), _NUMBERS_PER_STEP):
        each = _varints(numbers[first : first + _NUMBERS_PER_STEP], keep_zero=True)
        offsets += offsets_of(each)[(firsts - first).clip(0, len(each))]
        contents.append(content_of(each))
    return binary_array(offsets, np.concatenate(contents))


def _varints(numbers: Any, *tag: int, keep_zero: bool = False) -> pa.BinaryArray:
    """Each number as a varint, after the tag if there is one."""
    rest = numbers.astype(np.uint64)
    longest = int(rest.max(initial=1)).bit_length()
    rows = np.empty((len(rest), len(tag) + (longest + 6) // 7), np.uint8)
    rows[:, : len(tag)] = tag
    sizes = ((rest > 0) | keep_zero) * np.uint8(len(tag) + 1)
    for at in range(len(tag), rows.shape[1]):
        goes_on = rest >= HIGH_BIT
        rows[:, at] = rest.astype(np.uint8) | goes_on * np.uint8(HIGH_BIT)
        sizes += goes_on
        rest >>= 7
    return _first_bytes(rows, sizes)


def _first_bytes(rows: Any, sizes: Any) -> pa.BinaryArray:
    offsets = np.append(0, sizes.cumsum(dtype=np.int64)).astype(np.int32)
    if offsets[-1] < rows.size:
        rows = rows[np.arange(rows.shape[1], dtype=np.uint8) < sizes[:, None]]
    return binary_array(offsets, rows.ravel())
