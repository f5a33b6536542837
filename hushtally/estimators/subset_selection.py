"""The estimator of subset selection, and of randomized response, whose subsets have one value."""

from collections.abc import Iterator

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


class SubsetSelectionEstimator(Estimator[SubsetSelection | RandomizedResponse]):
    """Counts each value by subtracting how often the holders of other values should name it."""

    @property
    def _sent(self) -> Subsets | Response:
        mechanism = self.mechanism
        return mechanism.subsets if isinstance(mechanism, SubsetSelection) else mechanism.response

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        """Unbiased counts, which add up to the total: the sum of the cells over the size."""
        sent, profile = self._sent, self.error_profile(noise.repeats)
        total = float(cells.sum()) / sent.size
        reports = max(total, 0)
        raw = (cells - total * sent.other) / (sent.truth - sent.other)
        absent, release = self.variances(reports, noise.variance)
        return Estimate(
            values=self.mechanism.values,
            total=total,
            raw=raw,
            local_variance=(absent + raw.clip(0, reports) * profile.holder_variance).clip(0),
            absent_variance=absent,
            release_variance=release,
            largest_weight=profile.largest_weight,
            skew=profile.skew,
            complete=True,
            total_variance=self.total_variance(noise.variance),
            total_covariance=noise.variance / sent.size**2,
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        sent, named = self._sent, Sum(amount=plausibility.extremes(cells))
        reports = Sum(
            amount=cells.sum() / sent.size, squares=self.total_variance(1), weight=1 / sent.size
        )
        if plausibility.is_outside(named, reports, (sent.other, sent.truth), noise.fresh):
            yield plausibility.ONE_ANSWER

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        sent = self._sent
        # The total is read from all cells, so each estimate is too.
        through_total, gap = sent.other / sent.size, sent.truth - sent.other
        weights = (1 - through_total) ** 2 + (sent.choices - 1) * through_total**2
        return reports * sent.other * (1 - sent.other) / gap**2, cell_variance * weights / gap**2

    def total_variance(self, cell_variance: float) -> float:
        return super().total_variance(cell_variance) / self._sent.size**2

    def error_profile(self, repeats: int) -> ErrorProfile:
        sent = self._sent
        p, q = sent.truth, sent.other
        return ErrorProfile(
            holder_variance=(1 - p - q) / (p - q),
            largest_weight=(1 - q / sent.size) / (p - q),
            skew=(1 - 2 * q) / (p - q),
        )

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
