"""Randomized response on a number, the step that several mechanisms end with."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.mechanisms.parts.randomness import Coins, pick


@dataclass(frozen=True)
class Response:
    choices: int
    epsilon: float

    @property
    def other(self) -> float:
        """The probability of each false answer."""
        return 1 / (math.exp(self.epsilon) + self.choices - 1)

    @property
    def truth(self) -> float:
        return math.exp(self.epsilon) * self.other

    def randomize(self, truth: Ints, coins: Coins) -> Ints:
        # Testing the small probability makes any rounding err towards more noise.
        lies = coins.fresh(len(truth)) < self.other * (self.choices - 1)
        shift = 1 + pick(coins.fresh(len(truth)), self.choices - 1)
        return np.where(lies, (truth + shift) % self.choices, truth)
