"""The estimators of a histogram with two levels, and of a relayed one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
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
from hushtally.estimators.subset_selection import pair_rates
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.parts.domains import NO_NUMBER
from hushtally.mechanisms.parts.edges import edge_text
from hushtally.mechanisms.parts.response import Response
from hushtally.mechanisms.parts.subsets import Subsets


class HistogramEstimator(Estimator[Histogram]):
    """Fits the buckets to both levels by weighted least squares.

    The weights follow from the configuration alone. Each count is therefore a fixed weighted sum
    of the cells: it is unbiased, and its variance has an exact formula.
    """

    @cached_property
    def listed(self) -> list[str]:
        edges = list(map(edge_text, self.mechanism.bucket_edges))
        names = [f"[{a}, {b}{']' if b == edges[-1] else ')'}" for a, b in pairwise(edges)]
        return names + [NO_NUMBER] * self.mechanism.has_none

    @property
    def is_ordered(self) -> bool:
        return True

    @property
    def _of_buckets(self) -> Subsets | Response:
        return self.mechanism.levels[0]

    @cached_property
    def _total_weights(self) -> Floats:
        """What each cell counts for in the number of reports."""
        return np.concatenate([np.full(e.choices, 1 / e.size) for e in self.mechanism.levels])

    @cached_property
    def _weights(self) -> Floats:
        """A row for each bucket: what each cell counts for in its count."""
        (fine, coarse), group = self.mechanism.levels, self.mechanism.group_of
        # Half of the clients answer each level.
        buckets = np.pad(2 * _unbiasing(fine), ((0, 0), (0, coarse.choices)))
        groups = np.pad(2 * _unbiasing(coarse), ((0, 0), (fine.choices, 0)))
        sums = np.add.reduceat(buckets, np.searchsorted(group, np.arange(coarse.choices)))
        # Each bucket takes its part of the gap between the two estimates of its group.
        of_bucket, of_group = _typical_variance(fine), _typical_variance(coarse)
        part = of_bucket / (np.bincount(group) * of_bucket + of_group)
        fitted = buckets + (part[:, None] * (groups - sums))[group]
        weights: Floats = fitted + (self._total_weights - fitted.sum(axis=0)) / fine.choices
        return weights

    def _report_variances(self, weights: Floats) -> Floats:
        """The variance that one report adds to each row's weighted sum, by its client's bucket."""
        (fine, coarse), group = self.mechanism.levels, self.mechanism.group_of
        mean, square = _moments(fine, weights[:, : fine.choices])
        group_mean, group_square = _moments(coarse, weights[:, fine.choices :])
        mean = (mean + group_mean[:, group]) / 2
        variances: Floats = (square + group_square[:, group]) / 2 - mean**2
        return variances.clip(0)

    @cached_property
    def _bucket_variances(self) -> tuple[Floats, Floats, Floats]:
        """Those of the counts; from a report of the same bucket; from a typical other report."""
        table = self._report_variances(self._weights)
        own = table.diagonal()
        return table, own, (table.sum(axis=1) - own) / (len(own) - 1)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        raw, total = self._weights @ cells, float(self._total_weights @ cells)
        held, (table, own, other) = norm_sub(raw, total), self._bucket_variances
        local = table @ held
        return Estimate(
            values=self.listed,
            total=total,
            raw=raw,
            local_variance=local,
            absent_variance=(local - held * (own - other)).clip(0),
            release_variance=noise.variance * (self._weights**2).sum(axis=1),
            largest_weight=abs(self._weights).max(axis=1),
            skew=self.error_profile(1).skew,
            complete=True,
            total_covariance=noise.variance * (self._weights @ self._total_weights),
        )

    def running_sums(self, cells: Floats, noise: TallyNoise) -> RunningSums:
        """Without "none", so that the last sum is an estimate, with local noise of its own."""
        edges = np.array(self.mechanism.bucket_edges)
        weights = np.pad(self._weights.cumsum(axis=0), ((1, 0), (0, 0)))[: len(edges)]
        held = norm_sub(self._weights @ cells, float(self._total_weights @ cells))
        local = self._report_variances(weights) @ held
        covariance = noise.variance * (weights @ weights[-1])
        if self.mechanism.has_none:
            above = self._report_variances(weights[-1] - weights) @ held
            covariance += (local + local[-1] - above) / 2
        return RunningSums(
            edges=edges,
            is_log_scale=self.mechanism.scale == "log",
            below=weights @ cells,
            variance=local + noise.variance * (weights**2).sum(axis=1),
            total_covariance=covariance,
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        release = (self._weights**2).sum(axis=1).mean()
        return reports * float(self._bucket_variances[2].mean()), cell_variance * float(release)

    def error_profile(self, repeats: int) -> ErrorProfile:
        _, own, other = self._bucket_variances
        largest = float(abs(self._weights).max())
        return ErrorProfile(
            holder_variance=max(float((own - other).mean()), 0),
            largest_weight=largest,
            skew=largest * (1 - 2 * self._of_buckets.other),
        )

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance * float(self._total_weights @ self._total_weights)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        levels = self.mechanism.levels
        total = Sum(amount=estimate.total, squares=self.total_variance(1))
        for level, own in zip(levels, np.split(cells, [levels[0].choices]), strict=True):
            size = level.size
            reports = Sum(amount=own.sum() / size, squares=len(own) / size**2, weight=1 / size)
            answers = Sum(amount=plausibility.extremes(own))
            if is_outside(answers, reports, (level.other, level.truth), noise.fresh):
                yield plausibility.ONE_ANSWER
            if is_outside(reports, total, (0.5, 0.5), noise.fresh):
                yield "the two levels are far too uneven in size"

    def decoding_cost(self) -> DecodingCost:
        cost, pairs = super().decoding_cost(), self.mechanism.shape[0] ** 2
        memory = cost.memory + 100 * pairs
        return replace(cost, memory=memory, seconds=2e-7 * pairs, cure="use fewer buckets")


class RelayedHistogramEstimator(HistogramEstimator):
    """Every report is one bucket, by randomized response."""

    @property
    def _of_buckets(self) -> Response:
        return self.mechanism.response

    @cached_property
    def _total_weights(self) -> Floats:
        return np.ones(self._of_buckets.choices)

    @cached_property
    def _weights(self) -> Floats:
        return _unbiasing(self._of_buckets)

    def _report_variances(self, weights: Floats) -> Floats:
        mean, square = _moments(self._of_buckets, weights)
        return (square - mean**2).clip(0)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        rates = self._of_buckets.other, self._of_buckets.truth
        return plausibility.implausible_answers(cells, rates, noise.fresh)


def _unbiasing(level: Subsets | Response) -> Floats:
    """From a level's cells to its counts among the clients that answered it."""
    return (np.eye(level.choices) - level.other / level.size) / (level.truth - level.other)


def _typical_variance(level: Subsets) -> float:
    """What a report adds to the variance of one of the level's counts, if they are all equal."""
    rate = level.size / level.choices
    return rate * (1 - rate) / (level.truth - level.other) ** 2


def _moments(level: Subsets | Response, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and mean square of the weights that a report names, by row and true answer."""
    truth, (with_true, two_false) = level.truth, pair_rates(level)
    rest = weights.sum(axis=1, keepdims=True) - weights
    rest_squares = (weights**2).sum(axis=1, keepdims=True) - weights**2
    square = truth * weights**2 + level.other * rest_squares + 2 * with_true * weights * rest
    return truth * weights + level.other * rest, square + two_false * (rest**2 - rest_squares)
