"""Randomized response on a number or on a hash, the last step of several mechanisms."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.hashing import Keys, buckets_of
from hushtally.mechanisms.parts.randomness import Coins, pick

_MOST_BUCKETS = 1024


@dataclass(frozen=True)
class Response:
    """Sends a number below `choices`, the true one e^epsilon times as often as any other."""

    choices: int
    epsilon: float
    size = 1  # of the answer, which makes this a case of Subsets

    @property
    def other(self) -> float:
        """The probability of each false answer."""
        return 1 / (math.exp(self.epsilon) + self.choices - 1)

    @property
    def truth(self) -> float:
        """The probability of the true answer."""
        return math.exp(self.epsilon) * self.other

    def randomize(self, truth: Ints, coins: Coins) -> Ints:
        """Each client's randomized answer."""
        # Testing the small probability makes any rounding err towards more noise.
        lies = coins.fresh(len(truth)) < self.other * (self.choices - 1)
        shift = 1 + pick(coins.fresh(len(truth)), self.choices - 1)
        return np.where(lies, (truth + shift) % self.choices, truth)


@dataclass(frozen=True)
class HashedResponse:
    """Local hashing: hashes a value to one of a few buckets, then randomizes the bucket."""

    epsilon: float
    cohorts: int

    @property
    def buckets(self) -> int:
        """The number of buckets with the least variance, about e^epsilon + 1, up to a limit."""
        return min(math.floor(math.exp(self.epsilon) + 1.5), _MOST_BUCKETS)

    @property
    def bucket_response(self) -> Response:
        return Response(self.buckets, self.epsilon)

    @property
    def rates(self) -> tuple[float, float]:
        """The least probability that any bucket can have, and that of a hit bucket."""
        return self.bucket_response.other, self.bucket_response.truth

    def randomize(self, keys: Keys, cohort: Ints, coins: Coins) -> Ints:
        """Each client's randomized bucket, under its cohort's hash."""
        return self.bucket_response.randomize(buckets_of(keys, cohort, self.buckets), coins)
