"""Randomized response: send the truth, or else one of the other listed values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.estimators.estimate import Estimate, Noise, Traits
from hushtally.mechanisms.interface import LocallyPrivate, check_listed, positions_in
from hushtally.mechanisms.parts.evidence import Evidence, clues_from, truth_rate
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.response import Response


@dataclass(frozen=True, kw_only=True)
class RandomizedResponse(LocallyPrivate):
    name = "randomized_response"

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
    def _response(self) -> Response:
        return Response(len(self.values), self.local_epsilon)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        truth = positions_in(self.values, values)[held]
        return Payloads.of(len(held), index=self._response.randomize(truth, coins))

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        np.add.at(cells, payloads.index, 1)

    def estimate(self, cells: Floats, noise: Noise) -> Estimate:
        p, q = self._response.truth, self._response.other
        total, traits = float(cells.sum()), self.traits(noise.repeats)
        reports = max(total, 0)
        raw = (cells - total * q) / (p - q)
        absent, release = self.variances(reports, noise.variance)
        return Estimate(
            values=self.values,
            total=total,
            raw=raw,
            local_variance=absent + raw.clip(0, reports) * traits.holder_variance,
            absent_variance=absent,
            release_variance=release,
            largest_weight=traits.largest_weight,
            skew=traits.skew,
            complete=True,
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        p, q = self._response.truth, self._response.other
        # The total is the sum of the cells, so each estimate reads them all.
        weights = math.hypot(1 - q, q * math.sqrt(len(self.values) - 1))
        return reports * q * (1 - q) / (p - q) ** 2, cell_variance * (weights / (p - q)) ** 2

    def traits(self, repeats: int) -> Traits:
        p, q = self._response.truth, self._response.other
        return Traits(
            holder_variance=(1 - p - q) / (p - q),
            largest_weight=(1 - q) / (p - q),
            skew=(1 - 2 * q) / (p - q),
        )

    def evidence(self) -> Evidence:
        return Evidence(
            self.values[:2],
            lambda sent, value: clues_from(sent.index == self.values.index(value)),
            truth_rate(self.epsilon, len(self.values)),
        )
