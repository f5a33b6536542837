"""The estimator of randomized response."""

import math
from collections.abc import Iterator

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.parts.subset_counts import SubsetCounts
from hushtally.mechanisms.randomized_response import RandomizedResponse


class RandomizedResponseEstimator(Estimator[RandomizedResponse]):
    """Counts each value by subtracting the false answers that it is expected to receive."""

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        p, q = self.mechanism.response.truth, self.mechanism.response.other
        total, profile = float(cells.sum()), self.error_profile(noise.repeats)
        reports = max(total, 0)
        raw = (cells - total * q) / (p - q)
        absent, release = self.variances(reports, noise.variance)
        return Estimate(
            values=self.mechanism.values,
            total=total,
            raw=raw,
            local_variance=absent + raw.clip(0, reports) * profile.holder_variance,
            absent_variance=absent,
            release_variance=release,
            largest_weight=profile.largest_weight,
            skew=profile.skew,
            complete=True,
            total_covariance=noise.variance,
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        rates = self.mechanism.response.other, self.mechanism.response.truth
        return plausibility.implausible_answers(cells, rates, noise.fresh)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        p, q = self.mechanism.response.truth, self.mechanism.response.other
        # The total is the sum of the cells, so each estimate reads them all.
        weights = math.hypot(1 - q, q * math.sqrt(len(self.mechanism.values) - 1))
        return reports * q * (1 - q) / (p - q) ** 2, cell_variance * (weights / (p - q)) ** 2

    def covariances(self, noise: TallyNoise) -> Covariances:
        response = self.mechanism.response
        counts = SubsetCounts(response.choices, 1, response.truth, response.other)
        return counts.covariances(noise.variance)

    def error_profile(self, repeats: int) -> ErrorProfile:
        p, q = self.mechanism.response.truth, self.mechanism.response.other
        return ErrorProfile(
            holder_variance=(1 - p - q) / (p - q),
            largest_weight=(1 - q) / (p - q),
            skew=(1 - 2 * q) / (p - q),
        )
