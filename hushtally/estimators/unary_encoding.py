"""The estimator of optimized unary encoding."""

from collections.abc import Iterator

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.parts.bit_counts import BitCounts
from hushtally.mechanisms.unary_encoding import UnaryEncoding


class UnaryEncodingEstimator(Estimator[UnaryEncoding]):
    """Counts each value from its own bit."""

    @property
    def _bits(self) -> BitCounts:
        return BitCounts(self.mechanism.rates)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        return self._bits.estimate_each_bit(self.mechanism.values, cells[0], noise)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        return plausibility.implausible_bits(cells, self.mechanism.rates, 1, "rows", noise.fresh)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._bits.bit_variances(reports, cell_variance)

    def covariances(self, noise: TallyNoise) -> Covariances:
        return self._bits.covariances(noise)

    def error_profile(self, repeats: int) -> ErrorProfile:
        return self._bits.error_profile(repeats)

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance
