"""The estimator of 1BitMean."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.mechanisms.one_bit_mean import OneBitMean


class OneBitMeanEstimator(Estimator[OneBitMean]):
    """Estimates the sum of the clients' numbers from how many of them sent a 1."""

    @property
    def mean_up_to(self) -> float:
        return self.mechanism.maximum

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        """The one count is the sum of the values, in units of the maximum."""
        total, lowest = float(cells.sum()), self.mechanism.lowest_rate
        gap, reports = 1 - 2 * lowest, max(total, 0)
        rate = min(max(cells[1] / max(total, 1), lowest), 1 - lowest)
        # Clients with unequal values vary less than this, so it is an upper bound.
        sent = rate * (1 - rate)
        remembered = sent - self.mechanism.gamma * (1 - self.mechanism.gamma)
        local = reports * (sent + (noise.repeats - 1) * remembered) / gap**2
        return Estimate(
            values=("sum",),
            total=total,
            raw=np.array([(cells[1] - total * lowest) / gap]),
            local_variance=local,
            absent_variance=local,
            # A mean is divided by the noisy total, which cancels part of the noise.
            release_variance=noise.variance * (rate**2 + (1 - rate) ** 2) / gap**2,
            largest_weight=max(rate, 1 - rate) / gap,
            mean_up_to=self.mechanism.maximum,
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        lowest = self.mechanism.lowest_rate
        return plausibility.implausible_answers(cells, (lowest, 1 - lowest), noise)

    def decoding_cost(self) -> DecodingCost:
        return replace(super().decoding_cost(), cure="split them between several metrics")

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """The variances when the mean is in the middle of the range, where they are largest."""
        gap = 1 - 2 * self.mechanism.lowest_rate
        return reports / 4 / gap**2, cell_variance / 2 / gap**2

    def error_profile(self, repeats: int) -> ErrorProfile:
        remembered = 1 - 4 * self.mechanism.gamma * (1 - self.mechanism.gamma)
        return ErrorProfile(repetition=1 + (repeats - 1) * remembered)
