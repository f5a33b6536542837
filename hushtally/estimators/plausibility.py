"""Tests whether a noisy tally could have come from honest clients, whatever values they hold.

Each test compares a count with the range of rates that the mechanism allows. The margin is
Bernstein's bound on the local and the release noise together, so it assumes no normal tails.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators.estimate import TallyNoise
from hushtally.mechanisms.parts.bit_rates import BitRates

# Honest data exceeds one bound with a chance below exp(-36). A result has fewer than 2^31 bounds,
# so it exceeds any of them less than once in a million times.
_EXPONENT = 36
_UNEVEN = 2  # the factor by which a cohort's size may differ from the mean, beyond chance

ONE_ANSWER = "an answer is sent more or less often than the local epsilon allows"
WRONG_BIT_COUNT = "the reports have too many or too few bits set"
TOO_MUCH_SUPPORT = "more reports support one value than if every client held it"


@dataclass(frozen=True, kw_only=True)
class Sum:
    """Weighted sums of cells, and how much release noise each of them collects."""

    amount: Floats | float
    squares: float = 1  # the sum of the squared weights
    weight: float = 1  # the largest weight


def is_outside(hits: Sum, trials: Sum, rates: tuple[float, float], noise: TallyNoise) -> bool:
    """Whether any count of hits is too small or too large for a rate in this range.

    Up to `noise.repeats` trials may depend on each other in any way.
    """
    tail = math.sqrt(noise.largest_draw / 2 + 1 / 12)  # the scale of one draw's exponential tail

    def margin(variance: Floats | float, scale: float) -> Floats:
        return np.asarray(np.sqrt(2 * _EXPONENT * variance) + _EXPONENT * scale)

    hidden = margin(trials.squares * noise.variance, trials.weight * tail)
    most_trials = np.maximum(trials.amount + hidden, 0)
    for sign, rate in ((-1, min(rates)), (1, min(max(rates), 1))):
        squares = (math.sqrt(hits.squares) + rate * math.sqrt(trials.squares)) ** 2
        variance = most_trials * rate * (1 - rate) * noise.repeats + squares * noise.variance
        scale = max(noise.repeats / 3, (hits.weight + rate * trials.weight) * tail)
        if (sign * (hits.amount - rate * trials.amount) > margin(variance, scale)).any():
            return True
    return False


def extremes(table: Floats) -> Floats:
    """The least and the greatest of each row, which are all that a test of the row needs."""
    return np.array([table.min(axis=-1), table.max(axis=-1)])


def ones_of(signs: Floats | float, reports: Floats | float, cells: int = 1) -> Sum:
    """How many reports gave +1, from their sum of signs, which is spread over so many cells."""
    return Sum(amount=(signs + reports) / 2, squares=(cells + 1) / 4, weight=1 / 2)


def uneven_groups(sizes: Sum, groups: str, noise: TallyNoise) -> Iterator[str]:
    """Honest clients choose among these groups uniformly."""
    count = np.size(sizes.amount)
    total = Sum(amount=float(np.sum(sizes.amount)), squares=sizes.squares * count)
    if is_outside(sizes, total, (1 / _UNEVEN / count, _UNEVEN / count), noise):
        yield f"the {groups} are far too uneven in size"


def implausible_answers(
    table: Floats, rates: tuple[float, float], noise: TallyNoise
) -> Iterator[str]:
    """For rows that each count the answers of randomized response."""
    reports = Sum(amount=table.sum(axis=-1), squares=table.shape[-1])
    if is_outside(Sum(amount=extremes(table)), reports, rates, noise):
        yield ONE_ANSWER


def implausible_groups(
    table: Floats, rates: tuple[float, float], groups: str, noise: TallyNoise
) -> Iterator[str]:
    """The same, where each report chooses its row uniformly and remembers no noise."""
    yield from implausible_answers(table, rates, noise.fresh)
    sizes = Sum(amount=table.sum(axis=1), squares=table.shape[1])
    yield from uneven_groups(sizes, groups, noise.fresh)


def implausible_bits(
    cells: Floats, rates: BitRates, hashes: int, groups: str, noise: TallyNoise
) -> Iterator[str]:
    """For rows that hold sums of signs and then a count. A value sets 1 to `hashes` bits."""
    signs, reports = cells[:, :-1], cells[:, -1]
    bits, sums = signs.shape[1], signs.sum(axis=1)
    low, high = (rates.when_clear + rates.gap * each / bits for each in (1, hashes))
    for summed, count, rows in ((sums, reports, 1), (sums.sum(), reports.sum(), len(cells))):
        squares = rows * (bits + bits**2) / 4
        ones = Sum(amount=(summed + bits * count) / 2, squares=squares, weight=bits / 2)
        sent = Sum(amount=bits * count, squares=rows * bits**2, weight=bits)
        if is_outside(ones, sent, (low, high), noise):
            yield WRONG_BIT_COUNT
            break
    each_bit = ones_of(extremes(signs), reports)
    if is_outside(each_bit, Sum(amount=reports), (rates.when_clear, rates.when_set), noise):
        yield ONE_ANSWER
    yield from uneven_groups(Sum(amount=reports), groups, noise)
