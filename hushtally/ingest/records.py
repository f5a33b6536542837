"""TFRecord's framing: a length and its checksum, then the payload and its checksum."""

import io
import math
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

import google_crc32c
import numpy as np

from hushtally.base.arrays import Ints, keep_freed_memory
from hushtally.base.limits import MAX_BATCH_BYTES
from hushtally.ingest.wire_bytes import PADDING, WireBytes

_LENGTH = struct.Struct("<Q")
HEADER_BYTES = 12
_CHECKSUM_BYTES = 4
RECORD_OVERHEAD = HEADER_BYTES + _CHECKSUM_BYTES
TOO_LARGE = f"a batch in it is over the limit of {MAX_BATCH_BYTES >> 20} MiB"
_SKIMMED_BYTES = 32 << 10
_MASK = 0xA282EAD8
_HAS_CRC_ZERO = 0x9BE09BAB  # as four bytes, the lowest first


class Block(NamedTuple):
    """Records that follow each other, at least one."""

    payloads: Sequence[bytes]
    ends: Ints  # each record's, as an offset in the file


def to_record(payload: bytes) -> bytes:
    length = _LENGTH.pack(len(payload))
    return b"".join((length, _checksum(length), payload, _checksum(payload)))


def read_records(file: IO[bytes], offset: int, stop: int | None, size: int) -> Iterator[Block]:
    """Reads on from `offset`, where the file stands, about `size` bytes at a time.

    Raises ValueError at a damaged record, after all that come before it.
    """
    keep_freed_memory()
    unused = b""
    while offset != stop:
        left = math.inf if stop is None else stop - offset - len(unused)
        data = b"".join((unused, file.read(int(left) if left < 1.5 * size else size), PADDING))
        length = len(data) - len(PADDING)
        stated = _stated_ends(data, length)
        ends = np.array(stated[: bisect_right(stated, length)], np.int64)
        starts = np.append(0, ends)[:-1] + HEADER_BYTES
        if len(ends) and _are_sound(data, starts, ends):
            yield Block(WireBytes(data, starts, ends - _CHECKSUM_BYTES), ends + offset)
            offset, unused = offset + int(ends[-1]), data[ends[-1] : length]
        elif length:  # one of them is damaged, or the first is larger than all that was read
            for block in _read_singly(_reader(data[:length], file), offset, offset + length):
                yield block
                offset, unused = int(block.ends[-1]), b""
        if stop is not None and (offset > stop or not length):
            raise ValueError("it changed while it was being read")
        if not length:
            return


def record_starts(file: IO[bytes], apart: int) -> Iterator[tuple[int, int]]:
    """The offsets and numbers of records at least so far apart, from the headers alone.

    After a damaged header it ends or is wrong, but `read_records` then reports the damage.
    """
    offset = number = last = 0
    while len(data := file.read(_SKIMMED_BYTES)) >= HEADER_BYTES:
        if length_in(data[:HEADER_BYTES]) is None:
            return
        if offset - last >= apart:
            yield (last := offset), number
        ends = _stated_ends(data, len(data))
        if ends[-1] > len(data) + RECORD_OVERHEAD + MAX_BATCH_BYTES:
            return
        offset, number = file.seek(offset + ends[-1]), number + len(ends)


def length_in(header: bytes) -> int | None:
    """The length that a record's header gives, or None if this is not a header."""
    return int.from_bytes(header[:8], "little") if header[8:] == _checksum(header[:8]) else None


def _stated_ends(data: bytes, length: int) -> list[int]:
    """The end of each record whose header lies within `length`, if that header can be believed."""
    ends, at, limit, length_at = [], 0, length - HEADER_BYTES, _LENGTH.unpack_from
    while at <= limit:
        ends.append(at := at + RECORD_OVERHEAD + length_at(data, at)[0])
    return ends


def _are_sound(data: bytes, starts: Ints, ends: Ints) -> bool:
    """Verifies every checksum of these records in one call.

    With a call for each record, counting device batches takes a third more instructions.

    Each stored checksum is replaced by the four bytes that bring a CRC back to its initial state,
    if what precedes them has that checksum. The CRC of all the records is then 0.
    """
    changed = np.frombuffer(data, np.uint8, ends[-1]).copy()
    words = np.ndarray((len(changed) - _CHECKSUM_BYTES + 1,), "<u4", changed, strides=(1,))
    places = np.append(starts, ends) - _CHECKSUM_BYTES
    rotated = words[places] - np.uint32(_MASK)
    words[places] = (rotated << 15 | rotated >> 17) ^ np.uint32(_HAS_CRC_ZERO)
    return not google_crc32c.value(changed)


def _reader(unused: bytes, file: IO[bytes]) -> Callable[[int], bytes]:
    """Reads from these bytes first, and then from the file."""
    first = io.BytesIO(unused)
    return lambda size: (part := first.read(size)) + file.read(size - len(part))


def _read_singly(read: Callable[[int], bytes], offset: int, stop: int) -> Iterator[Block]:
    """Checks each record that starts before `stop`. Yields one block, up to any damaged record."""
    payloads, ends = [], []
    try:
        while offset < stop:
            payloads.append(_read_record(read, offset))
            ends.append(offset := offset + len(payloads[-1]) + RECORD_OVERHEAD)
    finally:
        if payloads:
            yield Block(payloads, np.array(ends))


def _read_record(read: Callable[[int], bytes], offset: int) -> bytes:
    if len(header := read(HEADER_BYTES)) < HEADER_BYTES:
        raise ValueError(f"it ends inside the record at byte {offset:,}")
    if (length := length_in(header)) is None:
        raise ValueError(f"no TFRecord starts at byte {offset:,}")
    if length > MAX_BATCH_BYTES:
        raise ValueError(TOO_LARGE)
    payload, footer = read(length), read(_CHECKSUM_BYTES)
    if len(footer) < _CHECKSUM_BYTES:
        raise ValueError(f"it ends inside the record at byte {offset:,}")
    if footer != _checksum(payload):
        raise ValueError(f"the record at byte {offset:,} fails its checksum")
    return payload


def _checksum(data: bytes) -> bytes:
    """TFRecord's masked CRC-32C."""
    crc: int = google_crc32c.value(data)
    return ((((crc >> 15) | (crc << 17)) + _MASK) & 0xFFFFFFFF).to_bytes(4, "little")
