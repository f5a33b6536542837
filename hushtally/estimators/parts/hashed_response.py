"""Counts from a tally of local hashing, which local_hashing and heavy_hitters share."""

from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.base.hashing import Keys
from hushtally.estimators.collisions import Collisions
from hushtally.estimators.estimate import ErrorProfile
from hushtally.estimators.parts.hashed import read_table
from hushtally.mechanisms.parts.response import HashedResponse


@dataclass(frozen=True)
class HashedCounts:
    """Reads counts from a table with a row for each cohort and a column for each bucket."""

    response: HashedResponse

    @property
    def _gap(self) -> float:
        """How much likelier a report is to support its own value than another."""
        return self.response.bucket_response.truth - 1 / self.response.buckets

    @property
    def largest_weight(self) -> float:
        return (1 - 1 / self.response.buckets) / self._gap

    @property
    def skew(self) -> float:
        return (1 - 2 / self.response.buckets) / self._gap

    @property
    def holder_variance(self) -> float:
        """What each client that holds the value adds to the variance of its count."""
        return (1 - self.response.bucket_response.truth - 1 / self.response.buckets) / self._gap

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """The local and the release variance in the count of a rare value."""
        weight = self.largest_weight / self._gap
        return (
            reports * weight / self.response.buckets,
            self.response.cohorts * cell_variance * weight,
        )

    def error_profile(self, levels: int = 1) -> ErrorProfile:
        """The profile of a count that is read from the clients at one of `levels` levels."""
        return ErrorProfile(
            holder_variance=levels * self.holder_variance + levels - 1,
            largest_weight=levels * self.largest_weight,
            skew=levels * self.skew,
            hash_freedom=self.response.cohorts * (self.response.buckets - 1),
        )

    def read(
        self, cells: Floats, keys: Keys, cell_variance: float, first_hash: int = 0
    ) -> tuple[Floats, float, Collisions]:
        """The count of each key, the local variance of an absent one, and the collisions in it."""
        local, release = self.variances(max(float(np.sum(cells)), 0), cell_variance)
        table = cells / (self.response.bucket_response.truth - self.response.bucket_response.other)
        counts, collisions = read_table(table, keys, local + release, first_hash)
        return counts, local + float(collisions.variance), collisions
