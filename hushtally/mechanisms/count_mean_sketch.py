"""Apple's count mean sketch: one hashed row of signs, each flipped at random."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.mechanisms.parts.evidence import ANY_TWO, Evidence, clues_at, own_buckets, truth_rate
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.sketch import Sketch, Support


@dataclass(frozen=True, kw_only=True)
class CountMeanSketch(Sketch):
    name = "count_mean_sketch"

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.rows, bits=self.columns)

    @property
    def support(self) -> Support:
        c, collision = 1 / math.tanh(self.local_epsilon / 4), (self.columns - 1) / self.columns**2
        return Support(c / 2, 1 / 2, (c**2 - 1) / 4 + collision, -collision)

    @property
    def cell_shape(self) -> tuple[int, ...]:
        return (self.rows, self.columns + 1)

    @property
    def cell_sensitivity(self) -> int:
        return self.columns + 1

    @property
    def cells_read(self) -> int:
        return self.rows

    def randomize(self, row: Ints, column: Ints, coins: Coins) -> Payloads:
        sent = coins.fresh(len(row), self.columns) < 1 / (1 + math.exp(self.local_epsilon / 2))
        sent[np.arange(len(row)), column] ^= True
        return Payloads.of(len(row), cohort=row, bits=sent)

    def supporters(self, payloads: Payloads, columns: Ints) -> Ints:
        flat = columns + self.columns * np.arange(len(payloads))[:, None]
        supporting: Ints = payloads.unpacked(self.columns).take(flat).sum(axis=0, dtype=np.int64)
        return supporting

    def tally_cells(self, payloads: Payloads, cells: Ints) -> None:
        payloads.add_signs(cells)

    def to_signs(self, cells: Floats) -> tuple[Floats, float]:
        return cells[:, :-1].copy(), float(cells[:, -1].sum())

    def evidence(self) -> Evidence:
        return Evidence(
            ANY_TWO,
            lambda sent, value: clues_at(sent, own_buckets(sent, value, self.columns)),
            truth_rate(self.epsilon / 2),
        )
