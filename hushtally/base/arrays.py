"""Names for the kinds of array that cross module boundaries, and a few helpers for them."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]

_KEPT_BYTES = 24 << 20


@cache
def keep_freed_memory() -> None:
    """Stops glibc from returning each freed array to the kernel, only to ask for it again.

    It keeps blocks up to the size of the largest that has been freed. This one is never touched.
    Without it, counting large batches causes eight times as many page faults.
    """
    np.empty(_KEPT_BYTES, np.uint8)


def narrowed(numbers: Ints) -> Ints:
    """Returns the same numbers in the smallest signed type that holds them."""
    largest = max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
    return numbers.astype(np.min_scalar_type(-largest - 1))


def split_cells(cells: Ints, shapes: Sequence[Sequence[int]]) -> list[Ints]:
    """Views of the parts that lie end to end in each row, each with its own shape after the row."""
    if len(shapes) == 1:
        return [cells]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    pieces = zip(np.split(cells, ends[:-1], axis=1), shapes, strict=True)
    return [piece.reshape(len(cells), *shape) for piece, shape in pieces]


def group_rows(keys: Ints) -> Iterator[tuple[int, Ints | slice]]:
    """Yields each distinct key in ascending order, with the rows that have it."""
    if not len(keys):
        return
    lowest, highest = int(keys.min()), int(keys.max())
    if lowest == highest:
        yield lowest, slice(None)
        return
    # NumPy sorts numbers of up to 16 bits in linear time. A difference that wraps stays right.
    ranks = (keys - keys.dtype.type(lowest)).astype(np.min_scalar_type(highest - lowest))
    order = np.argsort(ranks, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1):
        yield int(keys[rows[0]]), rows
