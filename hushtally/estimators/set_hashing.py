"""The estimator of set hashing."""

from collections.abc import Iterator
from dataclasses import replace

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.local_hashing import HashingEstimator
from hushtally.mechanisms.set_hashing import SetHashing


class SetHashingEstimator(HashingEstimator[SetHashing]):
    """Counts each candidate as local hashing does.

    Whatever else a client holds, it supports an item that it keeps with one fixed probability,
    and over the choice of hash any other item with the probability 1 / buckets.
    """

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        # The total less all counts says nothing about unlisted items.
        return replace(super().estimate(cells, noise), overlapping=True, unlisted=None)

    def _table_anomalies(self, cells: Floats, noise: TallyNoise) -> Iterator[str]:
        yield from plausibility.implausible_answers(cells, self.mechanism.response.rates, noise)
        sizes = plausibility.Sum(amount=cells.sum(axis=1), squares=cells.shape[1])
        yield from plausibility.uneven_groups(sizes, "cohorts", noise)

    def error_profile(self, repeats: int) -> ErrorProfile:
        most = self.mechanism.max_items
        return replace(
            super().error_profile(repeats),
            items_per_report=(1 + most) / 2,
            assumption=f"A report is taken to hold {(1 + most) / 2:g} items on average. Clients "
            f"with more than {most} keep {most} at random, which biases counts down.",
        )
