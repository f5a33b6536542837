"""Counts from a tally of subsets. Randomized response is the case of subsets of one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.plausibility import Sum
from hushtally.mechanisms.parts.subsets import Subsets


@dataclass(frozen=True)
class SubsetCounts:
    """Estimates how many clients hold each choice, from how many reports name it."""

    choices: int
    size: int  # of each report's subset
    truth: float  # the probability that it names the client's choice
    other: float  # and that it names any one other

    @classmethod
    def of(cls, subsets: Subsets) -> "SubsetCounts":
        return cls(subsets.choices, subsets.size, subsets.truth, subsets.other)

    @property
    def gap(self) -> float:
        return self.truth - self.other

    def estimate(self, values: Sequence[str], cells: Floats, noise: TallyNoise) -> Estimate:
        """Unbiased counts, which add up to the total: the sum of the cells over the size."""
        total, profile = float(cells.sum()) / self.size, self.error_profile()
        reports = max(total, 0)
        raw = (cells - total * self.other) / self.gap
        absent, release = self.variances(reports, noise.variance)
        return Estimate(
            values=values,
            total=total,
            raw=raw,
            local_variance=(absent + raw.clip(0, reports) * profile.holder_variance).clip(0),
            absent_variance=absent,
            release_variance=release,
            largest_weight=profile.largest_weight,
            skew=profile.skew,
            complete=True,
            total_variance=self.total_variance(noise.variance),
            total_covariance=noise.variance / self.size**2,
        )

    def anomalies(self, cells: Floats, noise: TallyNoise) -> Iterator[str]:
        named = Sum(amount=plausibility.extremes(cells))
        reports = Sum(
            amount=cells.sum() / self.size, squares=self.total_variance(1), weight=1 / self.size
        )
        if plausibility.is_outside(named, reports, (self.other, self.truth), noise.fresh):
            yield plausibility.ONE_ANSWER

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """The local and the release variance in the count of a rare choice."""
        # The total is read from all cells, so each estimate is too.
        through_total = self.other / self.size
        weights = (1 - through_total) ** 2 + (self.choices - 1) * through_total**2
        local = reports * self.other * (1 - self.other)
        return local / self.gap**2, cell_variance * weights / self.gap**2

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance * self.choices / self.size**2

    def error_profile(self) -> ErrorProfile:
        return ErrorProfile(
            holder_variance=(1 - self.truth - self.other) / self.gap,
            largest_weight=(1 - self.other / self.size) / self.gap,
            skew=(1 - 2 * self.other) / self.gap,
        )

    def covariances(self, cell_variance: float) -> Covariances:
        """A subset's size is fixed, so one count errs at the expense of the others."""
        p, q, others, scale = self.truth, self.other, self.choices - 1, self.gap**-2
        with_truth = p * (self.size - 1) / others
        both_false = (self.size - 1) * (self.size - 2 * p) / max(others * (others - 1), 1)
        absent, release = self.variances(1, cell_variance)
        return Covariances(
            absent=absent,
            held=p * (1 - p) * scale,
            neither_held=(both_false - q * q) * scale,
            one_held=(with_truth - p * q) * scale,
            release_variance=release,
            release_covariance=release - cell_variance * scale,
        )
