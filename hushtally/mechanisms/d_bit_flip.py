"""Microsoft's dBitFlip: a remembered, randomized bit for each of a few buckets of a counter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.estimators.estimate import Estimate, Noise, Traits
from hushtally.mechanisms.interface import LocallyPrivate, check_maximum, check_range, numbers_in
from hushtally.mechanisms.parts.evidence import Evidence, clues_from, truth_rate
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins


@dataclass(frozen=True, kw_only=True)
class DBitFlip(LocallyPrivate):
    """Equal buckets from 0 to `maximum`. Without one, a value is its bucket's number."""

    name = "d_bit_flip"

    buckets: int
    d: int
    maximum: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.buckets, "buckets", 2, 4096)
        check_range(self.d, "d", 1, self.buckets)
        check_maximum(self.maximum or 1)

    @property
    def epsilon(self) -> float:
        """Two values differ in two buckets, and a single bit can show only one of them."""
        return self.local_epsilon / 2 if self.d == 1 else self.local_epsilon

    @property
    def lifetime_epsilon(self) -> float:
        return self.epsilon

    @property
    def layout(self) -> Layout:
        return Layout(bits=self.d, samples=self.d, sampled_from=self.buckets)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.buckets, 2)

    @property
    def sensitivity(self) -> int:
        return self.d

    @property
    def listed(self) -> list[str]:
        if not self.maximum:
            return [str(bucket) for bucket in range(self.buckets)]
        edges = [f"{edge:.10g}" for edge in np.linspace(0, self.maximum, self.buckets + 1)]
        return [f"[{a}, {b}{']' if b == edges[-1] else ')'}" for a, b in pairwise(edges)]

    @property
    def _odds(self) -> float:
        return math.exp(self.local_epsilon / 2)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        top = self.maximum or self.buckets
        scaled = numbers_in(values, top) * self.buckets / top
        bucket = scaled.astype(np.int64).clip(0, self.buckets - 1)[held]
        order = coins.remembered("buckets", [""] * len(held), self.buckets).argsort(axis=1)
        sampled = np.sort(order[:, : self.d], axis=1)
        flipped = coins.remembered("bits", bucket.tolist(), self.d) < 1 / (self._odds + 1)
        return Payloads.of(len(held), indexes=sampled, bits=(sampled == bucket[:, None]) ^ flipped)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        positions = payloads.indexes.astype(np.int64) * 2 + payloads.unpacked(self.d)
        cells += np.bincount(positions.ravel(), minlength=cells.size).reshape(cells.shape)

    def estimate(self, cells: Floats, noise: Noise) -> Estimate:
        total, odds, scale = float(cells.sum()) / self.d, self._odds, self.buckets / self.d
        raw = scale * (odds * cells[:, 1] - cells[:, 0]) / (odds - 1)
        absent, release = self.variances(max(total, 0), noise.variance)
        traits = self.traits(noise.repeats)
        held = raw.clip(0, max(total, 0)) * traits.holder_variance
        return Estimate(
            values=self.listed,
            total=total,
            raw=raw,
            local_variance=traits.repetition * (absent + held),
            absent_variance=traits.repetition * absent,
            release_variance=release,
            largest_weight=traits.largest_weight,
            skew=traits.skew,
            complete=True,
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        odds, scale = self._odds, self.buckets / self.d
        release = cell_variance * scale**2 * (odds**2 + 1)
        return reports * scale * odds / (odds - 1) ** 2, release / (odds - 1) ** 2

    def traits(self, repeats: int) -> Traits:
        odds, scale = self._odds, self.buckets / self.d
        # All of a client's noise is remembered, so repeating it averages nothing out.
        return Traits(
            holder_variance=scale - 1,
            largest_weight=scale * odds / (odds - 1),
            skew=scale * repeats,
            repetition=repeats,
        )

    def total_variance(self, cell_variance: float) -> float:
        return super().total_variance(cell_variance) / self.d**2

    def evidence(self) -> Evidence:
        bucket_of = {"0": 0, str(self.maximum or self.buckets): self.buckets - 1}

        def clues(sent: Payloads, value: str) -> Ints:
            signs = clues_from(sent.unpacked(self.d) == 1) * (sent.indexes == bucket_of[value])
            own: Ints = signs.sum(axis=1, keepdims=True)
            return own

        return Evidence(tuple(bucket_of), clues, truth_rate(self.local_epsilon / 2))
