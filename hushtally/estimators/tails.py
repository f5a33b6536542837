"""Tests and intervals that respect the real tails of the noise.

Release noise is Laplace, and a rare answer's local noise is closer to Poisson than to normal.
Normal p-values would call both significant far too often.
"""

import numpy as np
from scipy import special

from hushtally.base.arrays import Bools, Floats
from hushtally.estimators.estimate import Estimate, TallyNoise

FALSE_DISCOVERY_RATE = 0.05
NORMAL_95 = 1.959964
_LAPLACE_95 = 2.118303  # ln(20) / sqrt(2)


def half_width(estimate: Estimate, noise: TallyNoise, std_error: Floats) -> Floats:
    """Half the width of the 95% interval.

    It lies between a normal's and a Laplace's, according to the error's kurtosis.
    """
    widest = estimate.largest_weight**2 * noise.largest_draw
    kurtosis_share = widest * estimate.release_variance / np.maximum(std_error**4, 1e-300)
    width: Floats = std_error * (NORMAL_95 + (_LAPLACE_95 - NORMAL_95) * kurtosis_share.clip(0, 1))
    return width


def detect(estimate: Estimate, noise: TallyNoise) -> Bools:
    """Which values are above zero, by Benjamini and Hochberg's procedure on the last axis."""
    chances = p_values(estimate, noise)
    ordered, tests = np.sort(chances), chances.shape[-1]
    passing = ordered <= FALSE_DISCOVERY_RATE * np.arange(1, tests + 1) / tests
    bar = ordered.max(axis=-1, where=passing, initial=-1, keepdims=True)
    return np.asarray(chances <= bar, np.bool_)


def p_values(estimate: Estimate, noise: TallyNoise) -> Floats:
    """The chance of so large an estimate for an absent value, by saddlepoint approximation.

    The release noise is taken as equal draws of the largest weight that add up to its variance,
    which has heavier tails than any other mix of weights.
    """
    raw = estimate.raw
    ones = np.ones_like(raw)
    local = np.maximum(estimate.absent_variance * ones, 1e-9)
    weight = np.maximum(estimate.largest_weight * ones, 1e-9)
    draw = max(noise.largest_draw, 1e-12)
    draws = estimate.release_variance / (weight**2 * draw)
    jump = max(estimate.skew, 1e-6)
    # Tallies are whole numbers, so the tail starts half a step below the estimate.
    excess = raw - weight / 2
    tested = excess > 0.5 * np.sqrt(local + estimate.release_variance)

    def slope(t: Floats) -> Floats:
        release = draws * draw * weight * np.sinh(weight * t) / room(t)
        return np.asarray(local * np.expm1(jump * t) / jump + release)

    def room(t: Floats) -> Floats:
        return np.asarray(np.maximum(1 - 2 * draw * np.sinh(weight * t / 2) ** 2, 1e-300))

    low = np.zeros_like(raw)
    high = np.minimum(np.arccosh(1 + 1 / draw) / weight, np.maximum(excess, 1e-9) / local)
    high = np.minimum(high, 50 / jump)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for _ in range(40):
            t = (low + high) / 2
            below = slope(t) < excess
            low, high = np.where(below, t, low), np.where(below, high, t)
        # expm1(x) - x cancels for small x, where its series is exact enough.
        x = jump * t
        curve = np.where(x < 1e-4, 0.5 + x / 6, (np.expm1(x) - x) / x**2)
        cumulant = local * t**2 * curve - draws * np.log(room(t))
        ratio = draw * weight / room(t)
        curvature = local * np.exp(x) + draws * (
            ratio * weight * np.cosh(weight * t) + (ratio * np.sinh(weight * t)) ** 2
        )
        root = np.sqrt(2 * (t * excess - cumulant))
        score = root + np.log(t * np.sqrt(curvature) / root) / root
    return np.where(tested & np.isfinite(score), special.ndtr(-score), 1.0)
