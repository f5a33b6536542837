"""The estimator of a clipped tally, which unary encoding and basic RAPPOR share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.parts.bit_counts import BitCounts
from hushtally.estimators.plausibility import Sum, is_outside
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.bit_tallies import clipped_pair_rates, clipped_rates
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.unary_encoding import UnaryEncoding


class ClippedEstimator(Estimator[UnaryEncoding | Rappor]):
    """Counts each value from its own bit, at the rates at which a 1 survives the clipping."""

    @property
    def _size(self) -> int:
        return self.mechanism.sensitivity - 1

    @cached_property
    def _rates(self) -> BitRates:
        sent = self.mechanism.rates
        clear, held = (float(each[self._size]) for each in clipped_rates(sent, len(self.listed)))
        return BitRates(clear, held)

    def _repetition(self, repeats: int) -> float:
        """The most by which remembered noise multiplies the variance.

        No function of a report is more correlated between two reports than a single bit is.
        """
        sent = self.mechanism.rates
        least = min(rate * (1 - rate) for rate in (sent.when_clear, sent.when_set))
        return 1 + (repeats - 1) * sent.covariance / least

    def _shared(self, repeats: int) -> int:
        return repeats if self.mechanism.rates.covariance else 1

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        rates, total = self._rates, float(cells[0, -1])
        raw = (cells[0, :-1] - rates.when_clear * total) / rates.gap
        reports, shares = max(total, 0), (raw / max(total, 1)).clip(0, 1)
        profile = self.error_profile(noise.repeats)
        return Estimate(
            values=self.listed,
            total=total,
            raw=raw,
            local_variance=reports * rates.variance(shares) * profile.repetition,
            absent_variance=reports * rates.variance(0.0) * profile.repetition,
            release_variance=self.variances(reports, noise.variance)[1],
            largest_weight=profile.largest_weight,
            skew=profile.skew,
            complete=True,
            total_covariance=-noise.variance * rates.when_clear / rates.gap,
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        rates, ones, reports = self._rates, cells[0, :-1], Sum(amount=cells[0, -1])
        noise = replace(noise, repeats=self._shared(noise.repeats))
        # A report's ones, as a share of the most that it may have, lie between 0 and 1.
        size = self._size
        weight = Sum(amount=ones.sum() / size, squares=len(ones) / size**2, weight=1 / size)
        mean = (len(ones) * rates.when_clear + rates.gap) / size
        if is_outside(weight, reports, (mean, mean), noise):
            yield plausibility.WRONG_BIT_COUNT
        each_bit = Sum(amount=plausibility.extremes(ones))
        if is_outside(each_bit, reports, (rates.when_clear, rates.when_set), noise):
            yield plausibility.ONE_ANSWER

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        rates = self._rates
        weights = (1 + rates.when_clear**2) / rates.gap**2
        return reports * rates.variance(0.0), cell_variance * weights

    def covariances(self, noise: TallyNoise) -> Covariances:
        """A report's bits are kept or left out together, which ties the counts to each other."""
        rates = self._rates
        neither, one = clipped_pair_rates(self.mechanism.rates, len(self.listed), self._size)
        repetition = self._repetition(noise.repeats)
        return Covariances(
            absent=rates.variance(0.0) * repetition,
            held=rates.variance(1.0) * repetition,
            neither_held=(neither - rates.when_clear**2) / rates.gap**2 * repetition,
            one_held=(one - rates.when_clear * rates.when_set) / rates.gap**2 * repetition,
            release_variance=self.variances(0, noise.variance)[1],
            release_covariance=noise.variance * (rates.when_clear / rates.gap) ** 2,
        )

    def error_profile(self, repeats: int) -> ErrorProfile:
        profile = BitCounts(self._rates).error_profile(repeats)
        # At worst, all of a client's reports of a remembered bit move the count together.
        skew = BitCounts(self._rates).skew() * self._shared(repeats)
        return replace(
            profile,
            largest_weight=1 / abs(self._rates.gap),
            skew=skew,
            repetition=self._repetition(repeats),
        )

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance
