"""Optimized local hashing, with the hash drawn from a fixed pool of cohorts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_listed, check_range
from hushtally.base.hashing import Keys, buckets_of, keys_of
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.bucket_tallies import BucketTally, bucket_tally_errors
from hushtally.mechanisms.parts.list_tallies import HashedList, ListTally
from hushtally.mechanisms.parts.payloads import Groups, Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.response import HashedResponse
from hushtally.mechanisms.parts.tally_kinds import TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TalliedByRule, TallyRule

_CELLS_PER_STEP = 1 << 17
_MOST_LISTED_HASHES = 1 << 26  # a list's sensitivity takes a hash for each cohort and candidate


@dataclass(frozen=True, kw_only=True)
class LocalHashing(TalliedByRule, LocallyPrivate):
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
    def _rule(self) -> TallyRule:
        kind = self.tally_kind
        if kind.fixes_list:
            return ListTally(self.hashed_list, kind.size, self._answers, lambda: self._fullest_cell)
        return BucketTally((self.cohorts, self.response.buckets), kind)

    @cached_property
    def _candidate_keys(self) -> Keys:
        return keys_of(self.candidates)

    def _positions(self, cohorts: Ints, some: slice) -> Ints:
        keys = self._candidate_keys[some]
        return buckets_of(keys, cohorts[:, None], self.response.buckets)[..., None]

    @cached_property
    def _fullest_cell(self) -> int:
        """The most candidates that one report can support."""
        buckets, fullest = self.response.buckets, 0
        step = max(_CELLS_PER_STEP // max(buckets, len(self.candidates)), 1)
        for top in range(0, self.cohorts, step):
            cohorts = np.arange(top, min(top + step, self.cohorts))
            cells = self._positions(cohorts, slice(None)) + buckets * (cohorts - top)[:, None, None]
            fullest = max(fullest, int(np.bincount(cells.ravel(), minlength=1).max()))
        return fullest

    @property
    def hashed_list(self) -> HashedList:
        return HashedList(
            candidates=len(self.candidates),
            cohorts=self.cohorts,
            columns=self.response.buckets,
            rates=BitRates(*self.response.rates),
            is_one_hot=True,
            positions=self._positions,
        )

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        cohort = pick(coins.fresh(len(held)), self.cohorts)
        index = self.response.randomize(keys_of(values)[held], cohort, coins)
        return Payloads.of(len(held), cohort=cohort, index=index)

    def _answers(self, payloads: Payloads, groups: Groups) -> Ints:
        buckets = self.response.buckets
        position = groups.cells(payloads.index, buckets)
        return np.bincount(position, minlength=len(groups) * buckets).reshape(-1, buckets)

    def least_noise_tally(self, goal: TallyGoal) -> TallyKind:
        errors = bucket_tally_errors(self.response, goal)
        if self.cohorts * len(self.candidates) <= _MOST_LISTED_HASHES:
            errors |= self.hashed_list.errors(goal)
        return min(errors, key=errors.__getitem__)
