"""Names for the kinds of array that cross module boundaries, and two helpers for integers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]


def narrowed(numbers: Ints) -> Ints:
    """Returns the same numbers in the smallest signed type that holds them."""
    largest = max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
    return numbers.astype(np.min_scalar_type(-largest - 1))


def group_rows(keys: Ints) -> Iterator[tuple[int, Ints | slice]]:
    """Yields each distinct key in ascending order, with the rows that have it."""
    if not len(keys):
        return
    if keys.min() == keys.max():
        yield int(keys[0]), slice(None)
        return
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(keys[rows[0]]), rows
