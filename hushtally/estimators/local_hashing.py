"""The estimator of optimized local hashing."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from hushtally.base.arrays import Floats
from hushtally.base.hashing import keys_of
from hushtally.estimators import plausibility
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator, halvings
from hushtally.estimators.parts.hashed import reading_seconds, sums_at
from hushtally.estimators.parts.hashed_response import HashedCounts
from hushtally.estimators.plausibility import Sum, is_outside
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.set_hashing import SetHashing

Hashing = TypeVar("Hashing", LocalHashing, SetHashing)


class HashingEstimator(Estimator[Hashing]):
    """Counts each candidate from the buckets that it hashes to."""

    @property
    def _hashed(self) -> HashedCounts:
        return HashedCounts(self.mechanism.response)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        hashed, total = self._hashed, float(cells.sum())
        raw, absent, collisions = hashed.read(
            cells, keys_of(self.mechanism.candidates), noise.variance
        )
        return Estimate(
            values=self.mechanism.candidates,
            total=total,
            raw=raw,
            local_variance=absent + raw.clip(0, max(total, 0)) * hashed.holder_variance,
            absent_variance=absent,
            release_variance=hashed.variances(0, noise.variance)[1],
            largest_weight=hashed.largest_weight,
            skew=hashed.skew,
            total_covariance=0,  # a count is read against its cohort's mean
            collisions=collisions,
        ).with_the_rest_unlisted(noise.variance * cells.size)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        response = self.mechanism.response
        yield from plausibility.implausible_groups(cells, response.rates, "cohorts", noise)
        if estimate.raw.max(initial=0) > max(estimate.total, 0):
            largest = keys_of([estimate.values[int(estimate.raw.argmax())]])
            support = Sum(amount=sums_at(cells, largest), squares=len(cells))
            reports = Sum(amount=estimate.total, squares=cells.size)
            if is_outside(support, reports, (0, response.bucket_response.truth), noise.fresh):
                yield plausibility.TOO_MUCH_SUPPORT

    def decoding_cost(self) -> DecodingCost:
        cohorts, buckets = self.mechanism.shape
        return replace(
            super().decoding_cost(),
            seconds=reading_seconds(cohorts, buckets, len(self.listed)),
            cure="list fewer `candidates`, or lower `cohorts` or `local_epsilon`",
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._hashed.variances(reports, cell_variance)

    def error_profile(self, repeats: int) -> ErrorProfile:
        return self._hashed.error_profile()

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        return ({"cohorts": each} for each in halvings(self.mechanism.cohorts, 64))
