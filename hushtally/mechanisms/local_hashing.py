"""Optimized local hashing, with the hash drawn from a fixed pool of cohorts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_listed, check_range
from hushtally.base.hashing import keys_of
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.response import HashedResponse


@dataclass(frozen=True, kw_only=True)
class LocalHashing(LocallyPrivate):
    """A report is a cohort, which picks the hash, and the value's randomized bucket under it."""

    name = "local_hashing"

    cohorts: int = 1024
    candidates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.cohorts, "cohorts", 16, 65_536)
        check_listed(self.candidates, "candidates", at_least=0)

    @property
    def response(self) -> HashedResponse:
        return HashedResponse(self.local_epsilon, self.cohorts)

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.cohorts, positions=self.response.buckets)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.cohorts, self.response.buckets)

    @property
    def sensitivity(self) -> int:
        return 1

    @property
    def squared_sensitivity(self) -> int:
        return 1

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        cohort = pick(coins.fresh(len(held)), self.cohorts)
        index = self.response.randomize(keys_of(values)[held], cohort, coins)
        return Payloads.of(len(held), cohort=cohort, index=index)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        np.add.at(cells, (payloads.cohort, payloads.index), 1)
