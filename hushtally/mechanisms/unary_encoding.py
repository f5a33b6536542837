"""Optimized unary encoding: one randomized bit for each listed value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.estimators.bit_rates import BitRates
from hushtally.estimators.estimate import Estimate, Noise, Traits
from hushtally.mechanisms.interface import LocallyPrivate, check_listed, positions_in
from hushtally.mechanisms.parts.evidence import Evidence, clues_at
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins


@dataclass(frozen=True, kw_only=True)
class UnaryEncoding(LocallyPrivate):
    name = "unary_encoding"

    values: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed(self.values, "values", at_least=2)

    @property
    def layout(self) -> Layout:
        return Layout(bits=len(self.values))

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, len(self.values) + 1)

    @property
    def sensitivity(self) -> int:
        return len(self.values) + 1

    @property
    def _rates(self) -> BitRates:
        return BitRates(1 / (math.exp(self.local_epsilon) + 1), 0.5)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        uniform = coins.fresh(len(held), len(self.values))
        sent = uniform < self._rates.when_clear
        own = np.arange(len(held)), positions_in(self.values, values)[held]
        sent[own] = uniform[own] < self._rates.when_set
        return Payloads.of(len(held), bits=sent)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        payloads.add_signs(cells)

    def estimate(self, cells: Floats, noise: Noise) -> Estimate:
        return self._rates.estimate_each_bit(self.values, cells[0], noise)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._rates.bit_variances(reports, cell_variance)

    def traits(self, repeats: int) -> Traits:
        return self._rates.traits(repeats)

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance

    def evidence(self) -> Evidence:
        return Evidence(
            self.values[:2],
            lambda sent, value: clues_at(sent, np.full(len(sent), self.values.index(value))),
            0.5,
        )
