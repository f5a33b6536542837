"""Shares and means as ratios of two noisy counts, with all that their errors follow from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Bools, Floats
from hushtally.estimators.addition import PartialEstimate
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.shares import fieller
from hushtally.estimators.tails import half_width


@dataclass(frozen=True, kw_only=True)
class Levels:
    """For each value, a level: `count` over `total`, in units of `most`. None is cut off."""

    values: Sequence[str]
    count: Floats
    total: Floats | float
    variance: Floats  # of the count
    covariance: Floats | float  # of the count with the total; the lowest that it can be
    total_variance: Floats | float
    local: Floats | float  # of count - level * total, the variance from local noise and `one_in`
    sampled: float  # times total * level * (1 - level), the variance from which clients reported
    noise: TallyNoise
    estimates: Sequence[Estimate]  # whose noise sets the tails; that of the counts comes first
    most: float = 1

    @cached_property
    def reach(self) -> Floats:
        """How many standard errors hold 95% of the noise."""
        pairs = ((each, np.maximum(each.std_error, 1e-9)) for each in self.estimates)
        return np.asarray(
            np.max([half_width(e, self.noise, error) / error for e, error in pairs], 0)
        )

    def interval(self) -> tuple[Floats, Floats]:
        """The ends of each level's 95% interval among these very reports, from 0 to 1."""
        errors = self.variance, self.total, self.total_variance, self.covariance
        low, high = fieller(self.count, *errors, self.reach)
        if np.any(margin := self.estimates[0].selection_margin):
            low, _ = fieller(self.count - margin, *errors, self.reach)
        return low, high


def levels_of(estimate: Estimate, noise: TallyNoise) -> Levels:
    """The mean, or each value's share of the reports that could hold it.

    The estimate must have been through `Estimate.with_total_noise`.
    """
    assert estimate.total_variance is not None
    assert estimate.total_covariance is not None
    total: Floats | float = estimate.total
    of_total: Floats | float = estimate.total_variance
    variance, sampled = np.maximum(estimate.std_error, 1e-9) ** 2, noise.repeats
    covariance = estimate.total_covariance - estimate.covariance_margin
    if isinstance(estimate, PartialEstimate):
        total, of_total = estimate.own_total, estimate.own_total_variance
    if estimate.mean_up_to is not None:
        # Its variance is that of sum - mean * total, and already holds the chance of who reported.
        off_middle = (estimate.raw / np.maximum(estimate.total, 1)).clip(0, 1) - 0.5
        variance = (variance - off_middle**2 * of_total).clip(0) + of_total / 4
        covariance, sampled = of_total / 2, 0
    # A device that sampling leaves out is missing from the total as well as from its count.
    share = (estimate.raw / np.maximum(total, 1)).clip(0, 1)
    shared = share * (2 * estimate.sampling_variance - share * estimate.total_sampling_variance)
    return Levels(
        values=estimate.values if estimate.mean_up_to is None else ("mean",),
        count=estimate.raw,
        total=total,
        variance=variance,
        covariance=covariance,
        total_variance=of_total,
        local=np.maximum(estimate.local_variance - shared, 0),
        sampled=sampled,
        noise=noise,
        estimates=(estimate,),
        most=estimate.mean_up_to or 1,
    )


def levels_within(part: Estimate, rest: Estimate, whole: Estimate, noise: TallyNoise) -> Levels:
    """Each part's share of its whole, which is that part plus its rest."""
    of_part, of_rest, of_whole = (e.std_error.clip(1e-9) ** 2 for e in (part, rest, whole))
    share = (part.raw / np.maximum(whole.raw, 1)).clip(0, 1)
    local = (1 - share) * (part.local_variance - share * whole.local_variance)
    return Levels(
        values=part.values,
        count=part.raw,
        total=whole.raw,
        variance=of_part,
        covariance=(of_whole + of_part - of_rest) / 2,
        total_variance=of_whole,
        local=np.maximum(local + share * rest.local_variance, 0),
        sampled=noise.repeats,
        noise=noise,
        estimates=(part, whole),
    )


def conditional_intervals(
    part: Estimate, rest: Estimate, whole: Estimate, noise: TallyNoise
) -> tuple[Floats, Floats, Bools]:
    """The intervals of `levels_within`, and where they are 0 to 1 as noise explains the whole."""
    levels = levels_within(part, rest, whole, noise)
    low, high = levels.interval()
    unknown = whole.raw <= np.maximum(levels.reach * whole.std_error, 0.5)
    return np.where(unknown, 0, low), np.where(unknown, 1, high), unknown
