"""Intervals for the difference between two shares or means, each a ratio of noisy counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hushtally.base.arrays import Bools, Floats
from hushtally.estimators import tails
from hushtally.estimators.levels import Levels


@dataclass(frozen=True, kw_only=True)
class Ratios:
    """For each value, a ratio and how far its 95% interval reaches below and above it.

    Nothing is cut off at 0 or `most`, since errors that were cut off would not add up correctly.
    """

    values: Sequence[str]
    ratio: Floats
    below: Floats
    above: Floats
    error: Floats  # the standard error
    total: Floats  # what the count was divided by
    is_unknown: Bools  # noise alone explains the total
    most: float = 1  # the true ratio is from 0 to this

    def of(self, values: Sequence[str]) -> Self:
        """A copy with only these values, in this order."""
        position = {value: at for at, value in enumerate(self.values)}
        kept = [position[value] for value in values]
        arrays: dict[str, Any] = {
            name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, values=values, **{name: each[kept] for name, each in arrays.items()})


def fieller_ratios(levels: Levels) -> Ratios:
    """The ratios r for which noise explains count - r * total, if they form a bounded range."""
    variance, total, total_variance = levels.variance, levels.total, levels.total_variance
    reach = levels.reach
    # Where the total's noise is large it sets the tails, and it may be a single Laplace draw.
    is_unknown = total <= np.maximum(np.maximum(reach, tails.LAPLACE_95) * total_variance**0.5, 0.5)
    divisor = np.maximum(total + np.zeros_like(variance), 0.5)
    ratio = levels.count / divisor
    ratio = np.where(is_unknown, ratio.clip(0, 1), ratio)
    largest = np.sqrt(variance * total_variance)
    covariance = np.clip(levels.covariance, -largest, largest)
    at_ratio = (variance - 2 * ratio * covariance + ratio**2 * total_variance).clip(0)
    # The reports are a sample, so two alike populations also differ by chance.
    share = ratio.clip(0, 1)
    at_ratio += levels.sampled * divisor * share * (1 - share)
    # The ends lie at ratio + x, where a x^2 - 2 b x - c is 0.
    a = np.where(is_unknown, 1, divisor**2 - reach**2 * total_variance)
    b, c = reach**2 * (ratio * total_variance - covariance), reach**2 * at_ratio
    root = np.sqrt(b**2 + a * c)
    return Ratios(
        values=levels.values,
        ratio=ratio * levels.most,
        below=(root - b) / a * levels.most,
        above=(root + b) / a * levels.most,
        error=np.sqrt(at_ratio) / divisor * levels.most,
        total=divisor,
        is_unknown=np.asarray(is_unknown),
        most=levels.most,
    )


def differences(a: Ratios, b: Ratios, covariance: Floats | float = 0) -> Floats:
    """Three rows: `b` less `a`, and the low and high end of its 95% interval.

    The two sides' margins add up as standard errors do (Zou and Donner's method), so a lopsided
    interval stays lopsided. An unknown side may be anything in its range.
    """
    correlation = np.clip(covariance / np.maximum(a.error * b.error, 1e-300), -1, 1)

    def together(one: Floats, other: Floats) -> Floats:
        variance: Floats = one**2 + other**2 - 2 * correlation * one * other
        return np.asarray(np.sqrt(variance.clip(0)), np.float64)

    difference, is_unknown = b.ratio - a.ratio, a.is_unknown | b.is_unknown
    (least_a, most_a), (least_b, most_b) = _ends(a), _ends(b)
    difference = difference.clip(-a.most, b.most)  # or the interval could shrink to a point
    low = np.where(is_unknown, least_b - most_a, difference - together(b.below, a.above))
    high = np.where(is_unknown, most_b - least_a, difference + together(b.above, a.below))
    rows: Floats = np.stack([difference.clip(low, high), low, high]).clip(-a.most, b.most)
    return rows


def _ends(side: Ratios) -> tuple[Floats, Floats]:
    ratio = side.ratio.clip(0, side.most)
    low, high = (e.clip(0, side.most) for e in (ratio - side.below, ratio + side.above))
    return np.where(side.is_unknown, 0, low), np.where(side.is_unknown, side.most, high)
