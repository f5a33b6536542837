"""Apple's Hadamard count mean sketch: one bit of the hashed row's Hadamard transform."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Bools, Ints
from hushtally.errors import require
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.sketch import ColumnWeights, Sketch


@dataclass(frozen=True, kw_only=True)
class HadamardSketch(Sketch):
    """A report is a row, a position in that row's Hadamard transform, and one randomized sign."""

    name = "hadamard_sketch"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.columns.bit_count() == 1, "columns", "must be a power of two, such as 1024")

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.rows, positions=self.columns, bits=1)

    @property
    def weights(self) -> ColumnWeights:
        return ColumnWeights(1 / math.tanh(self.local_epsilon / 2), 0)

    @property
    def cell_shape(self) -> tuple[int, ...]:
        return (self.rows * self.columns + 1,)

    @property
    def cell_sensitivity(self) -> int:
        return 2

    @property
    def cells_read(self) -> int:
        return self.rows * self.columns

    @property
    def rates(self) -> BitRates:
        return BitRates(1 / 2, 1 / (1 + math.exp(-self.local_epsilon)))

    @property
    def row_cost(self) -> int:
        return self.columns * self.columns.bit_length()

    def row_signs(self, payloads: Payloads, rows: int) -> Ints:
        cells = np.zeros(rows * self.columns + 1, np.int64)
        self.tally_cells(payloads, cells)
        # The fast Hadamard transform, in whole numbers so that the sums are exact.
        for level in range(self.columns.bit_length() - 1):
            pairs = cells[:-1].reshape(-1, 2, 1 << level)
            pairs[:, 0], pairs[:, 1] = pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]
        return cells[:-1].reshape(rows, self.columns)

    def randomize(self, row: Ints, column: Ints, coins: Coins) -> Payloads:
        index = pick(coins.fresh(len(row)), self.columns)
        flipped = coins.fresh(len(row)) < 1 / (1 + math.exp(self.local_epsilon))
        sent = is_plus(index, column) ^ flipped
        return Payloads.of(len(row), cohort=row, index=index, bits=sent[:, None])

    def supporters(self, payloads: Payloads, columns: Ints) -> Ints:
        agree = is_plus(payloads.index[:, None], columns) == payloads.bits.astype(np.bool_)
        supporting: Ints = agree.sum(axis=0)
        return supporting

    def tally_cells(self, payloads: Payloads, cells: Ints) -> None:
        position = payloads.cohort.astype(np.int64) * self.columns + payloads.index
        np.add.at(cells, position, payloads.bits[:, 0].astype(np.int64) * 2 - 1)
        cells[-1] += len(payloads)


def is_plus(a: Ints, b: Ints) -> Bools:
    """Whether the Hadamard matrix has +1 in row `a` and column `b`."""
    even: Bools = np.bitwise_count(a & b) & 1 == 0
    return even
