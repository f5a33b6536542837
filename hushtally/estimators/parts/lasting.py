"""The estimator of a lasting metric, for every mechanism that has no memory of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hushtally.base.arrays import Floats
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.quantiles import RunningSums
from hushtally.mechanisms.interface import Mechanism


class LastingEstimator(Estimator[Mechanism]):
    """Allows for the worst case, in which each device sent the same report `repeats` times.

    The tally is then a multiple of a tally of independent reports. So it is divided for the
    mechanism's own estimator, whose tests and searches then hold too, and the result is multiplied.
    Devices that come and go, or change their values, have a smaller error.
    """

    def __init__(self, fresh: Estimator[Any]) -> None:
        super().__init__(fresh.mechanism)
        self._fresh = fresh

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        return _restored(self._fresh.estimate(*_divided(cells, noise)), noise)

    def estimate_part(self, cells: Floats, noise: TallyNoise, values: Sequence[str]) -> Estimate:
        return _restored(self._fresh.estimate_part(*_divided(cells, noise), values), noise)

    def running_sums(self, cells: Floats, noise: TallyNoise) -> RunningSums:
        return self._fresh.running_sums(*_divided(cells, noise)).scaled(noise.repeats)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        return self._fresh.anomalies(*_divided(cells, noise), estimate.scaled(1 / noise.repeats))

    def covariances(self, noise: TallyNoise) -> Covariances:
        once = self._fresh.covariances(noise.fresh)
        local = ("absent", "held", "neither_held", "one_held")
        return replace(once, **{name: getattr(once, name) * noise.repeats for name in local})

    def error_profile(self, repeats: int) -> ErrorProfile:
        once = self._fresh.error_profile(1)
        return replace(once, skew=once.skew * repeats, repetition=repeats)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._fresh.variances(reports, cell_variance)

    def total_variance(self, cell_variance: float) -> float:
        return self._fresh.total_variance(cell_variance)

    @property
    def listed(self) -> Sequence[str]:
        return self._fresh.listed

    @property
    def is_ordered(self) -> bool:
        return self._fresh.is_ordered

    def decoding_cost(self) -> DecodingCost:
        return self._fresh.decoding_cost()

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        return self._fresh.cheaper_settings()


def _divided(cells: Floats, noise: TallyNoise) -> tuple[Floats, TallyNoise]:
    times = noise.repeats
    if times == 1:
        return cells, noise
    smaller = TallyNoise(noise.variance / times**2, noise.largest_draw / times**2, divisor=times)
    return cells / times, smaller


def _restored(estimate: Estimate, noise: TallyNoise) -> Estimate:
    """A cell's weight stays, since the cell was divided by what the counts are multiplied by."""
    return replace(estimate.scaled(noise.repeats), largest_weight=estimate.largest_weight)
