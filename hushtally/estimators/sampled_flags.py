"""The estimator of sampled flags."""

from collections.abc import Iterator

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.mechanisms.sampled_flags import SampledFlags


class SampledFlagsEstimator(Estimator[SampledFlags]):
    """Counts each item from the clients that were asked about it, scaled up to all clients.

    Chance gives an item more or fewer than its part of the reports. A regression estimator takes
    that out, with the slope that leaves the least variance. Without release noise the slope is
    the item's share, and the count is the total times the share among those asked. With much
    noise the slope tends to 1/2, so that nothing is divided by a number that is mostly noise.
    """

    @property
    def _items(self) -> int:
        return len(self.mechanism.values)

    @property
    def _gap(self) -> float:
        return self.mechanism.response.truth - self.mechanism.response.other

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        items, total, asked = self._items, float(cells.sum()), cells.sum(axis=1)
        reports, sample = max(total, 0), np.maximum(asked, 1)
        holders = (cells[:, 1] - asked * self.mechanism.response.other) / self._gap
        share = (holders / sample).clip(0, 1)
        slope = self._slope(share, reports, noise.variance)
        # As in Agresti and Coull's interval, a small sample that is all alike is not certain.
        cautious = (share * sample + 2) / (sample + 4)
        no, yes = self._weights(slope)
        return Estimate(
            values=self.mechanism.values,
            total=total,
            raw=items * holders - slope * (items * asked - total),
            local_variance=self._local(cautious, slope, reports),
            absent_variance=self._local(np.zeros(items), slope, reports),
            release_variance=self._release(slope, noise.variance),
            largest_weight=np.maximum(abs(no), abs(yes)),
            skew=items,
            complete=True,
            overlapping=True,
            total_covariance=noise.variance * items,
        )

    def _slope(self, share: Floats, reports: float, cell_variance: float) -> Floats:
        asked = max(reports / self._items, 1e-9)
        return (share * asked + cell_variance) / (asked + 2 * cell_variance)

    def _weights(self, slope: Floats) -> tuple[Floats, Floats]:
        """Of an item's own two cells in its count. Every other cell has the weight `slope`."""
        no = -self._items * self.mechanism.response.other / self._gap - slope * (self._items - 1)
        return no, no + self._items / self._gap

    def _local(self, share: Floats, slope: Floats, reports: float) -> Floats:
        flipping = self.mechanism.response.truth * self.mechanism.response.other / self._gap**2
        sampling = share * (1 - slope) ** 2 + (1 - share) * slope**2
        return reports * (self._items * flipping + (self._items - 1) * sampling)

    def _release(self, slope: Floats, cell_variance: float) -> Floats:
        no, yes = self._weights(slope)
        return cell_variance * (no**2 + yes**2 + 2 * (self._items - 1) * slope**2)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        rates = self.mechanism.response.other, self.mechanism.response.truth
        return plausibility.implausible_groups(cells, rates, "items' samples", noise)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        rare = np.zeros(1)
        slope = self._slope(rare, reports, cell_variance)
        return (
            float(self._local(rare, slope, reports)[0]),
            float(self._release(slope, cell_variance)[0]),
        )

    def error_profile(self, repeats: int) -> ErrorProfile:
        return ErrorProfile(
            sampling_variance=self._items - 1,
            largest_weight=self._items * self.mechanism.response.truth / self._gap,
            skew=self._items,
        )
