"""Subset selection: send a few of the listed values, which probably include the true one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_listed
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.subsets import Subsets
from hushtally.mechanisms.parts.values import positions_in


@dataclass(frozen=True, kw_only=True)
class SubsetSelection(LocallyPrivate):
    """A report is the positions of a fixed number of values. The tally counts each position."""

    name = "subset_selection"

    values: tuple[str, ...]

    def __post_init__(self) -> None:
        check_listed(self.values, "values", at_least=2)
        super().__post_init__()

    @property
    def subsets(self) -> Subsets:
        return Subsets(len(self.values), self.local_epsilon)

    @property
    def layout(self) -> Layout:
        return Layout(samples=self.subsets.size, sampled_from=len(self.values), ascending=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.values),)

    @property
    def sensitivity(self) -> int:
        return self.subsets.size

    @property
    def squared_sensitivity(self) -> int:
        return self.subsets.size

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        truth = positions_in(self.values, values)[held]
        return Payloads.of(len(held), indexes=self.subsets.randomize(truth, coins))

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        cells += np.bincount(payloads.indexes.ravel(), minlength=len(cells))
