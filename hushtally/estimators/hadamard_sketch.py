"""The estimator of Apple's Hadamard count mean sketch."""

from collections.abc import Iterator

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.parts.hashed import sums_at
from hushtally.estimators.plausibility import Sum, is_outside
from hushtally.estimators.sketch import SketchEstimator
from hushtally.mechanisms.parts.hadamard import transformed


class HadamardSketchEstimator(SketchEstimator):
    """Gets the sums of signs by undoing the Hadamard transform of each row."""

    @property
    def absent_variance(self) -> float:
        return self.mechanism.weights.sign_weight**2 - 1 / self.mechanism.columns**2

    @property
    def holder_variance(self) -> float:
        return -1

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        sketch, reports = self.mechanism, Sum(amount=cells[-1])
        truth = sketch.rates.when_set
        if sketch.tallies_candidates:
            yield from self._list_anomalies(cells, noise)
            return
        # A cell is no larger than the number of its reports that have the commoner sign.
        fullest = Sum(amount=float(abs(plausibility.extremes(cells[:-1])).max()))
        if is_outside(fullest, reports, (0, truth / sketch.cells_read), noise.fresh):
            yield plausibility.ONE_ANSWER
        if estimate.raw.max(initial=0) > max(estimate.total, 0):
            largest = sketch.candidate_keys[[estimate.raw.argmax()]]
            signs = sums_at(self.to_signs(cells)[0], largest)
            support = plausibility.ones_of(signs, cells[-1], sketch.cells_read)
            if is_outside(support, reports, (0, truth), noise.fresh):
                yield plausibility.TOO_MUCH_SUPPORT

    def to_signs(self, cells: Floats) -> tuple[Floats, float]:
        return transformed(cells[:-1].reshape(self.mechanism.rows, -1)), float(cells[-1])
