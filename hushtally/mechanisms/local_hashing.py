"""Optimized local hashing, with the hash drawn from a fixed pool of cohorts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.hashing import keys_of
from hushtally.estimators.estimate import Estimate, Noise, Traits
from hushtally.mechanisms.interface import LocallyPrivate, check_listed, check_range, halvings
from hushtally.mechanisms.parts.evidence import (
    ANY_TWO,
    Evidence,
    clues_from,
    own_buckets,
    truth_rate,
)
from hushtally.mechanisms.parts.hashed_response import HashedResponse
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick


@dataclass(frozen=True, kw_only=True)
class LocalHashing(LocallyPrivate):
    name = "local_hashing"

    cohorts: int = 1024
    candidates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.cohorts, "cohorts", 16, 65_536)
        check_listed(self.candidates, "candidates", at_least=0)

    @property
    def _hashed(self) -> HashedResponse:
        return HashedResponse(self.local_epsilon, self.cohorts)

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.cohorts, positions=self._hashed.buckets)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.cohorts, self._hashed.buckets)

    @property
    def sensitivity(self) -> int:
        return 1

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        cohort = pick(coins.fresh(len(held)), self.cohorts)
        index = self._hashed.randomize(keys_of(values)[held], cohort, coins)
        return Payloads.of(len(held), cohort=cohort, index=index)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        np.add.at(cells, (payloads.cohort, payloads.index), 1)

    def estimate(self, cells: Floats, noise: Noise) -> Estimate:
        hashed, total = self._hashed, float(cells.sum())
        raw, absent = hashed.read(cells, keys_of(self.candidates), noise.variance)
        return Estimate(
            values=self.candidates,
            total=total,
            raw=raw,
            local_variance=absent + raw.clip(0, max(total, 0)) * hashed.holder_variance,
            absent_variance=absent,
            release_variance=hashed.variances(0, noise.variance)[1],
            largest_weight=hashed.largest_weight,
            skew=hashed.skew,
        ).with_the_rest_unlisted(noise.variance * cells.size)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._hashed.variances(reports, cell_variance)

    def traits(self, repeats: int) -> Traits:
        return self._hashed.traits()

    def evidence(self) -> Evidence:
        buckets = self._hashed.buckets
        return Evidence(
            ANY_TWO,
            lambda sent, value: clues_from(sent.index == own_buckets(sent, value, buckets)),
            truth_rate(self.epsilon, buckets),
        )

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        return ({"cohorts": each} for each in halvings(self.cohorts, 64))
