"""The estimator of a table with a count cell, which local hashing and heavy hitters share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hushtally.base.arrays import Floats
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.mechanisms.interface import Mechanism


class CountedEstimator(Estimator[Mechanism]):
    """Scales the table down for the estimator of the plain tally, and reads the count cell."""

    def __init__(self, mechanism: Mechanism, plain: Estimator[Any]) -> None:
        super().__init__(mechanism)
        self._plain, self._size = plain, mechanism.tally_kind.size

    def _table(self, cells: Floats) -> Floats:
        return cells[:-1].reshape(self._plain.mechanism.shape) / self._size

    def _levelled(self, cells: Floats) -> Floats:
        """The table, shifted to add up to the count. A shift of all cells moves no estimate."""
        table = self._table(cells)
        table += (cells[-1] - table.sum()) / table.size
        return table

    def _scaled(self, noise: TallyNoise) -> TallyNoise:
        squared = self._size**2
        return replace(
            noise, variance=noise.variance / squared, largest_draw=noise.largest_draw / squared
        )

    def _restored(self, estimate: Estimate, noise: TallyNoise) -> Estimate:
        estimate = replace(estimate, largest_weight=estimate.largest_weight / self._size)
        return estimate.with_the_rest_unlisted(noise.variance) if estimate.unlisted else estimate

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        found = self._plain.estimate(self._levelled(cells), self._scaled(noise))
        return self._restored(found, noise)

    def estimate_part(self, cells: Floats, noise: TallyNoise, values: Sequence[str]) -> Estimate:
        found = self._plain.estimate_part(self._levelled(cells), self._scaled(noise), values)
        return self._restored(found, noise)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        return self._plain.anomalies(self._table(cells), self._scaled(noise), estimate)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._plain.variances(reports, cell_variance / self._size**2)

    def error_profile(self, repeats: int) -> ErrorProfile:
        profile = self._plain.error_profile(repeats)
        return replace(profile, largest_weight=profile.largest_weight / self._size)

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance

    def decoding_cost(self) -> DecodingCost:
        cost = self._plain.decoding_cost()
        return replace(cost, memory=cost.memory + 8 * math.prod(self.mechanism.shape))

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        return self._plain.cheaper_settings()
