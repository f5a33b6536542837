"""Randomized response: send the truth, or else one of the other listed values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_listed
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.response import Response
from hushtally.mechanisms.parts.values import positions_in


@dataclass(frozen=True, kw_only=True)
class RandomizedResponse(LocallyPrivate):
    """A report is the position of one listed value. The tally counts the reports of each."""

    name = "randomized_response"
    can_be_relayed = True

    values: tuple[str, ...]

    def __post_init__(self) -> None:
        check_listed(self.values, "values", at_least=2)
        super().__post_init__()

    @property
    def layout(self) -> Layout:
        return Layout(positions=len(self.values))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.values),)

    @property
    def sensitivity(self) -> int:
        return 1

    @property
    def response(self) -> Response:
        return Response(len(self.values), self.local_epsilon)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        truth = positions_in(self.values, values)[held]
        return Payloads.of(len(held), index=self.response.randomize(truth, coins))

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        np.add.at(cells, payloads.index, 1)
