"""Turns unbiased estimates into counts that are never negative and that add up."""

import math

import numpy as np

from hushtally.base.arrays import Floats

KEPT_OF_A_PEAK = 0.97  # of its unbiased estimate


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


def least_counts(raw: Floats, std_error: Floats) -> Floats:
    """How far down a prior, or the fit to the total, may move each unbiased estimate.

    A prior that is learned from many small counts takes a lone peak for noise. So a count stays
    within 2 standard errors, narrowing to half of one as it rises clear of what chance gives.
    """
    by_chance = math.sqrt(2 * math.log(max(len(raw), 1)))  # about the largest of so many errors
    score = raw / np.maximum(std_error, 1e-9)
    least: Floats = raw - std_error * np.clip(by_chance + 1.25 - score, 0.5, 2)
    return least.clip(0)


def least_peaks(raw: Floats, std_error: Floats, best: Floats | None) -> Floats:
    """The same for detected values, which keep nearly all of their estimates.

    A joint fit's `best` knows more of a count than its raw estimate does, if it learned its prior
    from other counts of that size. The more of those there are, the less it is raised.
    """
    least = KEPT_OF_A_PEAK * raw
    if best is None:
        return least
    below, above = np.searchsorted(np.sort(best), [best - 2 * std_error, best + 2 * std_error])
    raised: Floats = best + (least - best) * 2 / np.maximum(above - below, 2)
    return np.minimum(raised, least)


def fit_to_total(best: Floats, least: Floats, total: float, complete: bool) -> Floats:
    """The counts nearest to `best` that add up to the total, or to no more unless `complete`.

    None is below `least`, unless those alone exceed the total. All then lose the same share.
    """
    spare = total - float(least.sum())
    if spare < 0:
        return within(least, total)
    return least + (norm_sub if complete else at_most)(best - least, spare)


def within(counts: Floats, totals: Floats | float) -> Floats:
    """Scales down each row of counts whose sum exceeds its total."""
    sums = counts.sum(axis=-1, keepdims=True)
    scaled: Floats = counts * _ratio(np.reshape(totals, sums.shape), sums).clip(0, 1)
    return scaled


def split_by_segment(counts: Floats, guesses: Floats, sizes: Floats, least: Floats) -> Floats:
    """Shares each count among segments, near their own guesses and within their sizes.

    The pooled counts are the more precise, so only the segments' counts are adjusted. None
    is below `least`, as far as the counts and the sizes allow.
    """
    least = within(within(least, sizes).T, counts).T
    counts, sizes = (counts - least.sum(axis=0)).clip(0), (sizes - least.sum(axis=1)).clip(0)
    guesses, total = (guesses - least).clip(0), sizes.sum()
    if total <= 0:
        return least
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
    return np.asarray(least + table[:, :-1], np.float64)


def split_overlapping(counts: Floats, guesses: Floats, sizes: Floats, least: Floats) -> Floats:
    """The same for the items of sets, where only each count by itself is within its segment's size.

    The guesses must be within the sizes. Too many holders are scaled down, and so are too many
    reports without the item.
    """
    least = within(np.minimum(least, guesses).T, counts).T
    counts, spare = (counts - least.sum(axis=0)).clip(0), guesses - least
    guessed, room = spare.sum(axis=0), sizes[:, None] - guesses
    fewer = least + spare * _ratio(counts, guessed)
    more = guesses + room * _ratio(counts - guessed, room.sum(axis=0)).clip(0, 1)
    return np.where(counts <= guessed, fewer, more)


def _ratio(wanted: Floats, actual: Floats) -> Floats:
    ratio: Floats = np.divide(wanted, actual, out=np.zeros_like(actual), where=actual > 0)
    return ratio
