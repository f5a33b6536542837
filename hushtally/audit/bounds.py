"""Exact confidence bounds. `risk` is the chance that a function's answer is wrong."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv

from hushtally.audit.findings import Finding, finding_of_bound
from hushtally.base.arrays import Floats, Ints
from hushtally.privacy.noise import ReleaseNoise

_MOST_THRESHOLDS = 200
_QUANTILES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99)


def rate_interval(hits: int, trials: int, risk: float) -> tuple[float, float]:
    """Clopper and Pearson's."""
    low, high = rate_intervals(np.array(hits), trials, risk)
    return float(low), float(high)


def rate_intervals(hits: Ints, trials: int, risk: float) -> tuple[Floats, Floats]:
    """The same for many counts, each at this risk."""
    low = np.where(hits > 0, betaincinv(hits, trials - hits + 1, risk / 2), 0)
    high = np.where(hits < trials, 1 - betaincinv(trials - hits, hits + 1, risk / 2), 1)
    return low, high


def is_often_larger(sample: Floats, reference: Floats, risk: float) -> bool:
    """Whether the sample passes some threshold more often than chance explains.

    A quarter of the reference picks the thresholds, and the rest of it measures them.
    """
    picking, measuring = np.split(reference, [len(reference) // 4])
    thresholds = np.unique(np.quantile(picking, _QUANTILES, method="lower"))
    (low, _), (_, high) = (
        rate_intervals((each[:, None] > thresholds).sum(axis=0), len(each), risk / len(thresholds))
        for each in (sample, measuring)
    )
    return bool((low > high).any())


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


def epsilon_finding(
    subject: str, check: str, stated: float, scores: Sequence[Ints], risk: float, delta: float = 0
) -> Finding:
    """Tests a stated epsilon on the scores for two inputs, and says if they are too few to."""
    first, second = scores
    bound = epsilon_lower_bound(first, second, risk, delta)
    finding = finding_of_bound(subject, check, stated, bound, 2 * len(first))
    if (reach := _epsilon_reach(len(first), risk, delta)) > stated:
        return finding
    too_few = f"this number of trials cannot show an epsilon above {reach:.3g}"
    return replace(finding, detail=too_few)


def _epsilon_reach(trials: int, risk: float, delta: float) -> float:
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
