"""A padded set: always `max_items` different cells, each by randomized response."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_range
from hushtally.errors import require
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.domains import Choice, Domain, ItemSet
from hushtally.mechanisms.parts.item_sets import check_items, flattened, kept_positions
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.response import Response
from hushtally.mechanisms.parts.values import positions_in


@dataclass(frozen=True, kw_only=True)
class PaddedSet(LocallyPrivate):
    """The cells are the items, and then `max_items` pads. Each cell has an envelope of its own.

    A set is cut at random, or filled up with pads, to `max_items` cells. Each is randomized, and
    the lowest unused pads replace repeats. So a report adds one to exactly `max_items` cells.
    """

    name = "padded_set"
    can_be_relayed = True

    values: tuple[str, ...]
    max_items: int

    def __post_init__(self) -> None:
        require(
            bool(self.relay),
            "relay",
            "is missing, and padded_set works only through a relay; name one, or use "
            "sampled_flags or set_hashing",
        )
        check_items(self.values, "values", at_least=1)
        check_range(self.max_items, "max_items", 1, 64)
        super().__post_init__()

    @cached_property
    def domain(self) -> Domain:
        return ItemSet(Choice(self.values))

    @property
    def epsilon(self) -> float:
        return self.max_items * self.local_epsilon

    @property
    def envelopes(self) -> int:
        return self.max_items

    @property
    def response(self) -> Response:
        return Response(len(self.values) + self.max_items, self.local_epsilon)

    @property
    def rates(self) -> tuple[float, float]:
        """The probability that an item is sent if it was not kept, and if it was."""
        missed, draws = 1 - self.response.other, self.max_items
        return 1 - missed**draws, 1 - (1 - self.response.truth) * missed ** (draws - 1)

    @property
    def layout(self) -> Layout:
        return Layout(samples=self.max_items, sampled_from=self.response.choices, ascending=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.response.choices,)

    @property
    def sensitivity(self) -> int:
        return self.max_items

    @property
    def squared_sensitivity(self) -> int:
        return self.max_items

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        items, sizes = flattened(values)
        firsts, size = np.cumsum(sizes) - sizes, sizes[held][:, None]
        kept = np.sort(kept_positions(sizes[held], self.max_items, coins), axis=1)
        truth = len(self.values) + kept - size  # the lowest pads, in the slots without an item
        client, slot = np.nonzero(kept < size)
        listed = positions_in(self.values, items)
        truth[client, slot] = listed[firsts[held[client]] + kept[client, slot]]
        sent = self.response.randomize(truth.ravel(), coins).reshape(truth.shape)
        return Payloads.of(len(held), indexes=self._without_repeats(sent))

    def _without_repeats(self, sent: Ints) -> Ints:
        sent, first_pad = np.sort(sent, axis=1), len(self.values)
        is_repeat = np.diff(sent, axis=1, prepend=-1) == 0
        is_unused = np.ones(sent.shape, np.bool_)
        client, slot = np.nonzero(sent >= first_pad)
        is_unused[client, sent[client, slot] - first_pad] = False
        is_needed = is_unused.cumsum(axis=1) <= is_repeat.sum(axis=1, keepdims=True)
        sent[is_repeat] = first_pad + np.nonzero(is_unused & is_needed)[1]
        return np.sort(sent, axis=1)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        cells += np.bincount(payloads.indexes.ravel(), minlength=len(cells))
