"""Turns unbiased estimates into counts that are never negative and that add up."""

import numpy as np

from hushtally.base.arrays import Floats


def norm_sub(estimates: Floats, total: float) -> Floats:
    """The nearest non-negative counts with this total: shift them all alike, then clip."""
    if total <= 0 or not len(estimates):
        return np.zeros_like(estimates)
    descending = np.sort(estimates)[::-1]
    shifts = (np.cumsum(descending) - total) / np.arange(1, len(estimates) + 1)
    shifted: Floats = estimates - shifts.max()
    return shifted.clip(0)


def at_most(estimates: Floats, total: float) -> Floats:
    """The nearest non-negative counts that do not exceed the total, for an incomplete list."""
    clipped = estimates.clip(0)
    return clipped if clipped.sum() <= total else norm_sub(estimates, total)


def split_by_segment(counts: Floats, guesses: Floats, sizes: Floats) -> Floats:
    """Shares each count among segments, near their own guesses and within their sizes.

    The pooled counts are the more precise, so only the segments' counts are adjusted.
    """
    total = sizes.sum()
    if total <= 0:
        return np.zeros_like(guesses)
    # One more column takes up the reports of unlisted values.
    columns = np.append(counts, max(total - counts.sum(), 0))
    table = np.column_stack([guesses, (sizes - guesses.sum(axis=1)).clip(0)])
    table = table + 1e-3 * np.outer(sizes, columns) / total
    for _ in range(100):
        table *= _ratio(sizes, table.sum(axis=1))[:, None]
        table *= _ratio(columns, table.sum(axis=0))
    # Proportional fitting only converges. This last step makes both margins hold.
    table *= _ratio(sizes, table.sum(axis=1)).clip(max=1)[:, None]
    spare = (sizes - table.sum(axis=1)).clip(0)
    table += np.outer(spare, (columns - table.sum(axis=0)).clip(0)) / max(spare.sum(), 1e-300)
    return np.asarray(table[:, :-1], np.float64)


def _ratio(wanted: Floats, actual: Floats) -> Floats:
    ratio: Floats = np.divide(wanted, actual, out=np.zeros_like(actual), where=actual > 0)
    return ratio
