"""Divides the chance of a false alarm among looks that are fixed in advance, one for each window.

The parts add up to the whole however the looks depend on each other, and however often one asks.
"""

import math
from statistics import NormalDist

from hushtally.base.times import DAY

FALSE_ALARM_RATE = 0.05
FALSE_ALARM_SPAN = 30 * DAY
FOR_REVISIONS = 0.1  # of a look's chance, since a revision draws new noise
FOR_WORSE = 0.8  # of a pair's chance; the rest is for "better"


def window_chance(length: int, shares: int) -> float:
    """The chance for one window of this length, if so many metrics or watches share the whole."""
    return FALSE_ALARM_RATE / (shares * math.ceil(FALSE_ALARM_SPAN / length))


def pair_horizon(length: int) -> int:
    """Over how many windows of this length the evidence on a pair builds up."""
    return 56 if length >= DAY else 168


def watch_threshold(length: int, watches: int, pairs: int = 1) -> float:
    """By how many standard errors one of a pair must be worse, where noise is normal.

    `watches` counts those of all metrics, and `pairs` those of this watch that have reports. A
    difference d, with variances v in the windows so far, is d * sqrt(sum(1 / v)) standard errors.
    """
    chance = window_chance(length, watches * pairs) * (1 - FOR_REVISIONS) * FOR_WORSE
    return -NormalDist().inv_cdf(chance)
