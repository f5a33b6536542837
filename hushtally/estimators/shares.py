"""Intervals for a share, which is one noisy count divided by another."""

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators import tails
from hushtally.estimators.estimate import Estimate


def unlisted_interval(estimate: Estimate) -> tuple[float, float]:
    """The ends of the 95% interval of the share of reports that hold no listed value."""
    assert estimate.unlisted is not None
    assert estimate.unlisted_covariance is not None
    assert estimate.total_variance is not None
    count, variance = np.array(estimate.unlisted, np.float64)[:, None]
    margin = float(np.sum(np.zeros_like(estimate.raw) + estimate.covariance_margin))
    covariance = estimate.unlisted_covariance - margin
    low, high = fieller(count, variance, estimate.total, estimate.total_variance, covariance)
    return float(low[0]), float(high[0])


def fieller(
    count: Floats,
    variance: Floats,
    total: Floats | float,
    total_variance: Floats | float,
    covariance: Floats | float,
    quantile: Floats | float = tails.NORMAL_95,
) -> tuple[Floats, Floats]:
    """Fieller's interval: the shares s from 0 to 1 for which noise explains count - s * total.

    It never divides by the total, so it holds even if the total is mostly noise. Those shares can
    then form two ranges, and the interval spans both. A total below 1 leaves every share
    possible. A count below 0 or above the total is first moved to that limit, or its interval
    could shrink to a point.
    """
    count = np.clip(count, 0, np.maximum(total, 0))
    largest = np.sqrt(variance * total_variance)
    covariance, z2 = np.clip(covariance, -largest, largest), quantile**2
    # The shares are those where a s^2 - 2 b s + c is at most 0.
    a, b = total**2 - z2 * total_variance, count * total - z2 * covariance
    c = count**2 - z2 * variance
    # This is b^2 - a c, without the largest terms, which cancel.
    discriminant = z2 * (
        total**2 * variance - 2 * count * total * covariance + count**2 * total_variance
    ) - z2**2 * (largest**2 - covariance**2)
    with np.errstate(invalid="ignore", divide="ignore"):
        far = b + np.copysign(np.sqrt(discriminant), b)
        fits_one = (count - total) ** 2 <= z2 * (variance - 2 * covariance + total_variance)
        ends = np.stack(
            [far / a, c / far, np.where(c <= 0, 0, np.nan), np.where(fits_one, 1, np.nan)]
        )
        share = count / total
    ends = np.where((ends >= 0) & (ends <= 1), ends, share)
    low, high = ends.min(axis=0), ends.max(axis=0)
    return np.where(total < 1, 0, low), np.where(total < 1, 1, high)
