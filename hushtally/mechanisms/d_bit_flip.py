"""Microsoft's dBitFlip: a remembered, randomized bit for each of a few buckets of a counter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_maximum, check_range
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.domains import Domain, Range
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.values import numbers_in


@dataclass(frozen=True, kw_only=True)
class DBitFlip(LocallyPrivate):
    """A report holds bits for `d` of the buckets, which the client samples once.

    The buckets divide the range from 0 to `maximum` equally. Without a maximum, a value is its
    bucket's number.
    """

    name = "d_bit_flip"
    remembers_noise = True

    buckets: int
    d: int
    maximum: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.buckets, "buckets", 2, 4096)
        check_range(self.d, "d", 1, self.buckets)
        check_maximum(self.maximum or 1)

    @property
    def epsilon(self) -> float:
        """Two values differ in two buckets, and a single bit can show only one of them."""
        return self.local_epsilon / 2 if self.d == 1 else self.local_epsilon

    @property
    def lifetime_epsilon(self) -> float:
        return self.epsilon

    @property
    def possible_values(self) -> int:
        return self.buckets

    @property
    def layout(self) -> Layout:
        return Layout(bits=self.d, samples=self.d, sampled_from=self.buckets)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.buckets, 2)

    @property
    def sensitivity(self) -> int:
        return self.d

    @property
    def squared_sensitivity(self) -> int:
        return self.d

    @property
    def odds(self) -> float:
        """How many times likelier a bit is to be true than flipped."""
        return math.exp(self.local_epsilon / 2)

    @cached_property
    def domain(self) -> Domain:
        return Range(0, self.maximum or self.buckets)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        top = self.maximum or self.buckets
        scaled = numbers_in(values, top) * self.buckets / top
        bucket = scaled.astype(np.int64).clip(0, self.buckets - 1)[held]
        order = coins.remembered("buckets", [""] * len(held), self.buckets).argsort(axis=1)
        sampled = np.sort(order[:, : self.d], axis=1)
        flipped = coins.remembered("bits", bucket.tolist(), self.d) < 1 / (self.odds + 1)
        return Payloads.of(len(held), indexes=sampled, bits=(sampled == bucket[:, None]) ^ flipped)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        positions = payloads.indexes.astype(np.int64) * 2 + payloads.unpacked(self.d)
        cells += np.bincount(positions.ravel(), minlength=cells.size).reshape(cells.shape)
