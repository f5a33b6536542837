"""A number's distribution: a report names its bucket, or its group of buckets, among decoys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.errors import ConfigError, require
from hushtally.mechanisms.interface import LocallyPrivate, Parameter
from hushtally.mechanisms.parts.domains import NO_NUMBER, Domain, Range
from hushtally.mechanisms.parts.edges import listed_edges, spaced_edges
from hushtally.mechanisms.parts.payloads import NO_INDEX, Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.response import Response
from hushtally.mechanisms.parts.subsets import Subsets
from hushtally.mechanisms.parts.values import numbers_in

_DEFAULT_BUCKETS = 64


@dataclass(frozen=True, kw_only=True)
class Histogram(LocallyPrivate):
    """A client picks one of two levels, whatever its value, and answers it by subset selection.

    Cohort 0 is the buckets, and cohort 1 is groups of neighbouring buckets. The tally has a cell
    for each bucket and then one for each group, which counts the reports that name it.
    With default = "none", the devices without a number have a last bucket and a last group.
    A relayed one has no groups: a report is one bucket, by randomized response.
    """

    name = "histogram"
    can_be_relayed = True

    minimum: float | None = None
    maximum: float | None = None
    scale: str | None = None
    buckets: int | None = None
    edges: tuple[float, ...] | None = None
    default: str | None = None  # the metric's, if that is "none". A number adds no bucket

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.bucket_edges  # checks the keys

    @property
    def has_none(self) -> bool:
        return self.default == NO_NUMBER

    @cached_property
    def bucket_edges(self) -> tuple[float, ...]:
        """The key `edges`, or the edges that the other four keys give."""
        if self.edges is not None:
            for key in ("minimum", "maximum", "scale", "buckets"):
                require(getattr(self, key) is None, key, "cannot be set beside `edges`; remove one")
            return listed_edges(self.edges)
        if self.minimum is None or self.maximum is None:
            key = "minimum" if self.minimum is None else "maximum"
            raise ConfigError(f"{key}: is missing; set `minimum` and `maximum`, or list `edges`")
        scale = "linear" if self.scale is None else self.scale
        buckets = _DEFAULT_BUCKETS if self.buckets is None else self.buckets
        return spaced_edges(self.minimum, self.maximum, scale, buckets)

    @property
    def group_size(self) -> int:
        """The number of buckets in each group. The last group may have fewer."""
        return math.isqrt(len(self.bucket_edges) - 1)

    @cached_property
    def group_of(self) -> Ints:
        """Each bucket's group."""
        groups = np.arange(len(self.bucket_edges) - 1) // self.group_size
        return np.append(groups, groups[-1] + 1) if self.has_none else groups

    @cached_property
    def levels(self) -> tuple[Subsets, Subsets]:
        """The randomizers of the buckets and of the groups."""
        buckets, groups = len(self.group_of), int(self.group_of[-1]) + 1
        return Subsets(buckets, self.local_epsilon), Subsets(groups, self.local_epsilon)

    @property
    def response(self) -> Response:
        """The randomizer of a relayed histogram."""
        return Response(self.possible_values, self.local_epsilon)

    @property
    def layout(self) -> Layout:
        if self.relay:
            return Layout(positions=self.possible_values)
        return Layout(
            cohorts=2,
            samples=self.levels[0].size,
            sampled_from=self.levels[0].choices,
            ascending=True,
            by_cohort=tuple((level.size, level.choices) for level in self.levels),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.possible_values if self.relay else sum(each.choices for each in self.levels),)

    @property
    def sensitivity(self) -> int:
        return 1 if self.relay else max(level.size for level in self.levels)

    @property
    def squared_sensitivity(self) -> int:
        return self.sensitivity

    @cached_property
    def domain(self) -> Domain:
        return Range(self.bucket_edges[0], self.bucket_edges[-1], self.has_none)

    @property
    def possible_values(self) -> int:
        return self.levels[0].choices

    def _own_parameters(self) -> dict[str, Parameter]:
        """A client needs only the edges, however the configuration spells them."""
        return {
            "local_epsilon": self.local_epsilon,
            "edges": self.bucket_edges,
            **({"default": NO_NUMBER} if self.has_none else {}),
        }

    def buckets_of(self, values: Sequence[str]) -> Ints:
        """For a number, how many inner edges are at or below it. "none" comes after them all."""
        edges, is_none = self.bucket_edges, [self.has_none and e == NO_NUMBER for e in values]
        texts = ["0" if lacks else each for each, lacks in zip(values, is_none, strict=True)]
        numbers = numbers_in(texts, edges[-1], minimum=edges[0])
        return np.where(is_none, len(edges) - 1, np.searchsorted(edges[1:-1], numbers, "right"))

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        bucket = self.buckets_of(values)[held]
        if self.relay:
            return Payloads.of(len(held), index=self.response.randomize(bucket, coins))
        cohort = pick(coins.fresh(len(held)), 2)
        indexes = np.full((len(held), self.layout.samples), NO_INDEX, np.int64)
        for number, truth in enumerate((bucket, self.group_of[bucket])):
            level, chosen = self.levels[number], cohort == number
            indexes[chosen, : level.size] = level.randomize(truth[chosen], coins)
        return Payloads.of(len(held), cohort=cohort, indexes=indexes)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        if self.relay:
            np.add.at(cells, payloads.index, 1)
            return
        buckets = self.levels[0].choices
        # The padding is counted too, in a spare cell before each level, and then left out.
        first_cell = payloads.cohort.astype(np.int64) * (buckets + 1) - NO_INDEX
        position = payloads.indexes + first_cell[:, None]
        counts = np.bincount(position.ravel(), minlength=len(cells) + 2)
        cells[:buckets] += counts[1 : buckets + 1]
        cells[buckets:] += counts[buckets + 2 :]
