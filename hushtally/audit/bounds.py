"""Exact confidence bounds. `risk` is the chance that a function's answer is wrong."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv

from hushtally.base.arrays import Ints
from hushtally.privacy.noise import ReleaseNoise

_MOST_THRESHOLDS = 200


def rate_interval(hits: int, trials: int, risk: float) -> tuple[float, float]:
    """Clopper and Pearson's."""
    low = betaincinv(hits, trials - hits + 1, risk / 2) if hits else 0
    high = 1 - betaincinv(trials - hits, hits + 1, risk / 2) if hits < trials else 1
    return float(low), float(high)


def epsilon_lower_bound(first: Ints, second: Ints, risk: float, delta: float = 0) -> float:
    """On the epsilon at this delta, from an attacker's scores of the outputs for two inputs.

    One half picks the most telling event, and the other measures it, so picking costs no risk.
    """
    half = len(first) // 2
    seen = np.concatenate([first[:half], second[:half]])
    thresholds = np.unique(np.quantile(seen, np.linspace(0, 1, _MOST_THRESHOLDS), method="lower"))
    events = [
        (likelier, rarer, sign, int(threshold))
        for likelier, rarer in ((first, second), (second, first))
        for sign in (1, -1)
        for threshold in thresholds
    ]

    def log_ratio(event: tuple[Ints, Ints, int, int], rows: slice) -> float:
        likelier, rarer, sign, threshold = event
        (low, _), (_, high) = (
            rate_interval(int((sign * each >= sign * threshold).sum()), len(each), risk)
            for each in (likelier[rows], rarer[rows])
        )
        return math.log((low - delta) / high) if low > delta else -math.inf

    best = max(events, key=lambda event: log_ratio(event, slice(half)))
    return max(log_ratio(best, slice(half, None)), 0)


def epsilon_reach(trials: int, risk: float, delta: float = 0) -> float:
    """The bound that an output with no privacy at all would get."""
    measured = trials - trials // 2
    low, _ = rate_interval(measured, measured, risk)
    return math.log(max((low - delta) / (1 - low), 1))


def noise_scale(noise: Ints, stated: ReleaseNoise, risk: float) -> tuple[float, float, float]:
    """The scale of noise of the stated kind, then its interval, from the share of large draws."""
    far = max(round(1.6 * stated.scale), 1)  # where that share says most about the scale
    hits = int((np.abs(noise) >= far).sum())

    def scale_giving(share: float) -> float:
        def excess(log_scale: float) -> float:
            return ReleaseNoise(math.exp(log_scale), stated.is_gaussian).tail(far) - share

        if not 0 < share < 1:
            return math.inf if share else 0
        return math.exp(brentq(excess, -10, 100))

    low, high = rate_interval(hits, noise.size, risk)
    return scale_giving(hits / noise.size), scale_giving(low), scale_giving(high)
