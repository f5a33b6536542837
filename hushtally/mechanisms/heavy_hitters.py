"""Common strings that nobody listed, found by extending prefixes a byte at a time.

A string is cut to `max_length` bytes and padded with a byte that UTF-8 never uses. Each client
sends one prefix of that, of a random length, by local hashing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_range
from hushtally.base.hashing import keys_of
from hushtally.errors import require
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.bucket_tallies import BucketTally, bucket_tally_errors
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.response import HashedResponse
from hushtally.mechanisms.parts.tally_kinds import TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TalliedByRule

WHOLE_PAD, CUT_PAD = b"\xff", b"\xfe"


@dataclass(frozen=True, kw_only=True)
class HeavyHitters(TalliedByRule, LocallyPrivate):
    """A report is the randomized hash of one prefix of the client's string."""

    name = "heavy_hitters"
    server_fields = ("threshold",)

    max_length: int
    threshold: float
    cohorts: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.max_length, "max_length", 1, 256)
        check_range(self.cohorts, "cohorts", 16, 4096)
        cure = f"is {self.threshold}; write a share from 0.0001 to 1, such as 0.01"
        require(1e-4 <= self.threshold <= 1, "threshold", cure)

    @property
    def response(self) -> HashedResponse:
        return HashedResponse(self.local_epsilon, self.cohorts)

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.max_length * self.cohorts, positions=self.response.buckets)

    @property
    def _rule(self) -> BucketTally:
        """Level i holds the prefixes of i + 2 bytes."""
        return BucketTally((self.max_length, self.cohorts, self.response.buckets), self.tally_kind)

    def padded(self, value: str) -> bytes:
        """The value in `max_length` + 1 bytes. The padding says whether it was cut."""
        kept = value.encode()[: self.max_length].decode(errors="ignore")  # whole characters
        return kept.encode().ljust(self.max_length + 1, WHOLE_PAD if kept == value else CUT_PAD)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        cohort = pick(coins.fresh(len(held)), self.layout.cohorts)
        pairs, pair_of = np.unique(
            held * self.max_length + cohort // self.cohorts, return_inverse=True
        )
        split = (divmod(pair, self.max_length) for pair in pairs.tolist())
        keys = keys_of(self.padded(values[value])[: level + 2] for value, level in split)
        index = self.response.randomize(keys[pair_of], cohort, coins)
        return Payloads.of(len(held), cohort=cohort, index=index)

    def least_noise_tally(self, goal: TallyGoal) -> TallyKind:
        errors = bucket_tally_errors(self.response, goal, self.max_length)
        return min(errors, key=errors.__getitem__)
