"""The size of a relay's cover: the envelopes that it adds to each cell of a window."""

import math

from hushtally.config.accounting import sigma_of
from hushtally.config.model import Metric


def cover_mean(sigma: float) -> int:
    """So far above zero that a draw is cut there with a chance below 1e-23."""
    return math.ceil(10 * sigma) + 1


def configured_sigma(generation: Metric) -> float:
    """That of its release noise. `Ledger.cover_sigma` may remember a larger one."""
    if generation.rho is None:
        raise ValueError("a cover needs a budget with a delta")
    return sigma_of(generation.squared_sensitivity, generation.rho)
