"""The estimator of optimized unary encoding, and of basic RAPPOR, which sends the same bits."""

from collections.abc import Iterator
from typing import TypeVar

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.parts.bit_counts import BitCounts
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.unary_encoding import UnaryEncoding

Bits = TypeVar("Bits", bound=UnaryEncoding | Rappor)


class UnaryEncodingEstimator(Estimator[Bits]):
    """Counts each value from its own bit."""

    @property
    def _bits(self) -> BitCounts:
        return BitCounts(self.mechanism.rates)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        """The tally's one row has sums of signs, and then the count."""
        bits, total = self._bits, float(cells[0, -1])
        reports, profile = max(total, 0), self.error_profile(noise.repeats)
        raw = bits.sign_weight * cells[0, :-1] + bits.count_weight * total
        shares = (raw / max(total, 1)).clip(0, 1)
        return Estimate(
            values=self.mechanism.values,
            total=total,
            raw=raw,
            local_variance=reports * bits.rates.variance(shares, noise.repeats),
            absent_variance=reports * bits.rates.variance(0.0, noise.repeats),
            release_variance=noise.variance * bits.noise_factor,
            largest_weight=profile.largest_weight,
            skew=profile.skew,
            complete=True,
            total_covariance=noise.variance * bits.count_weight,
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        return plausibility.implausible_bits(cells, self.mechanism.rates, 1, "rows", noise.fresh)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return reports * self.mechanism.rates.variance(0.0), cell_variance * self._bits.noise_factor

    def covariances(self, noise: TallyNoise) -> Covariances:
        """Bits are randomized independently, so counts share only the noise in the total."""
        return Covariances(
            absent=self.mechanism.rates.variance(0.0, noise.repeats),
            held=self.mechanism.rates.variance(1.0, noise.repeats),
            release_variance=noise.variance * self._bits.noise_factor,
            release_covariance=noise.variance * self._bits.count_weight**2,
        )

    def error_profile(self, repeats: int) -> ErrorProfile:
        return self._bits.error_profile(repeats)

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance * self.mechanism.layout.cohorts
