"""Subset selection on a number: a few distinct answers, among which the true one is likelier."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.mechanisms.parts.randomness import Coins

_COIN_VALUES = 2**53  # a coin is a whole multiple of one over this
# Rounds a half up even if `exp` is off in its last digit, as it may be in another language.
_HALF = 0.500000001


@dataclass(frozen=True)
class Subsets:
    """Sends `size` distinct numbers below `choices`, which must be 2 or more.

    Each subset that holds the true number is e^epsilon times as likely as each that does not.
    """

    choices: int
    epsilon: float

    @property
    def size(self) -> int:
        """The size with about the least variance. docs/wire-format.md fixes its rounding."""
        return max(1, math.floor(self.choices / (math.exp(self.epsilon) + 1) + _HALF))

    @property
    def missed(self) -> float:
        """The probability that the true number is not sent."""
        left_out = self.choices - self.size
        return left_out / (self.size * math.exp(self.epsilon) + left_out)

    @property
    def truth(self) -> float:
        """The probability that the true number is sent."""
        return 1 - self.missed

    @property
    def other(self) -> float:
        """The probability that any one false number is sent."""
        return (self.size - 1 + self.missed) / (self.choices - 1)

    def randomize(self, truth: Ints, coins: Coins) -> Ints:
        """A row for each client, in ascending order so that no place gives the truth away."""
        sent = _distinct(coins, len(truth), self.size, self.choices - 1)
        sent += sent >= truth[:, None]
        # Testing the probability of a miss makes any rounding err towards more noise.
        tells = np.flatnonzero(coins.fresh(len(truth)) >= self.missed)
        sent[tells, _below(coins, len(truth), self.size)[tells]] = truth[tells]
        sent.sort(axis=1)
        return sent


def _distinct(coins: Coins, rows: int, size: int, choices: int) -> Ints:
    """Uniform subsets. Repeats are drawn again, which treats all numbers alike."""
    drawn = _below(coins, rows * size, choices).reshape(rows, size)
    unfinished, part = np.arange(rows), drawn
    while len(part):
        part.sort(axis=1)
        repeated = part[:, 1:] == part[:, :-1]
        part[:, 1:][repeated] = _below(coins, int(repeated.sum()), choices)
        drawn[unfinished] = part
        changed = repeated.any(axis=1)
        unfinished, part = unfinished[changed], part[changed]
    return drawn


def _below(coins: Coins, count: int, choices: int) -> Ints:
    """Exactly uniform numbers. The few coins that would favour some of them are drawn again."""
    numbers = (coins.fresh(count) * _COIN_VALUES).astype(np.int64) // (_COIN_VALUES // choices)
    if (spare := numbers >= choices).any():
        numbers[spare] = _below(coins, int(spare.sum()), choices)
    return numbers
