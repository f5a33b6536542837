"""Reads protobuf's encoding at many offsets of one buffer at once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hushtally.base.arrays import Bools, Bytes, Ints

VARINT, SIZED, FIXED32 = 0, 2, 5  # wire types
HIGH_BIT = 0x80  # set in every byte of a varint but its last
_WORD_BYTES = 8
PADDING = bytes(2 * _WORD_BYTES)  # lets a word be read just beyond the last message
_HIGH_BITS = 0x80808080808080  # of the seven bytes that are decoded at once
LONGEST_VARINT = 10  # bytes
_LONGEST_SIZE = 4  # bytes of a length, which is enough for any batch
_MOST_BYTES = (1 << 31) - 1  # that Arrow's offsets reach
_WORTH_A_STEP = 128  # if more than one in so many messages needs it


class WireBytes(Sequence[bytes]):
    """Serialized messages that lie in one buffer, in order. The buffer must end with PADDING."""

    def __init__(self, joined: bytes, starts: Ints, ends: Ints) -> None:
        if len(joined) > _MOST_BYTES:
            raise OverflowError("over 2 GiB of batches cannot be read at once")
        self._joined, self.starts, self.ends = joined, starts, ends

    @staticmethod
    def of(messages: Sequence[bytes]) -> "WireBytes":
        if isinstance(messages, WireBytes):
            return messages
        sizes = sizes_of(messages)
        ends = sizes.cumsum()
        return WireBytes(b"".join([*messages, PADDING]), ends - sizes, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, position: Any) -> Any:
        starts, ends = self.starts[position], self.ends[position]
        if isinstance(position, slice):
            return list(WireBytes(self._joined, starts, ends))
        return self._joined[starts:ends]

    def __iter__(self) -> Iterator[bytes]:
        return map(self._joined.__getitem__, map(slice, self.starts.tolist(), self.ends.tolist()))

    @property
    def data(self) -> Bytes:
        return np.frombuffer(self._joined, np.uint8)

    def cut_at(self, ends: Ints) -> "WireBytes":
        return WireBytes(self._joined, self.starts, ends)

    def holding(self, offsets: Ints) -> Ints:
        """The position of the last message that starts at or before each offset."""
        return self.starts.searchsorted(offsets, side="right") - 1

    def rows(self, starts: Ints, width: int) -> Any:
        """Copies `width` bytes from each start. NumPy copies them far faster as one item."""
        shape = (len(self._joined) - width + 1,)
        return np.ndarray(shape, f"V{width}", self._joined, strides=(1,))[starts]

    def slices(self, starts: Ints, sizes: Ints) -> pa.BinaryArray:
        """Copies these parts, which must be in ascending order and must not overlap."""
        count = len(starts)
        sizes = sizes if sizes.strides[0] else sizes[:1]  # one number that stands for all
        if (width := int(sizes.max(initial=0))) == sizes.min(initial=width):
            offsets = np.arange(count + 1, dtype=np.int32) * width
            return binary_array(offsets, self.rows(starts, width) if width else b"")
        bounds = np.empty(2 * count, np.int32)
        bounds[::2], bounds[1::2] = starts, starts + sizes
        return binary_array(bounds, self._joined).take(np.arange(0, 2 * count, 2, dtype=np.int32))


def sizes_of(messages: Sequence[bytes]) -> Ints:
    if isinstance(messages, WireBytes):
        return messages.ends - messages.starts
    return np.fromiter(map(len, messages), np.int64, len(messages))


def binary_array(offsets: Ints, content: Any) -> pa.BinaryArray:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def content_of(values: pa.BinaryArray) -> Any:
    """The bytes of all values, end to end. The array must not be a slice of another."""
    return np.frombuffer(values.buffers()[2] or b"", np.uint8, offsets_of(values)[-1])


def offsets_of(values: pa.BinaryArray) -> Ints:
    """Where each value starts in the array's bytes, and where the last one ends."""
    return np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, 4 * values.offset)


class Cursor:
    """A position in each of many messages. Each method steps over a field where it comes next.

    Where the field does not come next, its value is 0 and the position stays. A field that is too
    long to read here counts as not coming next, so its message is never `finished`.
    """

    def __init__(self, source: WireBytes, starts: Ints, ends: Ints) -> None:
        self._source, self._ends = source, ends
        self._move_to(starts)

    @property
    def finished(self) -> Bools:
        """Which messages have been read exactly to their end."""
        finished: Bools = self._at == self._ends
        return finished

    def is_at(self, number: int, wire_type: int) -> Bools:
        """Says in which messages this field's tag comes next."""
        is_next: Bools = self._tags == number << 3 | wire_type
        return is_next

    def varint(self, number: int) -> Any:
        values, steps = self._varint_after_tag(self.is_at(number, VARINT), LONGEST_VARINT)
        self._advance(steps)
        return np.broadcast_to(values, self._at.shape)

    def fixed32(self, number: int) -> Any:
        present = self.is_at(number, FIXED32)
        values = self._after_tags("<u4") * present
        self._advance(present * 5)
        return values

    def sized(self, number: int) -> tuple[Ints, Ints]:
        """Returns the values' starts and sizes. They are sound only in a `finished` message."""
        sizes, steps = self._varint_after_tag(self.is_at(number, SIZED), _LONGEST_SIZE)
        starts = self._at
        if np.any(steps):
            self._move_to((starts := starts + steps) + sizes)
        return starts, np.broadcast_to(sizes, starts.shape)

    def skip_repeated(self, number: int, most: int) -> None:
        """Leaves the last few messages unfinished, since each step takes time for all of them."""
        for _ in range(most):
            if np.count_nonzero(self.is_at(number, SIZED)) <= len(self._at) // _WORTH_A_STEP:
                return
            self.sized(number)

    def _advance(self, steps: Any) -> None:
        if np.any(steps):
            self._move_to(self._at + steps)

    def _move_to(self, offsets: Ints) -> None:
        self._at = offsets
        self._tags = self._source.data.take(offsets, mode="clip") * (offsets < self._ends)

    def _after_tags(self, dtype: str, skipped: int = 0) -> Any:
        last = len(self._source.data) - _WORD_BYTES
        return self._source.rows(np.minimum(self._at + (1 + skipped), last), int(dtype[-1])).view(
            dtype
        )

    def _varint_after_tag(self, present: Bools, longest: int) -> tuple[Any, Any]:
        """The varints where the field is present, and the bytes that tag and varint take.

        Either may be a single number, if all messages agree.
        """
        if not (count := np.count_nonzero(present)):
            return 0, 0
        everywhere = count == len(present)
        first_bytes = self._source.data[1:].take(self._at, mode="clip") * present
        if (largest := int(first_bytes.max())) < HIGH_BIT:
            if everywhere:
                return largest if first_bytes.min() == largest else first_bytes, 2
            return first_bytes, present * np.uint8(2)
        encoded, at_once = self._after_tags("<i8"), min(longest, _WORD_BYTES - 1)
        if everywhere:
            (value,), (size,) = _decode(encoded[:1], at_once)
            changed = np.bitwise_or.reduce(encoded ^ encoded[0])
            if size and not changed & (1 << 8 * int(size)) - 1:
                return int(value), int(size) + 1
        values, sizes = _decode(encoded * present, at_once)
        if longest > at_once and not sizes.all():  # such as a negative time
            low, _ = _decode(encoded & ~(HIGH_BIT << 8 * (at_once - 1)), at_once)
            high, more = _decode(self._after_tags("<i8", at_once), longest - at_once)
            values = np.where(sizes, values, low | high << 7 * at_once)
            sizes = np.where(sizes, sizes, (more + at_once) * (more > 0))
        return values, (sizes + 1) * (present & (sizes > 0))


def _decode(encoded: Any, longest: int) -> tuple[Any, Any]:
    """The varint at the low end of each word, and its size. Both are 0 if it is too long."""
    last_bytes = ~encoded & (_HIGH_BITS >> 8 * (_WORD_BYTES - 1 - longest))
    own_bits = (last_bytes ^ (last_bytes - 1)) * (last_bytes != 0)
    sizes = np.bitwise_count(own_bits) >> 3
    own_bits &= encoded
    values = own_bits & 0x7F
    for byte in range(1, int(sizes.max())):
        values |= (own_bits >> byte) & (0x7F << 7 * byte)
    return values, sizes
