"""The estimator of dBitFlip."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.consistency import norm_sub
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.plausibility import Sum, is_outside
from hushtally.estimators.quantiles import RunningSums
from hushtally.mechanisms.d_bit_flip import DBitFlip


class DBitFlipEstimator(Estimator[DBitFlip]):
    """Counts each bucket from the clients that sampled it, scaled up to all clients."""

    @property
    def listed(self) -> list[str]:
        if not self.mechanism.maximum:
            return [str(bucket) for bucket in range(self.mechanism.buckets)]
        edges = [
            f"{edge:.10g}"
            for edge in np.linspace(0, self.mechanism.maximum, self.mechanism.buckets + 1)
        ]
        return [f"[{a}, {b}{']' if b == edges[-1] else ')'}" for a, b in pairwise(edges)]

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        total, odds, scale = (
            float(cells.sum()) / self.mechanism.d,
            self.mechanism.odds,
            self.mechanism.buckets / self.mechanism.d,
        )
        raw = scale * (odds * cells[:, 1] - cells[:, 0]) / (odds - 1)
        absent, release = self.variances(max(total, 0), noise.variance)
        profile = self.error_profile(noise.repeats)
        held = raw.clip(0, max(total, 0)) * profile.holder_variance
        return Estimate(
            values=self.listed,
            total=total,
            raw=raw,
            local_variance=profile.repetition * (absent + held),
            absent_variance=profile.repetition * absent,
            release_variance=release,
            largest_weight=profile.largest_weight,
            skew=profile.skew,
            complete=True,
            total_covariance=noise.variance * scale / self.mechanism.d,
        )

    @property
    def is_ordered(self) -> bool:
        return True

    def running_sums(self, cells: Floats, noise: TallyNoise) -> RunningSums:
        """Shifts all counts alike to add up to the total, which has no local noise."""
        found, buckets = self.estimate(cells, noise), self.mechanism.buckets
        part = np.arange(buckets + 1) / buckets
        counts = found.raw + (found.total - found.raw.sum()) / buckets
        held = np.append(0, norm_sub(found.raw, found.total).cumsum())
        # A sum weighs each raw count below its edge by 1 - part, and each other one by -part.
        squares = buckets * part * (1 - part)
        holders = held * (1 - part) ** 2 + (held[-1] - held) * part**2
        profile = self.error_profile(noise.repeats)
        of_total = self.total_variance(noise.variance)
        return RunningSums(
            edges=np.linspace(0, self.mechanism.maximum or buckets, buckets + 1),
            below=np.append(0, counts.cumsum()),
            variance=squares * (found.absent_variance + found.release_variance)
            + holders * profile.holder_variance * profile.repetition
            + part**2 * of_total,
            total_covariance=part * of_total,
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        flipped, d = 1 / (self.mechanism.odds + 1), self.mechanism.d
        yield from plausibility.implausible_answers(cells, (flipped, 1 - flipped), noise)
        ones = Sum(amount=cells[:, 1].sum(), squares=len(cells))
        sent = Sum(amount=cells.sum(), squares=cells.size)
        if is_outside(ones, sent, (flipped, flipped + (1 - 2 * flipped) / d), noise):
            yield plausibility.WRONG_BIT_COUNT
        sizes = Sum(amount=cells.sum(axis=1), squares=2)
        yield from plausibility.uneven_groups(sizes, "buckets' samples", noise)

    def decoding_cost(self) -> DecodingCost:
        return replace(super().decoding_cost(), cure="lower `buckets`")

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        odds, scale = self.mechanism.odds, self.mechanism.buckets / self.mechanism.d
        release = cell_variance * scale**2 * (odds**2 + 1)
        return reports * scale * odds / (odds - 1) ** 2, release / (odds - 1) ** 2

    def error_profile(self, repeats: int) -> ErrorProfile:
        odds, scale = self.mechanism.odds, self.mechanism.buckets / self.mechanism.d
        # All of a client's noise is remembered, so repeating it averages nothing out.
        return ErrorProfile(
            holder_variance=scale - 1,
            largest_weight=scale * odds / (odds - 1),
            skew=scale * repeats,
            repetition=repeats,
        )

    def total_variance(self, cell_variance: float) -> float:
        return super().total_variance(cell_variance) / self.mechanism.d**2
