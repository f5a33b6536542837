"""How the errors of a closed list's counts go together, which sets the error of their sums."""

from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Covariances:
    """The errors of a mechanism that treats all values alike, where a client holds exactly one."""

    # What one report adds to the variance of a count, if it holds another value, or that one.
    absent: float
    held: float
    # What it adds to the covariance of two counts, if it holds neither value, or one of them.
    neither_held: float = 0
    one_held: float = 0
    # What the release noise adds to the same two.
    release_variance: float
    release_covariance: float

    def local_of_sum(self, size: Ints, holders: Floats, reports: Floats | float) -> Floats:
        """The local variance of a sum of `size` counts, whose values `holders` reports hold."""
        others = size - 1
        outside = size * (self.absent + others * self.neither_held)
        pairs = others * (2 * self.one_held + (size - 2) * self.neither_held)
        inside = self.held + others * self.absent + pairs
        return ((reports - holders) * outside + holders * inside).clip(0)

    def release_of_sum(self, size: Ints) -> Floats:
        """The release variance of a sum of `size` counts."""
        return np.maximum(size * (self.release_variance + (size - 1) * self.release_covariance), 0)

    def of_disjoint_sums(self, one: Floats, other: Floats, raw: Floats, reports: float) -> float:
        """The covariance of two weighted sums of the counts `raw`, with no count in both."""
        reports = max(reports, 0)
        held = raw.clip(0, reports)
        every_pair = reports * self.neither_held + self.release_covariance
        holders = one @ held * other.sum() + other @ held * one.sum()
        extra = self.one_held - self.neither_held
        return float(every_pair * one.sum() * other.sum() + extra * holders)
