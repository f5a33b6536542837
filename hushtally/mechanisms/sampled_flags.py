"""Sampled flags: answer, for one listed item chosen at random, whether the set holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.domains import Choice, Domain, ItemSet
from hushtally.mechanisms.parts.item_sets import check_items, flattened
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.response import Response
from hushtally.mechanisms.parts.values import positions_in


@dataclass(frozen=True, kw_only=True)
class SampledFlags(LocallyPrivate):
    """A report is an item's position and one bit. The tally has a cell for each item and bit.

    The position does not depend on the set, and the bit is randomized response. So a report is at
    most e^epsilon times as likely for one set as for any other.
    """

    name = "sampled_flags"

    values: tuple[str, ...]

    def __post_init__(self) -> None:
        check_items(self.values, "values", at_least=1)
        super().__post_init__()

    @cached_property
    def domain(self) -> Domain:
        return ItemSet(Choice(self.values))

    @property
    def layout(self) -> Layout:
        return Layout(positions=len(self.values), bits=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.values), 2

    @property
    def sensitivity(self) -> int:
        return 1

    @property
    def response(self) -> Response:
        return Response(2, self.local_epsilon)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        items, sizes = flattened(values)
        listed = len(self.values)
        pairs = np.repeat(np.arange(len(values)), sizes) * listed + positions_in(self.values, items)
        index = pick(coins.fresh(len(held)), listed)
        holds = np.isin(held.astype(np.int64) * listed + index, pairs).astype(np.int64)
        bits = self.response.randomize(holds, coins)[:, None] == 1
        return Payloads.of(len(held), index=index, bits=bits)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        position = payloads.index.astype(np.int64) * 2 + payloads.bits[:, 0]
        cells += np.bincount(position, minlength=cells.size).reshape(cells.shape)
