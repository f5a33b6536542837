"""Where an array encoder gets its coins."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from hushtally.base.arrays import Floats, Ints


class Coins(Protocol):
    """Uniform numbers in [0, 1). The first axis runs over clients."""

    def fresh(self, *shape: int) -> Floats:
        """Numbers that are drawn anew for each report."""

    def remembered(self, purpose: str, keys: Sequence[object], width: int) -> Floats:
        """A row for each key: the same whenever one client asks with that purpose and key."""


def pick(uniform: Floats, choices: int | Ints) -> Ints:
    """Turns coins into whole numbers below `choices`."""
    return (uniform * choices).astype(np.int64)


def lasting_choice(coins: Coins, purpose: str, clients: int, choices: int) -> Ints:
    """A choice that each client makes once, whatever its value, such as its cohort."""
    return pick(coins.remembered(purpose, [""] * clients, 1)[:, 0], choices)


class SimulatedCoins:
    """Many new clients' coins. Reusing a `memory` seed brings the same clients back."""

    def __init__(
        self, generator: "np.random.Generator", memory: "np.random.Generator | None" = None
    ) -> None:
        self._generator = generator
        self._memory = memory or generator

    def fresh(self, *shape: int) -> Floats:
        return self._generator.random(shape)

    def remembered(self, purpose: str, keys: Sequence[object], width: int) -> Floats:
        return self._memory.random((len(keys), width))
