"""How often a randomized bit is sent as 1, and what follows for counts of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from hushtally.base.arrays import Floats
from hushtally.estimators.estimate import Estimate, Noise, Traits

Number = TypeVar("Number", float, Floats)


@dataclass(frozen=True)
class BitRates:
    when_clear: float
    when_set: float
    covariance: float = 0  # between two reports of one client, from remembered noise

    @classmethod
    def of_rappor(cls, f: float, p: float, q: float) -> "BitRates":
        forced = f / 2 * (p + q)
        return cls(forced + (1 - f) * p, forced + (1 - f) * q, (q - p) ** 2 * f / 2 * (1 - f / 2))

    @property
    def gap(self) -> float:
        return self.when_set - self.when_clear

    @property
    def log_odds_ratio(self) -> float:
        p, q = self.when_clear, self.when_set
        return abs(math.log(q * (1 - p) / (p * (1 - q))))

    @property
    def sign_weight(self) -> float:
        """The number of true ones is this times the sum of signs,"""
        return 1 / (2 * self.gap)

    @property
    def count_weight(self) -> float:
        """plus this times the number of reports."""
        return (1 - 2 * self.when_clear) / (2 * self.gap)

    def variance(self, share_set: Number, repeats: int = 1) -> Number:
        """What each report adds to the variance of the estimated number of true ones."""
        p, q = self.when_clear, self.when_set
        sent = share_set * q * (1 - q) + (1 - share_set) * p * (1 - p)
        return (sent + (repeats - 1) * self.covariance) / self.gap**2

    def bit_variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        weights = self.sign_weight**2 + self.count_weight**2
        return reports * self.variance(0.0), cell_variance * weights

    def traits(self, repeats: int, hashes: int = 1) -> Traits:
        """Of a count that is read from so many bits."""
        return Traits(
            holder_variance=(self.variance(1.0) - self.variance(0.0)) / hashes,
            largest_weight=max(abs(self.sign_weight), abs(self.count_weight)) / hashes,
            skew=max(2 * self.count_weight, 0) / hashes,
            repetition=self.variance(0.0, repeats) / self.variance(0.0),
        )

    def estimate_each_bit(self, values: Sequence[str], cells: Floats, noise: Noise) -> Estimate:
        """For one bit a value, from their sums of signs followed by the count."""
        total = float(cells[-1])
        reports = max(total, 0)
        raw = self.sign_weight * cells[:-1] + self.count_weight * total
        shares = (raw / max(total, 1)).clip(0, 1)
        return Estimate(
            values=values,
            total=total,
            raw=raw,
            local_variance=reports * self.variance(shares, noise.repeats),
            absent_variance=reports * self.variance(0.0, noise.repeats),
            release_variance=self.bit_variances(reports, noise.variance)[1],
            largest_weight=max(abs(self.sign_weight), abs(self.count_weight)),
            skew=max(2 * self.count_weight, 0),
            complete=True,
        )
