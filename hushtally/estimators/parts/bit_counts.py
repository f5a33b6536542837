"""Counts of true ones from sums of randomized bits, which unary encoding and RAPPOR share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from hushtally.base.arrays import Floats
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.mechanisms.parts.bit_rates import BitRates

Number = TypeVar("Number", float, Floats)


@dataclass(frozen=True)
class BitCounts:
    """Estimates how many clients truly had a bit set, when it is sent at these rates."""

    rates: BitRates

    @property
    def sign_weight(self) -> float:
        """The weight of a bit's sum of signs in the estimated number of true ones."""
        return 1 / (2 * self.rates.gap)

    @property
    def count_weight(self) -> float:
        """The weight of the number of reports in the estimated number of true ones."""
        return (1 - 2 * self.rates.when_clear) / (2 * self.rates.gap)

    def variance(self, share_set: Number, repeats: int = 1) -> Number:
        """What each report adds to the variance of the estimated number of true ones."""
        p, q = self.rates.when_clear, self.rates.when_set
        sent = share_set * q * (1 - q) + (1 - share_set) * p * (1 - p)
        return (sent + (repeats - 1) * self.rates.covariance) / self.rates.gap**2

    def skew(self, repeats: int = 1) -> float:
        """The third cumulant of an absent value's count over its variance, or 0 if negative.

        A remembered bit moves all of a client's reports at once, which lengthens the tail.
        """
        p, gap, others = self.rates.when_clear, self.rates.gap, repeats - 1
        remembered = others * self.rates.covariance * (3 * (1 - 2 * p) + (others - 1) * gap)
        third = (p * (1 - p) * (1 - 2 * p) + remembered) / gap**3
        return max(third / self.variance(0.0, repeats), 0)

    def bit_variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """The local and the release variance in the count of a bit that is rarely set."""
        weights = self.sign_weight**2 + self.count_weight**2
        return reports * self.variance(0.0), cell_variance * weights

    def covariances(self, noise: TallyNoise) -> Covariances:
        """Bits are randomized independently, so counts share only the noise in the total."""
        return Covariances(
            absent=self.variance(0.0, noise.repeats),
            held=self.variance(1.0, noise.repeats),
            release_variance=self.bit_variances(0, noise.variance)[1],
            release_covariance=noise.variance * self.count_weight**2,
        )

    def error_profile(self, repeats: int, hashes: int = 1) -> ErrorProfile:
        """The profile of a count that is read from `hashes` bits."""
        return ErrorProfile(
            holder_variance=(self.variance(1.0) - self.variance(0.0)) / hashes,
            largest_weight=max(abs(self.sign_weight), abs(self.count_weight)) / hashes,
            skew=self.skew(repeats) / hashes,
            repetition=self.variance(0.0, repeats) / self.variance(0.0),
        )

    def estimate_each_bit(
        self, values: Sequence[str], cells: Floats, noise: TallyNoise
    ) -> Estimate:
        """Counts values that each have one bit. The cells are sums of signs, then the count."""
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
            skew=self.skew(noise.repeats),
            complete=True,
            total_covariance=noise.variance * self.count_weight,
        )
