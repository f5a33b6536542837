"""Local hashing: hash a value to a few buckets, then randomize the bucket."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.hashing import Keys, buckets_of
from hushtally.estimators.estimate import Traits
from hushtally.estimators.hashed import read_table
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.response import Response

_MOST_BUCKETS = 1024


@dataclass(frozen=True)
class HashedResponse:
    epsilon: float
    cohorts: int

    @property
    def buckets(self) -> int:
        return min(math.floor(math.exp(self.epsilon) + 1.5), _MOST_BUCKETS)

    @property
    def _response(self) -> Response:
        return Response(self.buckets, self.epsilon)

    @property
    def _gap(self) -> float:
        """How much likelier a report is to support its own value than another."""
        return self._response.truth - 1 / self.buckets

    @property
    def largest_weight(self) -> float:
        return (1 - 1 / self.buckets) / self._gap

    @property
    def skew(self) -> float:
        return (1 - 2 / self.buckets) / self._gap

    @property
    def holder_variance(self) -> float:
        """What each client that holds the value adds."""
        return (1 - self._response.truth - 1 / self.buckets) / self._gap

    def randomize(self, keys: Keys, cohort: Ints, coins: Coins) -> Ints:
        return self._response.randomize(buckets_of(keys, cohort, self.buckets), coins)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        weight = self.largest_weight / self._gap
        return reports * weight / self.buckets, self.cohorts * cell_variance * weight

    def traits(self, levels: int = 1) -> Traits:
        """Of a count that is read from the clients at one of so many levels."""
        return Traits(
            holder_variance=levels * self.holder_variance + levels - 1,
            largest_weight=levels * self.largest_weight,
            skew=levels * self.skew,
            hash_freedom=self.cohorts * (self.buckets - 1),
        )

    def read(
        self, cells: Floats, keys: Keys, cell_variance: float, first_hash: int = 0
    ) -> tuple[Floats, float]:
        """The count of each key, and the local variance of an absent one."""
        local, release = self.variances(max(float(np.sum(cells)), 0), cell_variance)
        table = cells / (self._response.truth - self._response.other)
        counts, collisions = read_table(table, keys, local + release, first_hash)
        return counts, local + collisions
