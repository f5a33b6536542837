"""The estimator of Apple's count mean sketch."""

import math
from collections.abc import Iterator

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.plausibility import Sum, is_outside
from hushtally.estimators.sketch import SketchEstimator
from hushtally.mechanisms.parts.bit_rates import BitRates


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
        flipped = 1 / (1 + math.exp(self.mechanism.local_epsilon / 2))
        if not self.mechanism.tallies_candidates:
            rates = BitRates(flipped, 1 - flipped)
            yield from plausibility.implausible_bits(cells, rates, 1, "rows", noise.fresh)
            return
        ones, reports = plausibility.ones_of(cells[:-1], cells[-1]), Sum(amount=cells[-1])
        if is_outside(ones, reports, (flipped, 1 - flipped), noise.fresh):
            yield plausibility.ONE_ANSWER

    def to_signs(self, cells: Floats) -> tuple[Floats, float]:
        return cells[:, :-1].copy(), float(cells[:, -1].sum())
