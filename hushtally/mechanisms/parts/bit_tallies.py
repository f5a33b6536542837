"""The two ways to sum reports that have a bit for each listed value, and the choice between them.

The plain tally sums signs, so that a report moves every cell. The clipped tally sums ones, and a
report with more ones than the kind's size adds only to the count of reports.
"""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.tally_kinds import CLIPPED, PLAIN, TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TallyRule

_LEAST_KEPT = 0.01  # of the reports; a tally that keeps fewer is not considered


@dataclass(frozen=True)
class BitTally(TallyRule):
    """Rows of a cell for each bit and a count of reports."""

    rows: int
    bits: int
    kind: TallyKind

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, self.bits + 1)

    @property
    def sensitivities(self) -> tuple[int, int]:
        moved = (min(self.kind.size, self.bits) if self.kind.name == CLIPPED else self.bits) + 1
        return moved, moved  # each of these cells moves by 1

    def add(self, payloads: Payloads, cells: Ints) -> None:
        if self.kind.name != CLIPPED:
            payloads.add_signs(cells)
            return
        weights = np.bitwise_count(payloads.bits).sum(axis=1, dtype=np.int64)
        signs = np.zeros_like(cells)
        payloads.take(weights <= self.kind.size).add_signs(signs)
        cells[:, :-1] += (signs[:, :-1] + signs[:, -1:]) // 2
        cells[:, -1] += np.bincount(payloads.cohort, minlength=len(cells))


def clipped_rates(rates: BitRates, bits: int) -> tuple[Floats, Floats]:
    """For each size from 0, the chance that a report adds 1 to another value's cell and to its own.

    Both are the same whichever value the client holds, so clipping leaves the estimate unbiased.
    """
    p, q = rates.when_clear, rates.when_set
    chances = _binomial(bits - 2, p)
    # The chance that the other bits leave room for one more 1, and for two more.
    room = np.concatenate([[0, 0], chances.cumsum() / chances.sum(), [1]])
    for_one, for_two = room[1:], room[:-1]
    return p * (q * for_two + (1 - q) * for_one), q * (p * for_two + (1 - p) * for_one)


def clipped_pair_rates(rates: BitRates, bits: int, size: int) -> tuple[float, float]:
    """The chance that a report adds 1 to two given cells, if neither is its own and if one is."""
    p, q = rates.when_clear, rates.when_set

    def at_most(ones: int, among: int) -> float:
        return float(_binomial(max(among, 0), p)[: max(ones + 1, 0)].sum())

    room = q * at_most(size - 3, bits - 3) + (1 - q) * at_most(size - 2, bits - 3)
    return p * p * room, p * q * at_most(size - 2, bits - 2)


def _binomial(bits: int, p: float) -> Floats:
    """The chance of each number of ones among independent bits."""
    ones = np.arange(bits)
    steps = np.log((bits - ones) / (ones + 1)) + math.log(p) - math.log1p(-p)
    return np.asarray(np.exp(bits * math.log1p(-p) + np.append(0, steps.cumsum())))


def least_noise_bit_tally(rates: BitRates, bits: int, goal: TallyGoal) -> TallyKind:
    """The plain tally, or the clipped one of the best size."""
    if bits < 2:
        return PLAIN

    def error(clear: float, held: float, weights: float, moved: int) -> float:
        local = goal.reports * (clear * (1 - clear) * (bits - 1) + held * (1 - held)) / bits
        cell = goal.cell_variance(moved, moved)
        return goal.error((local + cell * weights) / (held - clear) ** 2, cell)

    p, q = rates.when_clear, rates.when_set
    errors = {PLAIN: error(p, q, (1 + (1 - 2 * p) ** 2) / 4, bits + 1)}
    clear, held = clipped_rates(rates, bits)
    kept = (held - clear) / rates.gap
    # Beyond the first size that keeps nearly every report, a larger one only adds noise.
    for size in range(int((kept < _LEAST_KEPT).sum()), int((kept < 1 - 1e-6).sum()) + 1):
        errors[TallyKind(CLIPPED, size)] = error(
            clear[size], held[size], 1 + clear[size] ** 2, size + 1
        )
    return min(errors, key=errors.__getitem__)
