"""Counts of true ones from sums of randomized bits, which unary encoding and RAPPOR share."""

from dataclasses import dataclass

from hushtally.estimators.estimate import ErrorProfile
from hushtally.mechanisms.parts.bit_rates import BitRates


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

    @property
    def noise_factor(self) -> float:
        """That number's release variance over one cell's."""
        return self.sign_weight**2 + self.count_weight**2

    def skew(self, repeats: int = 1) -> float:
        """The third cumulant of an absent value's count over its variance, or 0 if negative.

        A remembered bit moves all of a client's reports at once, which lengthens the tail.
        """
        p, gap, others = self.rates.when_clear, self.rates.gap, repeats - 1
        remembered = others * self.rates.covariance * (3 * (1 - 2 * p) + (others - 1) * gap)
        third = (p * (1 - p) * (1 - 2 * p) + remembered) / gap**3
        return max(third / self.rates.variance(0.0, repeats), 0)

    def error_profile(self, repeats: int, hashes: int = 1) -> ErrorProfile:
        """The profile of a count that is read from `hashes` bits."""
        return ErrorProfile(
            holder_variance=(self.rates.variance(1.0) - self.rates.variance(0.0)) / hashes,
            largest_weight=max(abs(self.sign_weight), abs(self.count_weight)) / hashes,
            skew=self.skew(repeats) / hashes,
            repetition=self.rates.variance(0.0, repeats) / self.rates.variance(0.0),
        )
