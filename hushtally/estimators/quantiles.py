"""Quantiles of a number, and their intervals, from the running sum of its histogram."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class RunningSums:
    """Unbiased counts of the numbers below each edge. The first is 0 and the last is the total."""

    edges: Floats
    is_log_scale: bool = False
    below: Floats
    variance: Floats  # of each sum, with the covariances between its buckets
    total_covariance: Floats

    def scaled(self, factor: float) -> "RunningSums":
        """A copy in which each report counts so many times."""
        return replace(
            self,
            below=self.below * factor,
            variance=self.variance * factor**2,
            total_covariance=self.total_covariance * factor**2,
        )

    def estimate(self, quantile: float) -> float:
        """Where the running share reaches the quantile, if values are even within a bucket."""
        shares = self._rising_shares
        after = int(np.searchsorted(shares, quantile))
        part = (quantile - shares[after - 1]) / (shares[after] - shares[after - 1])
        start, end = self.edges[after - 1 : after + 1]
        inside = (
            start * (end / start) ** part if self.is_log_scale else start + (end - start) * part
        )
        return float(np.clip(inside, *self.interval(quantile)))

    def interval(self, quantile: float) -> tuple[float, float]:
        """The span of all buckets that may hold the quantile, with 95% confidence.

        A bucket is ruled out if clearly too many reports lie below its start, or clearly too few
        below its end. Each test errs 2.5% of the time at most, wherever in the bucket the values
        lie. Neither divides by the total, which may be mostly noise.
        """
        from hushtally.estimators.tails import NORMAL_95

        if self.below[-1] < 1:
            return float(self.edges[0]), float(self.edges[-1])
        excess = self.below - quantile * self.below[-1]
        variance = self.variance - 2 * quantile * self.total_covariance
        margin = NORMAL_95 * np.sqrt((variance + quantile**2 * self.variance[-1]).clip(0))
        possible = np.flatnonzero((excess <= margin)[:-1] & (excess >= -margin)[1:])
        return float(self.edges[possible[0]]), float(self.edges[possible[-1] + 1])

    @cached_property
    def _rising_shares(self) -> Floats:
        """The nearest running shares that never fall. Without reports, all buckets are equal."""
        from scipy.optimize import isotonic_regression

        if self.below[-1] < 1:
            return np.linspace(0, 1, len(self.edges))
        inner = isotonic_regression(self.below[1:-1] / self.below[-1]).x
        return np.concatenate([[0], inner.clip(0, 1), [1]])
