"""The estimator of Apple's count mean sketch."""

from collections.abc import Iterator

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.sketch import SketchEstimator


class CountMeanSketchEstimator(SketchEstimator):
    """Reads the sums of signs straight from the cells."""

    @property
    def absent_variance(self) -> float:
        return ((2 * self.mechanism.weights.sign_weight) ** 2 - 1) / 4 + self._collision_variance

    @property
    def holder_variance(self) -> float:
        return -self._collision_variance

    @property
    def _collision_variance(self) -> float:
        return (self.mechanism.columns - 1) / self.mechanism.columns**2

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        if self.mechanism.tallies_candidates:
            return self._list_anomalies(cells, noise)
        return plausibility.implausible_bits(cells, self.mechanism.rates, 1, "rows", noise.fresh)

    def to_signs(self, cells: Floats) -> tuple[Floats, float]:
        return cells[:, :-1].copy(), float(cells[:, -1].sum())
