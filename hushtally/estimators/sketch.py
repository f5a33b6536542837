"""What the estimators of Apple's two sketches share."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.collisions import Collisions
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.parts.hashed import read_table, reading_seconds
from hushtally.estimators.plausibility import Sum, is_outside
from hushtally.mechanisms.sketch import Sketch


class SketchEstimator(Estimator[Sketch]):
    """Counts each candidate from either kind of tally, and allows for hash collisions."""

    @property
    @abstractmethod
    def absent_variance(self) -> float:
        """What each report adds to the variance of any value's count."""

    @property
    @abstractmethod
    def holder_variance(self) -> float:
        """What each report adds beyond that to the variance of its own value's count."""

    @abstractmethod
    def to_signs(self, cells: Floats) -> tuple[Floats, float]:
        """A new table with each row's sum of signs at each column, and the number of reports."""

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        sketch = self.mechanism
        weight = sketch.gain * sketch.weights.sign_weight
        if sketch.tallies_candidates:
            total = float(cells[-1])
            local, release = self.variances(max(total, 0), noise.variance)
            raw = weight * cells[:-1] + sketch.total_weight * total
            collisions = Collisions.bounded(
                raw, local + release, total, sketch.rows, 1 / sketch.columns
            )
        else:
            signs, total = self.to_signs(cells)
            local, release = self.variances(max(total, 0), noise.variance)
            signs *= sketch.weights.sign_weight
            raw, collisions = read_table(signs, sketch.candidate_keys, local + release)
        total_weight = sketch.total_weight * sketch.tallies_candidates  # in each count
        total_variance = self.total_variance(noise.variance)
        absent = local + collisions.variance
        return Estimate(
            values=sketch.candidates,
            total=total,
            raw=raw,
            local_variance=absent + raw.clip(0, max(total, 0)) * self.holder_variance,
            absent_variance=absent,
            collisions=collisions,
            release_variance=release,
            largest_weight=weight,
            skew=2 * sketch.weights.count_weight,
            total_covariance=total_weight * total_variance,
        ).with_the_rest_unlisted(total_variance * (1 - len(raw) * total_weight) ** 2)

    def _list_anomalies(self, cells: Floats, noise: TallyNoise) -> Iterator[str]:
        ones, reports = plausibility.ones_of(cells[:-1], cells[-1]), Sum(amount=cells[-1])
        rates = self.mechanism.rates
        if is_outside(ones, reports, (rates.when_clear, rates.when_set), noise.fresh):
            yield plausibility.ONE_ANSWER

    def decoding_cost(self) -> DecodingCost:
        sketch, cost = self.mechanism, super().decoding_cost()
        if sketch.tallies_candidates:
            return replace(cost, cure="list fewer `candidates`")
        reading = reading_seconds(sketch.rows, sketch.columns, len(sketch.candidates))
        return replace(
            cost,
            seconds=cost.seconds * 4 + reading,  # a Hadamard transform may come first
            cure="list fewer `candidates`, or lower `rows` or `columns`",
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        sketch = self.mechanism
        weights = (
            sketch.candidate_noise_factor if sketch.tallies_candidates else sketch.cell_noise_factor
        )
        return reports * sketch.gain**2 * self.absent_variance, cell_variance * weights

    def error_profile(self, repeats: int) -> ErrorProfile:
        sketch = self.mechanism
        return ErrorProfile(
            holder_variance=self.holder_variance,
            largest_weight=sketch.gain * sketch.weights.sign_weight,
            skew=2 * sketch.weights.count_weight,
            hash_freedom=sketch.rows * (sketch.columns - 1),
            fits_collisions=not sketch.tallies_candidates,
        )

    def total_variance(self, cell_variance: float) -> float:
        """The last cell of each row of the tally is a count."""
        return cell_variance * math.prod(self.mechanism.shape[:-1])

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        rows, columns = self.mechanism.rows, self.mechanism.columns
        # A sketch with fewer cells than this would lose more to collisions than it gains.
        while rows * columns >= max(2 * len(self.mechanism.candidates), 2048):
            if columns > 64 and (columns >= rows or rows <= 16):
                columns //= 2
            else:
                rows //= 2
            yield {"columns": columns, "rows": rows}
