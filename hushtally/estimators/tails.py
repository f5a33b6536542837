"""Tests and intervals that respect the real tails of the noise.

Release noise may be Laplace, and a rare answer's local noise is closer to Poisson than to normal.
A collision with a large value is a rare jump. Normal p-values would call all three
significant far too often.
"""

import numpy as np
from scipy import special

from hushtally.base.arrays import Bools, Floats
from hushtally.estimators.estimate import Estimate, TallyNoise

FALSE_DISCOVERY_RATE = 0.05
NORMAL_95 = 1.959964
LAPLACE_95 = 2.118303  # ln(20) / sqrt(2)


def half_width(estimate: Estimate, noise: TallyNoise, std_error: Floats) -> Floats:
    """Half the width of the 95% interval.

    It lies between a normal's and a Laplace's, according to the error's kurtosis.
    """
    widest = estimate.largest_weight**2 * noise.largest_draw
    kurtosis_share = widest * estimate.release_variance / np.maximum(std_error**4, 1e-300)
    width: Floats = std_error * (NORMAL_95 + (LAPLACE_95 - NORMAL_95) * kurtosis_share.clip(0, 1))
    return width


def selection_margin(raw: Floats, std_error: Floats, bar: Floats) -> Floats:
    """How much lower an interval must start, for an estimate that is shown only above `bar`.

    Its lower end is the count at which 2.5% of the estimates above the bar would be this large.
    """
    clearance = (raw - bar) / np.maximum(std_error, 1e-9)
    reach = np.linspace(NORMAL_95, 12, 500)[:, None]
    chance = special.ndtr(-reach) / special.ndtr(clearance - reach)
    enough = np.where(chance <= 0.0251, reach, reach[-1]).min(axis=0)
    return np.asarray((enough - NORMAL_95) * std_error, np.float64)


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
    which has heavier tails than any other mix of weights. Likewise, collisions are taken as a
    Poisson number of the largest jumps. Gaussian release noise is the limit of many small draws.
    """
    raw = estimate.raw
    ones = np.ones_like(raw)
    collided = np.minimum(estimate.collisions.variance * ones, estimate.absent_variance).clip(0)
    jump = np.maximum(np.where(collided > 0, estimate.collisions.jump, 0), 1e-6)
    local = np.maximum(estimate.absent_variance - collided, 1e-9)
    weight = np.maximum(estimate.largest_weight * ones, 1e-9)
    draw = max(noise.largest_draw, 1e-12)
    draws = estimate.release_variance / (weight**2 * draw)
    skew = max(estimate.skew, 1e-6)
    # Tallies are whole numbers, so the tail starts half a step below the estimate.
    excess = raw - weight / 2
    tested = excess > 0.5 * np.sqrt(local + collided + estimate.release_variance)

    def slope(t: Floats) -> Floats:
        release = draws * draw * weight * np.sinh(weight * t) / (1 - used(t))
        jumps = local * np.expm1(skew * t) / skew + collided * np.expm1(jump * t) / jump
        return np.asarray(jumps + release)

    def used(t: Floats) -> Floats:
        """How near `t` is to where a draw's moment generating function ends, from 0 to 1."""
        return np.asarray(np.minimum(2 * draw * np.sinh(weight * t / 2) ** 2, 1 - 1e-16))

    low = np.zeros_like(raw)
    high = np.maximum(excess, 1e-9) / (local + collided + estimate.release_variance)
    high = np.minimum(high, np.arccosh(1 + 1 / draw) / weight)
    high = np.minimum(high, 50 / np.maximum(skew, jump))
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for _ in range(40):
            t = (low + high) / 2
            below = slope(t) < excess
            low, high = np.where(below, t, low), np.where(below, high, t)
        cumulant = t**2 * (local * _curve(skew * t) + collided * _curve(jump * t))
        cumulant -= draws * np.log1p(-used(t))
        ratio = draw * weight / (1 - used(t))
        from_jumps = collided * np.exp(jump * t)
        curvature = from_jumps + local * np.exp(skew * t)
        curvature += draws * ratio * weight * np.cosh(weight * t)
        curvature += draws * (ratio * np.sinh(weight * t)) ** 2
        root = np.sqrt(2 * (t * excess - cumulant))
        # Where jumps make the tail, it falls in steps. This is the correction for a lattice.
        tilt = t * special.exprel(-t * jump * from_jumps / curvature)
        score = root + np.log(tilt * np.sqrt(curvature) / root) / root
    return np.where(tested & np.isfinite(score), special.ndtr(-score), 1.0)


def _curve(x: Floats) -> Floats:
    """(exp(x) - 1 - x) / x². It cancels for small x, where its series is exact enough."""
    return np.where(x < 1e-4, 0.5 + x / 6, (np.expm1(x) - x) / x**2)
