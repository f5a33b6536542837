"""Converts between rho and (epsilon, delta), sharing no arithmetic with the ledger.

The formula is that of Canonne, Kamath and Steinke, searched over a grid of Renyi orders.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from hushtally.base.arrays import Floats

TOLERANCE = 1 + 1e-8  # the factor by which these floats may be off


@lru_cache(maxsize=256)
def epsilon_at(rho: float, delta: float) -> float:
    """The epsilon that this rho guarantees at this delta."""
    return max(_least(lambda x: (1 + x) * rho + _overhead(x, delta)), 0)


@lru_cache(maxsize=256)
def rho_within(epsilon: float, delta: float) -> float:
    """The largest rho that guarantees (epsilon, delta)."""
    return max(-_least(lambda x: (_overhead(x, delta) - epsilon) / (1 + x)), 0)


def _overhead(x: Floats, delta: float) -> Floats:
    """At the order 1 + x."""
    overhead: Floats = -(math.log(delta) + np.log1p(x)) / x - np.log1p(1 / x)
    return overhead


def _least(function: Callable[[Floats], Floats]) -> float:
    middle = 0.0
    for reach in (50, 0.5, 0.005, 0.00005):
        logs = middle + np.linspace(-reach, reach, 401)
        values = function(np.exp(logs))
        middle = logs[values.argmin()]
    return float(values.min())
