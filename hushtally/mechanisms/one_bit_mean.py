"""Microsoft's 1BitMean, with alpha-point rounding, memoization and output flipping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_maximum, check_range
from hushtally.errors import require
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.domains import Domain, Range
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.values import numbers_in


@dataclass(frozen=True, kw_only=True)
class OneBitMean(LocallyPrivate):
    """A report is one bit, whose chance of being 1 grows in proportion to the client's number."""

    name = "one_bit_mean"
    remembers_noise = True

    maximum: float
    steps: int = 1  # equal parts of the range; a client remembers a bit for each of their ends
    gamma: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_maximum(self.maximum)
        check_range(self.steps, "steps", 1, 1_000_000)
        require(
            0 <= self.gamma < 0.4999,
            "gamma",
            f"is {self.gamma}; write a number from 0 to below 0.5",
        )

    @property
    def lowest_rate(self) -> float:
        """The probability that a client whose number is zero sends a 1."""
        return (1 - 2 * self.gamma) / (math.exp(self.local_epsilon) + 1) + self.gamma

    @property
    def epsilon(self) -> float:
        return math.log(1 / self.lowest_rate - 1)

    @property
    def lifetime_epsilon(self) -> float:
        return self.local_epsilon

    @property
    def layout(self) -> Layout:
        return Layout(bits=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (2,)

    @property
    def sensitivity(self) -> int:
        return 1

    @cached_property
    def domain(self) -> Domain:
        return Range(0, self.maximum)

    @property
    def answer(self) -> str:
        return "a mean"

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        fraction = numbers_in(values, self.maximum)[held] / self.maximum
        alpha = coins.remembered("alpha", [""] * len(held), 1)[:, 0]
        point = np.floor(fraction * self.steps + alpha).clip(0, self.steps).astype(np.int64)
        rounding, lying = coins.remembered("bit", point.tolist(), 2).T
        # Testing the small probability makes any rounding err towards more noise.
        lies = lying < 1 / (math.exp(self.local_epsilon) + 1)
        remembered = (rounding < point / self.steps) ^ lies
        sent = remembered ^ (coins.fresh(len(held)) < self.gamma)
        return Payloads.of(len(held), bits=sent[:, None])

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        cells += np.bincount(payloads.bits[:, 0], minlength=2)
