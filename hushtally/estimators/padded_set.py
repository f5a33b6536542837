"""The estimator of a padded set."""

from collections.abc import Iterator
from dataclasses import replace

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.plausibility import Sum, extremes, is_outside
from hushtally.estimators.subset_selection import NamingRates
from hushtally.mechanisms.padded_set import PaddedSet


class PaddedSetEstimator(Estimator[PaddedSet]):
    """Counts each item from its own cell. The pads serve only to count the devices."""

    @property
    def _rates(self) -> NamingRates:
        mechanism = self.mechanism
        return NamingRates(mechanism.shape[0], mechanism.max_items, *mechanism.rates)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        return replace(self._rates.estimate(self.listed, cells, noise), overlapping=True)

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        rates, items = self._rates, len(self.listed)
        # Pads also replace repeats, so every device may send one.
        for own, most in ((cells[:items], rates.truth), (cells[items:], 1)):
            named = Sum(amount=extremes(own))
            if is_outside(named, rates.reports(cells), (rates.other, most), noise.fresh):
                yield plausibility.ONE_ANSWER

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._rates.variances(reports, cell_variance)

    def total_variance(self, cell_variance: float) -> float:
        return self._rates.total_variance(cell_variance)

    def error_profile(self, repeats: int) -> ErrorProfile:
        return self._rates.profile.of_sets(self.mechanism.max_items)
