"""The inputs and outputs of an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators.collisions import Collisions
from hushtally.privacy.noise import ReleaseNoise

_IN_REPORTS = ("total", "raw", "best", "largest_weight", "skew", "selection_margin")
_IN_SQUARED_REPORTS = (
    *("local_variance", "absent_variance", "release_variance"),
    *("total_variance", "total_covariance", "covariance_margin", "unlisted_covariance"),
    *("sampling_variance", "total_sampling_variance"),
)


@dataclass(frozen=True)
class Fit:
    """How well the candidates explain the tally. A ratio near 1 is what noise alone leaves."""

    chi_square: float
    degrees_of_freedom: int

    @property
    def ratio(self) -> float:
        return self.chi_square / self.degrees_of_freedom


@dataclass(frozen=True)
class TallyNoise:
    """The noise in a tally that an estimator must allow for, beyond the clients' fresh noise."""

    variance: float = 0  # of each cell's release noise and cover, which may be several draws
    largest_draw: float = 0  # the variance of the widest Laplace draw among them; 0 if none
    repeats: int = 1  # the most reports that may share one client's remembered noise
    divisor: int = 1  # by which the cells were divided, so that each count stands for more reports

    @classmethod
    def of(cls, noise: ReleaseNoise, repeats: int = 1) -> "TallyNoise":
        """For a tally that carries one draw of this release noise."""
        return cls(noise.variance, noise.heavy_variance, repeats)

    @property
    def fresh(self) -> "TallyNoise":
        """The same for a mechanism that remembers no noise, whose reports are independent."""
        return TallyNoise(self.variance, self.largest_draw)


@dataclass(frozen=True, kw_only=True)
class ErrorProfile:
    """What a forecast needs to know of an estimator's errors, beyond `Estimator.variances`."""

    holder_variance: float = 0  # what each report of the value adds to its variance
    sampling_variance: float = 0  # the same, but times the share of reports without the value
    items_per_report: float = 1  # what the shares of all values are taken to add up to
    largest_weight: float = 1  # as in Estimate
    skew: float = 0  # as in Estimate
    repetition: float = 1  # how much remembered noise multiplies the local variance
    hash_freedom: int = 0  # the independent cells that values collide in; 0 if they do not
    fits_collisions: bool = True
    assumption: str = ""  # a sentence for the reader, if the error depends on what clients hold

    def of_sets(self, most: int) -> "ErrorProfile":
        """A copy for reports that hold up to so many items."""
        return replace(
            self,
            items_per_report=(1 + most) / 2,
            assumption=f"A report is taken to hold {(1 + most) / 2:g} items on average. Clients "
            f"with more than {most} keep {most} at random, which biases counts down.",
        )


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """Estimated counts, before they are made non-negative and consistent with the total.

    A variance or a weight is either an array with an entry for each value, or one number for all.
    """

    values: Sequence[str]
    total: float
    raw: Floats
    local_variance: Floats | float
    absent_variance: Floats | float  # the local variance, were nobody to hold the value
    release_variance: Floats | float
    largest_weight: Floats | float  # of any one cell in the estimate; it sets the tail's weight
    skew: float = 0  # the local noise's third cumulant over its variance, for an absent value
    collisions: Collisions = field(default_factory=Collisions)  # part of `absent_variance`
    complete: bool = False  # every report holds one of the values
    overlapping: bool = False  # a report holds a set, so `complete` means that no item is unlisted
    best: Floats | None = None  # better than `raw` as a point estimate, though biased
    selection_margin: Floats | float = 0  # lowers the interval of a value kept for being large
    unlisted: tuple[float, float] | None = None  # the count of other values, and its variance
    fit: Fit | None = None
    warnings: tuple[str, ...] = ()
    mean_up_to: float | None = None  # the one count is a sum of numbers, in units of this
    # The release noise in `total`, and its covariance with each count and with the unlisted count.
    # All four add up over independent estimates, once `with_total_noise` has replaced each None.
    total_variance: float | None = None
    total_covariance: Floats | float | None = None
    covariance_margin: Floats | float = 0  # how far the true one may be from `total_covariance`
    unlisted_covariance: float | None = None
    # What is not release noise in `total_covariance` and `total_variance`, such as `one_in`'s part.
    sampling_variance: Floats | float = 0
    total_sampling_variance: Floats | float = 0

    @property
    def std_error(self) -> Floats:
        """Of each count, from the local and the release noise together."""
        return np.sqrt(np.zeros_like(self.raw) + self.local_variance + self.release_variance)

    def with_total_noise(self, total_variance: float) -> "Estimate":
        """A copy with whatever the estimator left unsaid about the noise in the total.

        An unknown covariance may be anything that the two variances allow. The unlisted count is
        taken to be the total less all counts.
        """
        variance = total_variance if self.total_variance is None else self.total_variance
        covariance, margin = self.total_covariance, self.covariance_margin
        if covariance is None:
            covariance, margin = 0.0, np.sqrt(variance * self.release_variance)
        unlisted = self.unlisted_covariance
        if unlisted is None:
            unlisted = variance - float(np.sum(np.zeros_like(self.raw) + covariance))
        return replace(
            self,
            total_variance=variance,
            total_covariance=covariance,
            covariance_margin=margin,
            unlisted_covariance=unlisted,
        )

    def with_sampled_total(self, covariance: Floats, variance: Floats) -> "Estimate":
        """A copy whose total also has this sampling variance, and covariance with each count."""
        own: Any = self.total_variance, self.total_covariance
        return replace(
            self,
            total_variance=own[0] + variance,
            total_covariance=own[1] + covariance,
            sampling_variance=self.sampling_variance + covariance,
            total_sampling_variance=self.total_sampling_variance + variance,
        )

    def scaled(self, factor: float) -> "Estimate":
        """A copy in which each report counts so many times."""
        changes: dict[str, Any] = {
            name: own * factor**power
            for power, names in enumerate((_IN_REPORTS, _IN_SQUARED_REPORTS), 1)
            for name in names
            if (own := getattr(self, name)) is not None
        }
        if self.unlisted is not None:
            changes["unlisted"] = self.unlisted[0] * factor, self.unlisted[1] * factor**2
        variance, jump = self.collisions.variance, self.collisions.jump
        return replace(self, collisions=Collisions(variance * factor**2, jump * factor), **changes)

    def with_the_rest_unlisted(self, more_variance: float) -> "Estimate":
        """A copy in which `unlisted` is the total less all counts, whose errors are independent.

        `more_variance` is the variance of the total, and any that the counts share.
        """
        variance = np.zeros_like(self.raw) + self.local_variance + self.release_variance
        rest = self.total - float(self.raw.sum()), float(variance.sum()) + more_variance
        return replace(self, unlisted=rest)

    def only(self, kept: list[int]) -> "Estimate":
        """A copy with only the values at these positions, in this order."""
        columns: dict[str, Any] = {
            name: column[kept]
            for name, column in vars(self).items()
            if isinstance(column, np.ndarray)
        }
        columns["collisions"] = self.collisions.only(kept)
        return replace(self, values=[self.values[each] for each in kept], **columns)
