"""The estimator of set hashing."""

from dataclasses import replace

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.base.hashing import keys_of
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.local_hashing import HashingEstimator
from hushtally.estimators.parts.hashed import LARGE_COUNT_THRESHOLD, sums_at
from hushtally.mechanisms.set_hashing import SetHashing


class SetHashingEstimator(HashingEstimator[SetHashing]):
    """Counts each candidate as local hashing does.

    Whatever else a client holds, it supports an item that it keeps with one fixed probability,
    and over the choice of hash any other item with the probability 1 / buckets.

    The joint fit takes out every collision between common items, but there is none to take out
    where one client holds both. So each count gets its own share of that correction back, which is
    right if items are held independently. The variance allows for their being held together.
    """

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        fitted, response = super().estimate(cells, noise), self.mechanism.response
        reports, chance = max(fitted.total, 1), 1 / response.buckets
        support = sums_at(cells, keys_of(fitted.values))
        unfitted = (support - fitted.total * chance) / (response.rates[1] - chance)
        shares = (fitted.raw / reports).clip(0, 1)
        stands_out = fitted.raw > LARGE_COUNT_THRESHOLD * fitted.std_error
        together = self._squared_covariances(shares, shares[stands_out]) * reports**2
        return replace(
            fitted,
            raw=fitted.raw + shares * (unfitted - fitted.raw),
            local_variance=fitted.local_variance + together * chance / response.cohorts,
            overlapping=True,
            unlisted=None,  # the total less all counts says nothing about unlisted items
        )

    def _squared_covariances(self, shares: Floats, common: Floats) -> Floats:
        """For each item, a bound on the sum of its squared covariances with the common items."""
        # Holding two items has a covariance no larger than either share's distance from 0 or 1.
        own, others = np.minimum(shares, 1 - shares), np.sort(np.minimum(common, 1 - common))
        smaller = np.searchsorted(others, own)
        sums = np.append(0, np.cumsum(others**2))[smaller] + (len(others) - smaller) * own**2
        without_itself = sums - np.isin(shares, common) * own**2
        return np.asarray(without_itself.clip(0, self.mechanism.max_items * own**2), np.float64)

    def decoding_cost(self) -> DecodingCost:
        cost, hashes = super().decoding_cost(), self.mechanism.cohorts * len(self.listed)
        return replace(cost, seconds=cost.seconds + 3e-8 * hashes + 1e-6 * len(self.listed))

    def error_profile(self, repeats: int) -> ErrorProfile:
        return super().error_profile(repeats).of_sets(self.mechanism.max_items)
