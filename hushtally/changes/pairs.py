"""Builds up the evidence that two segments, or two values of a field, differ.

Both sides give a window the same weight, which is its information on their difference. So a
window in which one side is tiny counts for little, and a trend over time cancels out.
"""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.changes.significance import (
    CLEARLY_ABOVE_ZERO,
    Counts,
    common_level,
    least_variance,
)

_TINY = 1e-12
_LINEAR = ("count", "ceiling", "reports", "repeated_error", "newer_values", "older_values", "jump")
_POWERS = [1 if name in _LINEAR else 2 for name in Counts._fields]


def scaled(counts: Counts, weight: Floats) -> Counts:
    return Counts(*(each * weight**power for each, power in zip(counts, _POWERS, strict=True)))


def summed(counts: Counts, rows: slice) -> Counts:
    sums = (each[rows].sum(axis=0) for each in counts[:-2])
    return Counts(*sums, *(each[rows].max(axis=0) for each in counts[-2:]))


class Pair:
    """Two sides' counts, with a row for each window and a column for each edge, or just one."""

    def __init__(self, old: Counts, new: Counts, covariance: Callable[[Floats], Floats]) -> None:
        reports = (old.reports + new.reports).clip(1)
        level = ((old.count + new.count) / reports).clip(0, 1)
        old, new = (_with_local(e, (old.local + new.local) / reports) for e in (old, new))
        sizes = [_size(each, level) for each in (old, new)]
        has_both = (sizes[0] > 0) & (sizes[1] > 0)
        old_size, new_size = (each.clip(0.5) for each in sizes)
        apart = least_variance(old, level) / old_size**2 + least_variance(new, level) / new_size**2
        apart = apart.clip(_TINY)
        shared = (-2 * covariance(level) / (old_size * new_size)).clip(0)
        self.weight: Floats = has_both / (apart + shared)
        old, new = (
            each._replace(
                variance=each.variance + shared / apart * least_variance(each, level),
                repeated_error=each.repeated_error * np.sqrt(1 + shared / apart),
                repeated_variance=each.repeated_variance * (1 + shared / apart),
            )
            for each in (old, new)
        )
        self._sides = scaled(old, self.weight / old_size), scaled(new, self.weight / new_size)

    def over(self, rows: slice) -> tuple[Counts, Counts]:
        """Each side's sum, scaled so that their common level leans on the more precise one."""
        old, new = (summed(each, rows) for each in self._sides)
        level = np.asarray((old.count + new.count) / (old.reports + new.reports).clip(_TINY))
        for _ in range(2):
            old, new = (
                scaled(each, each.reports / least_variance(each, level.clip(0, 1)).clip(_TINY))
                for each in (old, new)
            )
            with np.errstate(invalid="ignore"):
                level = np.nan_to_num(common_level(old, new))
        return old, new


def _with_local(side: Counts, per_report: Floats) -> Counts:
    """Local noise is judged from the counts, so a count that is low by chance understates it."""
    more = (per_report * side.reports - side.local).clip(0)
    return side._replace(variance=side.variance + more, local=np.zeros_like(more))


def _size(side: Counts, level: Floats) -> Floats:
    """The reports, less the part of their noise that is also in the level. 0 if noise explains it.

    Weights from the noisy reports themselves would favour the windows that err in one direction.
    """
    slope = (side.covariance - level * side.total_variance) / least_variance(side, level).clip(
        _TINY
    )
    size = side.reports - slope * (side.count - level * side.reports)
    is_clear = size > CLEARLY_ABOVE_ZERO * np.sqrt(side.total_variance.clip(0)) + 0.5
    return np.where(is_clear & (side.reports > 0.5), size, 0)


def edge_at(quantile: float | None, old: Counts, new: Counts) -> int:
    """The column whose edge is nearest to the quantile of both sides together.

    An edge that one side chose would be one at which that side's noise leans one way. The common
    level's noise is unrelated to that of the difference.
    """
    known = np.flatnonzero((old.reports > 0) & (new.reports > 0))
    if quantile is None or not len(known):
        return 0
    above = (old.count + new.count)[known] / (old.reports + new.reports)[known]
    # Where the nearest shares that never rise cross the quantile.
    crossing = int(np.argmax(np.pad(np.cumsum(above - (1 - quantile)), (1, 0))))
    normal = NormalDist().inv_cdf

    def distance(at: int) -> float:
        return abs(normal(min(max(above[at], 1e-6), 1 - 1e-6)) + normal(quantile))

    return int(known[min(range(len(known))[max(crossing - 1, 0) : crossing + 1], key=distance)])
