"""Apple's Hadamard count mean sketch: one bit of the hashed row's Hadamard transform."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Bools, Floats, Ints
from hushtally.errors import require
from hushtally.mechanisms.parts.evidence import (
    ANY_TWO,
    Evidence,
    clues_from,
    own_buckets,
    truth_rate,
)
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.sketch import Sketch, Support


@dataclass(frozen=True, kw_only=True)
class HadamardSketch(Sketch):
    name = "hadamard_sketch"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.columns.bit_count() == 1, "columns", "must be a power of two, such as 1024")

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.rows, positions=self.columns, bits=1)

    @property
    def support(self) -> Support:
        c = 1 / math.tanh(self.local_epsilon / 2)
        return Support(c, 0, c**2 - 1 / self.columns**2, -1)

    @property
    def cell_shape(self) -> tuple[int, ...]:
        return (self.rows * self.columns + 1,)

    @property
    def cell_sensitivity(self) -> int:
        return 2

    @property
    def cells_read(self) -> int:
        return self.rows * self.columns

    def randomize(self, row: Ints, column: Ints, coins: Coins) -> Payloads:
        index = pick(coins.fresh(len(row)), self.columns)
        flipped = coins.fresh(len(row)) < 1 / (1 + math.exp(self.local_epsilon))
        sent = _is_plus(index, column) ^ flipped
        return Payloads.of(len(row), cohort=row, index=index, bits=sent[:, None])

    def supporters(self, payloads: Payloads, columns: Ints) -> Ints:
        agree = _is_plus(payloads.index[:, None], columns) == payloads.bits.astype(np.bool_)
        supporting: Ints = agree.sum(axis=0)
        return supporting

    def tally_cells(self, payloads: Payloads, cells: Ints) -> None:
        position = payloads.cohort.astype(np.int64) * self.columns + payloads.index
        np.add.at(cells, position, payloads.bits[:, 0].astype(np.int64) * 2 - 1)
        cells[-1] += len(payloads)

    def to_signs(self, cells: Floats) -> tuple[Floats, float]:
        # A Hadamard matrix is the Kronecker product of two small ones.
        high = 1 << (self.columns.bit_length() // 2)
        blocks = cells[:-1].reshape(self.rows, high, -1)
        signs = _hadamard(high) @ blocks @ _hadamard(self.columns // high)
        return signs.reshape(self.rows, self.columns), float(cells[-1])

    def evidence(self) -> Evidence:
        def clues(sent: Payloads, value: str) -> Ints:
            parity = np.bitwise_count(sent.index & own_buckets(sent, value, self.columns)) & 1
            return clues_from(parity != sent.bits[:, 0])

        return Evidence(ANY_TWO, clues, truth_rate(self.epsilon))


def _is_plus(a: Ints, b: Ints) -> Bools:
    even: Bools = np.bitwise_count(a & b) & 1 == 0
    return even


def _hadamard(size: int) -> Floats:
    return np.where(_is_plus(np.arange(size)[:, None], np.arange(size)), 1.0, -1.0)
