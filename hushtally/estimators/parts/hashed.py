"""Reads counts from a table in which each row hashes the values into its columns."""

import math
from collections.abc import Iterator

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.hashing import Keys, buckets_of
from hushtally.estimators.collisions import Collisions

_CELLS_PER_STEP = 1 << 16  # so that the hashing stays in the cache
_MOST_FITTED = 2000
MOST_PASSES = 6
LARGE_COUNT_THRESHOLD = 3.5  # standard errors
_MOST_STEPS = 12
_HARMLESS = 0.001  # collisions that add this share to the variance are not worth a fit


def most_fitted_values(freedom: int) -> int:
    """How many values are fitted at most, in a table with so many independent cells."""
    return min(_MOST_FITTED, freedom // 8)


def reading_seconds(rows: int, columns: int, keys: int) -> float:
    """The most CPU time that `read_table` takes, when every pass and every step is needed."""
    fitted, steps = min(most_fitted_values(rows * (columns - 1)), keys), MOST_PASSES * _MOST_STEPS
    hashes = rows * ((MOST_PASSES + 1) * keys + 3 * steps * fitted)
    return 1e-8 * hashes + 2e-9 * steps * rows * columns + 1e-6 * keys


def sums_at(table: Floats, keys: Keys, first_hash: int = 0) -> Floats:
    """For each key, the plain sum of the cells that it hashes to."""
    rows, step = np.arange(len(table))[:, None], max(_CELLS_PER_STEP // len(table), 1)
    sums = np.zeros(len(keys))
    for first in range(0, len(keys), step):
        columns = buckets_of(keys[first : first + step], rows + first_hash, table.shape[1])
        sums[first : first + step] = table[rows, columns].sum(axis=0)
    return sums


def read_table(
    table: Floats, keys: Keys, variance: float, first_hash: int = 0
) -> tuple[Floats, Collisions]:
    """The count of each key, and what collisions add to `variance`, the noise's own.

    A cell must estimate, up to a constant for its row, how many of that row's reports hash to it.
    The hashes are fixed, so a collision with a large value repeats in every window. Large values
    are therefore fitted jointly and taken out. What the rest leaves is measured, not assumed.
    The table is overwritten.
    """
    rows, columns = table.shape
    table -= table.mean(axis=1, keepdims=True)
    gain: float = columns / (columns - 1)

    def steps(some: Keys) -> Iterator[tuple[slice, slice, Ints]]:
        across = min(max(len(some), 1), _CELLS_PER_STEP)
        down = _CELLS_PER_STEP // across
        for top in range(0, rows, down):
            numbers = np.arange(top, min(top + down, rows))[:, None]
            for left in range(0, len(some), across):
                part = slice(left, left + across)
                found = buckets_of(some[part], numbers + first_hash, columns)
                yield slice(top, top + down), part, found + (numbers - top) * columns

    def read(some: Keys) -> Floats:
        counts = np.zeros(len(some))
        for block, part, cells in steps(some):
            counts[part] += table[block].take(cells).sum(axis=0)
        return counts * gain

    def take_out(some: Keys, counts: Floats) -> None:
        for block, part, cells in steps(some):
            amounts = np.broadcast_to(counts[part] / rows, cells.shape)
            np.subtract.at(table[block].reshape(-1), cells.ravel(), amounts.ravel())
        table[:] += counts.sum() / table.size

    def spread() -> float:
        return float(np.vdot(table, table) / columns * gain**2)

    def fit(some: Keys, left: Floats) -> Floats:
        """Takes out the least-squares counts, by conjugate gradients: plain steps can diverge."""
        taken, direction = np.zeros(len(some)), left
        for _ in range(_MOST_STEPS):
            if left @ left <= 0.01 * variance + 1e-9:
                break
            take_out(some, direction)
            effect = left - read(some)
            length = left @ left / (direction @ effect)
            take_out(some, (length - 1) * direction)
            taken += length * direction
            before, left = left, left - length * effect
            direction = left + left @ left / (before @ before) * direction
        return taken

    freedom = rows * (columns - 1)
    fitted, counts = np.zeros(len(keys)), read(keys)
    # Subtracting the largest counts lowers the noise, which reveals the next largest.
    for _ in range(MOST_PASSES):
        known = np.flatnonzero(fitted)
        waiting = np.where(fitted == 0, counts, 0)
        # A value that merely shares a few cells with the largest must not come in with it.
        least = max(LARGE_COUNT_THRESHOLD * math.sqrt(spread()), waiting.max(initial=0) / 4)
        new = np.flatnonzero(waiting > least)
        room = most_fitted_values(freedom) - len(known)
        new = new[np.argsort(-waiting[new], kind="stable")[:room]]
        if waiting[new] @ waiting[new] / freedom <= _HARMLESS * variance:
            break
        large = np.union1d(known, new)
        fitted[large] += fit(keys[large], (counts - fitted)[large])
        counts = fitted + read(keys)
    used = max(1 - np.count_nonzero(fitted) / freedom, 0.5)
    measured = spread() / used * (1 - math.sqrt(2 / freedom))
    added = max(measured, variance) / used - variance
    return counts, Collisions.measured(added, rows, 1 / columns)
