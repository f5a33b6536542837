"""Optimized unary encoding: one randomized bit for each listed value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_listed
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.bit_tallies import BitTally, least_noise_bit_tally
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.tally_kinds import TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TalliedByRule, TallyRule
from hushtally.mechanisms.parts.values import positions_in


@dataclass(frozen=True, kw_only=True)
class UnaryEncoding(TalliedByRule, LocallyPrivate):
    """A report has a bit for each listed value. The client's own is 1 half of the time."""

    name = "unary_encoding"

    values: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed(self.values, "values", at_least=2)

    @property
    def layout(self) -> Layout:
        return Layout(bits=len(self.values))

    @property
    def _rule(self) -> TallyRule:
        return BitTally(1, len(self.values), self.tally_kind)

    @property
    def rates(self) -> BitRates:
        return BitRates(1 / (math.exp(self.local_epsilon) + 1), 0.5)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        uniform = coins.fresh(len(held), len(self.values))
        sent = uniform < self.rates.when_clear
        own = np.arange(len(held)), positions_in(self.values, values)[held]
        sent[own] = uniform[own] < self.rates.when_set
        return Payloads.of(len(held), bits=sent)

    def least_noise_tally(self, goal: TallyGoal) -> TallyKind:
        return least_noise_bit_tally(self.rates, len(self.values), goal)
