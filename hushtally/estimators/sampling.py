"""From the devices that answered in a window to all devices, under `one_in`.

Each device answers with the chance 1 / one_in, so a report counts one_in times. The sampling
variance is that of choosing each device anew in each window. A device answers only once in a
block, so a sum over a block of windows has less wherever devices stay and keep their values.
"""

from dataclasses import dataclass, replace

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.config.device_total import windows_touched
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.quantiles import RunningSums

# As in Agresti and Coull's interval: a small sample may miss a value, or miss all others.
_UNSEEN = 2


@dataclass(frozen=True)
class Sampling:
    one_in: int = 1
    together: int = 1  # the most reports of one device in one window, which are chosen as one

    @property
    def dispersion(self) -> int:
        """The sampling variance of a weighted count, over that count."""
        return (self.one_in - 1) * self.together

    def repeats(self, windows: int, span: int = 0) -> int:
        """The most reports of one device in so many windows, out of `span` consecutive ones.

        Blocks may begin anywhere, since they follow the `start` that an app shipped with.
        """
        blocks = windows_touched(self.one_in, max(span, windows) - 1)
        return min(windows, blocks) * self.together

    def variance(self, count: Floats | float, total: Floats | float) -> Floats:
        """Of a weighted count. It is also the count's covariance with the weighted total."""
        held = np.clip(count, 0, np.maximum(total, 0))
        return np.asarray(self.dispersion * (held + _UNSEEN * self.one_in), np.float64)

    def total_variance(self, total: Floats | float) -> Floats:
        return self.variance(total, total) + self.dispersion * _UNSEEN * self.one_in

    def weighted(self, estimate: Estimate) -> Estimate:
        """The estimate of all devices, from one that has been through `with_total_noise`."""
        if self.one_in == 1:
            return estimate
        whole = estimate.scaled(self.one_in)
        if whole.mean_up_to is not None:  # a mean's variance already holds who reported
            return whole
        of_counts = self.variance(whole.raw, whole.total)
        if whole.unlisted is not None:
            assert whole.unlisted_covariance is not None
            count, variance = whole.unlisted
            more = float(self.variance(count, whole.total))
            covariance = whole.unlisted_covariance + more
            whole = replace(
                whole, unlisted=(count, variance + more), unlisted_covariance=covariance
            )
        whole = replace(whole, local_variance=whole.local_variance + of_counts)
        return whole.with_sampled_total(of_counts, self.total_variance(whole.total))

    def weighted_sums(self, sums: RunningSums) -> RunningSums:
        if self.one_in == 1:
            return sums
        whole = sums.scaled(self.one_in)
        more = self.variance(whole.below, whole.below[-1])
        more[-1] = self.total_variance(whole.below[-1])
        return replace(
            whole, variance=whole.variance + more, total_covariance=whole.total_covariance + more
        )
