"""Apple's count mean sketch: one hashed row of signs, each flipped at random."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.bit_tallies import BitTally
from hushtally.mechanisms.parts.payloads import Groups, Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.tally_kinds import PLAIN
from hushtally.mechanisms.parts.tally_rules import TallyRule
from hushtally.mechanisms.sketch import ColumnWeights, Sketch


@dataclass(frozen=True, kw_only=True)
class CountMeanSketch(Sketch):
    """A report is one row's signs: +1 at the value's column and -1 elsewhere, before flipping."""

    name = "count_mean_sketch"

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.rows, bits=self.columns)

    @property
    def weights(self) -> ColumnWeights:
        return ColumnWeights(1 / math.tanh(self.local_epsilon / 4) / 2, 1 / 2)

    @property
    def cell_tally(self) -> TallyRule:
        return BitTally(self.rows, self.columns, PLAIN)

    @property
    def cells_read(self) -> int:
        return self.rows

    @property
    def rates(self) -> BitRates:
        flipped = 1 / (1 + math.exp(self.local_epsilon / 2))
        return BitRates(flipped, 1 - flipped)

    def row_signs(self, payloads: Payloads, groups: Groups) -> Ints:
        return payloads.summed_signs(groups, self.columns)

    def randomize(self, row: Ints, column: Ints, coins: Coins) -> Payloads:
        sent = coins.fresh(len(row), self.columns) < self.rates.when_clear
        sent[np.arange(len(row)), column] ^= True
        return Payloads.of(len(row), cohort=row, bits=sent)
