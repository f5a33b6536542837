"""The estimator of subset selection."""

from collections.abc import Iterator
from functools import cached_property

from hushtally.base.arrays import Floats
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.parts.subset_counts import SubsetCounts
from hushtally.mechanisms.subset_selection import SubsetSelection


class SubsetSelectionEstimator(Estimator[SubsetSelection]):
    """Counts each value by subtracting how often the holders of other values should name it."""

    @cached_property
    def _counts(self) -> SubsetCounts:
        return SubsetCounts.of(self.mechanism.subsets)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        return self._counts.estimate(self.mechanism.values, cells, noise)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        return self._counts.anomalies(cells, noise)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._counts.variances(reports, cell_variance)

    def covariances(self, noise: TallyNoise) -> Covariances:
        return self._counts.covariances(noise.variance)

    def error_profile(self, repeats: int) -> ErrorProfile:
        return self._counts.error_profile()

    def total_variance(self, cell_variance: float) -> float:
        return self._counts.total_variance(cell_variance)
