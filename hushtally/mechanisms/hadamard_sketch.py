"""Apple's Hadamard count mean sketch: one bit of the hashed row's Hadamard transform."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.errors import require
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.hadamard import is_plus, transformed
from hushtally.mechanisms.parts.payloads import Groups, Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.tally_rules import TallyRule
from hushtally.mechanisms.sketch import ColumnWeights, Sketch

_SIGNS_PER_STEP = 1 << 15


@dataclass(frozen=True)
class _SignTally(TallyRule):
    """A sum of signs for each row and position, and then a count of reports."""

    rows: int
    columns: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows * self.columns + 1,)

    @property
    def sensitivities(self) -> tuple[int, int]:
        return 2, 2

    def add(self, payloads: Payloads, cells: Ints) -> None:
        position = payloads.cohort.astype(np.int64) * self.columns + payloads.index
        np.add.at(cells, position, payloads.bits[:, 0].astype(np.int64) * 2 - 1)
        cells[-1] += len(payloads)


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
    def cell_tally(self) -> TallyRule:
        return _SignTally(self.rows, self.columns)

    @property
    def cells_read(self) -> int:
        return self.rows * self.columns

    @property
    def rates(self) -> BitRates:
        return BitRates(1 / 2, 1 / (1 + math.exp(-self.local_epsilon)))

    def row_signs(self, payloads: Payloads, groups: Groups) -> Ints:
        position = groups.cells(payloads.index, self.columns)
        signs = 2.0 * payloads.bits[groups.order, 0] - 1
        cells = np.asarray(np.bincount(position, signs, len(groups) * self.columns), np.float64)
        # Every sum is a whole number no larger than the number of reports, so floats are exact.
        return transformed(cells.reshape(-1, self.columns)).astype(np.int64)

    def randomize(self, row: Ints, column: Ints, coins: Coins) -> Payloads:
        index = pick(coins.fresh(len(row)), self.columns)
        flipped = coins.fresh(len(row)) < 1 / (1 + math.exp(self.local_epsilon))
        sent = is_plus(index, column) ^ flipped
        return Payloads.of(len(row), cohort=row, index=index, bits=sent[:, None])

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        listed, rows = len(self.candidates), min(len(payloads), self.rows)
        has_many = len(payloads) * listed >= rows * (listed + 2 * self.columns)
        if has_many or not self.tallies_candidates:
            super().tally(payloads, cells)
            return
        # With so few reports, reading each one's signs takes less than transforming their rows.
        step = max(_SIGNS_PER_STEP // len(cells), 1)
        for first in range(0, len(payloads), step):
            some = payloads.take(slice(first, first + step))
            plus = is_plus(some.index[:, None], self.columns_of(some.cohort, slice(None)))
            cells[:-1] += 2 * (plus == some.bits.astype(np.bool_)).sum(axis=0) - len(some)
        cells[-1] += self._count_step * len(payloads)
