"""The estimator of subset selection, and of randomized response, whose subsets have one value."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.plausibility import Sum
from hushtally.mechanisms.parts.response import Response
from hushtally.mechanisms.parts.subsets import Subsets
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.subset_selection import SubsetSelection


class NamingRates(NamedTuple):
    """How often a cell is named, where every report names `size` of the `cells`."""

    cells: int
    size: int
    other: float  # by a client without its value
    truth: float  # by a client with it

    def estimate(self, values: Sequence[str], cells: Floats, noise: TallyNoise) -> Estimate:
        """Unbiased counts of the first cells' values. The total is all cells over the size."""
        profile, gap = self.profile, self.truth - self.other
        total = float(cells.sum()) / self.size
        reports = max(total, 0)
        raw = (cells[: len(values)] - total * self.other) / gap
        absent, release = self.variances(reports, noise.variance)
        sum_of_weights = (1 - self.cells * self.other / self.size) / gap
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
            total_covariance=noise.variance * sum_of_weights / self.size,
        )

    def reports(self, cells: Floats) -> Sum:
        squares = self.total_variance(1)
        return Sum(amount=cells.sum() / self.size, squares=squares, weight=1 / self.size)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        # The total is read from all cells, so each estimate is too.
        through_total, gap = self.other / self.size, self.truth - self.other
        weights = (1 - through_total) ** 2 + (self.cells - 1) * through_total**2
        return reports * self.other * (1 - self.other) / gap**2, cell_variance * weights / gap**2

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance * self.cells / self.size**2

    @property
    def profile(self) -> ErrorProfile:
        p, q = self.truth, self.other
        return ErrorProfile(
            holder_variance=(1 - p - q) / (p - q),
            largest_weight=(1 - q / self.size) / (p - q),
            skew=(1 - 2 * q) / (p - q),
        )


class SubsetSelectionEstimator(Estimator[SubsetSelection | RandomizedResponse]):
    """Counts each value by subtracting how often the holders of other values should name it."""

    @property
    def _sent(self) -> Subsets | Response:
        mechanism = self.mechanism
        return mechanism.subsets if isinstance(mechanism, SubsetSelection) else mechanism.response

    @property
    def _rates(self) -> NamingRates:
        sent = self._sent
        return NamingRates(sent.choices, sent.size, sent.other, sent.truth)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        """Unbiased counts, which add up to the total."""
        return self._rates.estimate(self.mechanism.values, cells, noise)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        rates, named = self._rates, Sum(amount=plausibility.extremes(cells))
        allowed = rates.other, rates.truth
        if plausibility.is_outside(named, rates.reports(cells), allowed, noise.fresh):
            yield plausibility.ONE_ANSWER

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._rates.variances(reports, cell_variance)

    def total_variance(self, cell_variance: float) -> float:
        return self._rates.total_variance(cell_variance)

    def error_profile(self, repeats: int) -> ErrorProfile:
        return self._rates.profile

    def covariances(self, noise: TallyNoise) -> Covariances:
        """A subset's size is fixed, so one count errs at the expense of the others."""
        sent = self._sent
        p, q, (with_true, two_false) = sent.truth, sent.other, pair_rates(sent)
        scale, (absent, release) = (p - q) ** -2, self.variances(1, noise.variance)
        return Covariances(
            absent=absent,
            held=p * (1 - p) * scale,
            neither_held=(two_false - q * q) * scale,
            one_held=(with_true - p * q) * scale,
            release_variance=release,
            release_covariance=release - noise.variance * scale,
        )


def pair_rates(sent: Subsets | Response) -> tuple[float, float]:
    """The chances of naming the true answer and a given false one, and two given false ones."""
    others, size, truth = sent.choices - 1, sent.size, sent.truth
    two_false = (size - 1) * (size - 2 * truth) / max(others * (others - 1), 1)
    return truth * (size - 1) / others, two_false
