"""Set hashing: local hashing for a few items at once, from an open list."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_range
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.bucket_tallies import BucketTally, bucket_tally_errors
from hushtally.mechanisms.parts.domains import AnyText, Domain, ItemSet
from hushtally.mechanisms.parts.item_sets import check_items, flattened, kept_positions
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.set_response import SetResponse
from hushtally.mechanisms.parts.tally_kinds import TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TalliedByRule


@dataclass(frozen=True, kw_only=True)
class SetHashing(TalliedByRule, LocallyPrivate):
    """A report is a cohort, which picks the hash, and one bucket, likelier if an item is in it.

    A larger set keeps `max_items` items at random. Its probabilities are then means of those of
    smaller sets, so they stay within the bounds of SetResponse.
    """

    name = "set_hashing"

    max_items: int
    cohorts: int = 32
    candidates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.max_items, "max_items", 1, 64)
        check_range(self.cohorts, "cohorts", 16, 65_536)
        check_items(self.candidates, "candidates", at_least=0)

    @cached_property
    def domain(self) -> Domain:
        return ItemSet(AnyText())

    @property
    def response(self) -> SetResponse:
        return SetResponse(self.local_epsilon, self.cohorts, self.max_items)

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.cohorts, positions=self.response.buckets)

    @property
    def _rule(self) -> BucketTally:
        return BucketTally((self.cohorts, self.response.buckets), self.tally_kind)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        items, sizes = flattened(values)
        buckets, firsts = self.response.buckets, np.cumsum(sizes) - sizes
        cohort = pick(coins.fresh(len(held)), self.cohorts)
        kept = kept_positions(sizes[held], self.max_items, coins)
        client, slot = np.nonzero(kept < sizes[held][:, None])
        keys = keys_of(items)[firsts[held[client]] + kept[client, slot]]
        hit = np.full(kept.shape, buckets)
        hit[client, slot] = buckets_of(keys, cohort[client], buckets)
        return Payloads.of(len(held), cohort=cohort, index=self.response.choose(hit, coins))

    def least_noise_tally(self, goal: TallyGoal) -> TallyKind:
        errors = bucket_tally_errors(self.response, goal)
        return min(errors, key=errors.__getitem__)
