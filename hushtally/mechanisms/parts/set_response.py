"""The Collision mechanism: one bucket that speaks for all the buckets that a set hashes to."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.response import HashedResponse, Response

_MOST_BUCKETS_PER_ITEM = 1024


@dataclass(frozen=True)
class SetResponse(HashedResponse):
    """Sends one of t buckets, for a set that hits h of them, where h is from 0 to m.

    With E = e^epsilon and W = mE + t - m, each hit bucket has the probability E/W. Each other one
    has ((m - h) E + (t - m)) / (t - h) / W, which is a weighted mean of E/W and 1/W. So every
    bucket's probability is from 1/W to E/W for every set, and any two are within a factor of E.
    """

    max_items: int

    @property
    def buckets(self) -> int:
        """The number of buckets with the least variance, about mE + 2m - 1, up to a limit."""
        best = math.floor(self.max_items * (math.exp(self.epsilon) + 2) - 0.5)
        return min(best, _MOST_BUCKETS_PER_ITEM * self.max_items)

    @property
    def rates(self) -> tuple[float, float]:
        odds = math.exp(self.epsilon)
        least = 1 / (self.max_items * odds + self.buckets - self.max_items)
        return least, odds * least

    @property
    def bucket_response(self) -> Response:
        """What a client with one item sends. Estimators read every item in these terms."""
        missed = self._missed(np.ones(1, np.int64))[0]
        return Response(self.buckets, math.log(self.rates[1] * (self.buckets - 1) / missed))

    def _missed(self, hits: Ints) -> Floats:
        """The probability of sending a bucket that was not hit."""
        least, hit = self.rates
        return (self.max_items - hits) * hit + (self.buckets - self.max_items) * least

    def choose(self, hit: Ints, coins: Coins) -> Ints:
        """Each client's bucket, from a row of `max_items` buckets, padded with `buckets`."""
        hit = np.sort(hit, axis=1)
        # Two items in one bucket must not make it twice as likely.
        hit[:, 1:][hit[:, 1:] == hit[:, :-1]] = self.buckets
        hit.sort(axis=1)
        clients, hits = len(hit), (hit < self.buckets).sum(axis=1)
        # Testing the small probability makes any rounding err towards more noise.
        misses = (coins.fresh(clients) < self._missed(hits)) | (hits == 0)
        which = coins.fresh(clients)
        other = pick(which, self.buckets - hits)
        for column in hit.T:
            other += other >= column
        return np.where(misses, other, hit[np.arange(clients), pick(which, hits)])
