"""How often a randomized bit is sent as 1."""

import math
from dataclasses import dataclass
from typing import TypeVar

from hushtally.base.arrays import Floats

Number = TypeVar("Number", float, Floats)


@dataclass(frozen=True)
class BitRates:
    """The probability of sending 1 when the true bit is clear, and when it is set."""

    when_clear: float
    when_set: float
    covariance: float = 0  # between two reports of one client, from remembered noise

    @classmethod
    def of_rappor(cls, f: float, p: float, q: float) -> "BitRates":
        """The rates after both of RAPPOR's steps, the permanent and the instantaneous."""
        forced = f / 2 * (p + q)
        return cls(forced + (1 - f) * p, forced + (1 - f) * q, (q - p) ** 2 * f / 2 * (1 - f / 2))

    @property
    def gap(self) -> float:
        return self.when_set - self.when_clear

    @property
    def log_odds_ratio(self) -> float:
        p, q = self.when_clear, self.when_set
        return abs(math.log(q * (1 - p) / (p * (1 - q))))

    def variance(self, share_set: Number, repeats: int = 1) -> Number:
        """What each report adds to the variance of the estimated number of true ones."""
        p, q = self.when_clear, self.when_set
        sent = share_set * q * (1 - q) + (1 - share_set) * p * (1 - p)
        return (sent + (repeats - 1) * self.covariance) / self.gap**2
