"""Predicts a metric's errors and what it can detect, and warns of too much release noise."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from hushtally.config.accounting import Accounting
from hushtally.config.cover import configured_sigma
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.errors import ConfigError
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.parts.hashed import LARGE_COUNT_THRESHOLD, MOST_PASSES, most_fitted_values
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.sampling import Sampling
from hushtally.estimators.tails import FALSE_DISCOVERY_RATE, p_values
from hushtally.planning.gains import CLEARLY_BETTER, release_changes, with_mechanism
from hushtally.privacy.noise import ReleaseNoise

# Noise under this share of the reports is harmless, however small the local error is.
_HARMLESS_SHARE = 0.0005
_HARMLESS_IF_RELAYED = 0.02  # there the release noise and the cover are meant to be the error
POWER = 0.8
MOST_CLIENTS = 10**12
# How many standard errors below its mean an estimate stays above, with that probability.
_NORMAL_MARGIN = float(special.ndtri(POWER))
_LAPLACE_MARGIN = -math.log(2 * (1 - POWER)) / math.sqrt(2)
_UNLISTED_VALUES = 10_000  # taken to collide where there is no list
_SEARCH_P_VALUE = 1e-7  # a search tries some 100,000 strings, and must invent none


@dataclass(frozen=True)
class CountErrors:
    """The standard errors in one value's count, among so many reports."""

    reports: float
    local: float
    release: float  # with a relay's cover

    @property
    def total(self) -> float:
        return math.hypot(self.local, self.release)

    def release_dominates(self, harmless: float) -> bool:
        """Whether the release noise more than doubles the error, and is over this share."""
        return self.total > 2 * self.local and self.release > harmless * self.reports


@dataclass(frozen=True)
class StandardError:
    """The standard error of a share, or of a mean in the metric's own unit."""

    local: float
    release: float
    total: float


def expected_errors(metric: Metric, reports: float, tallies: int | None = None) -> CountErrors:
    """The errors to expect in a rare value's count, in a sum of so many noisy tallies.

    Each segment of each window has one. The default is one window's total over all segments.
    All reports are taken to be of the current generation. As in a result, `reports` and the
    errors are weighted: they stand for all devices, of which one in `one_in` answers.
    """
    one_in = metric.mechanism.one_in
    noise = ReleaseNoise.for_metric(metric)
    cover = configured_sigma(metric) ** 2 if metric.mechanism.relay else 0
    local, release = estimator_for(metric.mechanism).variances(
        reports / one_in, (noise.variance + cover) * (tallies or metric.shape[0])
    )
    earlier = earlier_noise(metric, tallies) if metric.earlier else 0
    return CountErrors(reports, one_in * local**0.5, math.hypot(one_in * release**0.5, earlier))


def earlier_noise(metric: Metric, tallies: int | None = None) -> float:
    """The release noise that the earlier generations add to a count, even if nobody sends them."""
    current, *earlier = metric.generations.values()
    unit = estimator_for(current.mechanism).mean_up_to or 1
    noises = (
        expected_errors(own, 0, tallies).release * (estimator_for(own.mechanism).mean_up_to or 1)
        for own in earlier
    )
    return math.hypot(*noises) / unit


def noise_warning(metric: Metric, reports: int) -> str | None:
    """A warning with remedies if the release noise would dominate the error, or else None."""
    reports = max(reports, 1)
    errors = expected_errors(metric, reports)
    harmless = _HARMLESS_IF_RELAYED if metric.mechanism.relay else _HARMLESS_SHARE
    if not errors.release_dominates(harmless):
        return None
    cures = [
        f"{change}, for an error of {error:,.0f}"
        for change, error in helpful_changes(metric, lambda e: expected_errors(e, reports).total)
    ]
    for settings in estimator_for(metric.mechanism).cheaper_settings():
        changes: dict[str, Any] = dict(settings) | {"chosen_tally": None}
        with suppress(ConfigError):  # its first tally is too large
            smaller = with_mechanism(metric, replace(metric.mechanism, **changes))
            after = expected_errors(smaller, reports)
            if not after.release_dominates(harmless) and after.total < errors.total:
                cures.append(", ".join(f"{key} = {value}" for key, value in settings.items()))
                break
    # The local error grows as the root of the reports.
    tolerable = max(math.sqrt(3) * errors.local, harmless * reports)
    epsilon = _round_up(_epsilon_dividing_noise(metric, errors.release / tolerable))
    enough = min(reports * errors.release**2 / 3 / errors.local**2, errors.release / harmless)
    cures.append(f"release_epsilon = {epsilon:f}")
    cures.append(f"a window long enough to hold {math.ceil(_round_up(enough)):,} reports")
    return (
        f"{metric.name}: with {reports:,} reports in a window, the release noise swamps the "
        f"signal. It raises the standard error from {errors.local:,.0f} to {errors.total:,.0f} "
        f"reports ({errors.total / reports:.1%} of them). Use {', or '.join(cures)}"
    )


def helpful_changes(metric: Metric, error_of: Callable[[Metric], float]) -> list[tuple[str, float]]:
    """Each change of `tally` or delta that clearly beats the simpler ones, with its error."""
    best, helpful = error_of(metric), []
    for change, changed in release_changes(metric):
        if (error := error_of(changed)) < CLEARLY_BETTER * best:
            helpful.append((change, error))
            best = error
    return helpful


def _epsilon_dividing_noise(metric: Metric, factor: float) -> float:
    """Laplace noise falls as 1/epsilon, and Gaussian noise as the root of 1/rho."""
    if metric.rho is None:
        return float(metric.release_epsilon) * factor
    return float(Accounting(metric.delta).spent(math.ceil(metric.rho * factor**2)))


def _round_up(number: float) -> Decimal:
    """Rounds up to two significant digits, with a margin for the sampler's discreteness."""
    exponent = math.floor(math.log10(number)) - 1
    return Decimal(math.ceil(1.02 * number / 10**exponent)).scaleb(exponent)


@dataclass(frozen=True)
class Forecast:
    """Predicts the errors and detections of a sum of windows, over so many listed values.

    It assumes that the same clients are active in every window, that each reports as often as it
    may, and that all of them send the current generation.
    """

    metric: Metric
    values: int
    windows: int = 1
    is_one_segment: bool = False  # if not, the total of all segments

    @classmethod
    def of(cls, metric: Metric) -> Self:
        """For one window, with the generations that have not ended."""
        live = RecordedMetric.assumed(metric).at(metric.windows.containing(int(time.time())))
        return cls(live, len(estimator_for(metric.mechanism).listed))

    @cached_property
    def _profile(self) -> ErrorProfile:
        """As in a roll-up, a client may repeat its noise in each block that the windows touch."""
        mechanism = self.metric.mechanism
        sampling = Sampling(mechanism.one_in, self.metric.max_reports_per_client)
        return estimator_for(mechanism).error_profile(sampling.repeats(self.windows))

    def errors(self, clients: int, share: float, *, as_fitted: bool = False) -> CountErrors:
        """The errors in the count of a value that this share of the clients holds."""
        cap, one_in = self.metric.max_reports_per_client, self.metric.mechanism.one_in
        tallies = self.windows * (1 if self.is_one_segment else self.metric.shape[0])
        rare = expected_errors(self.metric, clients * cap * self.windows, tallies)
        # The variances below are of the reports that arrive.
        reports, release, profile = rare.reports / one_in, rare.release / one_in, self._profile
        absent, count = (rare.local / one_in) ** 2 * profile.repetition, share * reports
        collisions, used, least_fitted = self._collisions(reports, absent + release**2)
        local = absent + collisions + count * profile.holder_variance * profile.repetition
        sampling = profile.sampling_variance * profile.repetition + cap * self._unheard
        local += count * (1 - share) * sampling
        # The fit costs its own values precision. From the others it takes some noise, and as
        # much of their counts.
        fitted = as_fitted or count >= least_fitted
        gain, bias = (1 / (1 - used), 0.0) if fitted else (1 - used, used * count)
        local = max(local, 0) * gain + bias**2
        return CountErrors(rare.reports, one_in * math.sqrt(local), rare.release * math.sqrt(gain))

    @property
    def _unheard(self) -> float:
        """The share of the answers that sampling leaves out of each window."""
        mechanism = self.metric.mechanism
        if estimator_for(mechanism).mean_up_to:  # its local error is a bound that covers this
            return 0
        return 1 - 1 / mechanism.one_in

    def std_error(self, clients: int, share: float) -> StandardError:
        """The same errors in the value's share, or in the mean if the metric has one."""
        errors = self.errors(clients, share)
        unit = (estimator_for(self.metric.mechanism).mean_up_to or 1) / errors.reports
        return StandardError(errors.local * unit, errors.release * unit, errors.total * unit)

    def assumption(self) -> str | None:
        """Sentences on what the forecast assumes about the clients' values, if anything."""
        sentences = [self._profile.assumption] if self._profile.assumption else []
        if self._profile.hash_freedom:
            sentences.append(
                f"Hash collisions are predicted for {self._colliding:,} values whose counts fall "
                "as 1/rank (Zipf's law), and for typical hashes. Other counts, or common values "
                "that are not listed, change the error, especially with few cohorts or rows."
            )
        return " ".join(sentences) or None

    @property
    def _colliding(self) -> int:
        return self.values or _UNLISTED_VALUES

    def _collisions(self, reports: float, noise: float) -> tuple[float, float, float]:
        """What fixed hashes add to the variance, if the values follow Zipf's law.

        Then the share of the table's freedom that the fit uses, and the least count in the fit.
        """
        freedom, values = self._profile.hash_freedom, self._colliding
        if not freedom or values < 2:
            return 0, 0, 0
        top = reports / (special.digamma(values + 1) + np.euler_gamma)
        top = min(top * self._profile.items_per_report, reports)
        room = min(values, most_fitted_values(freedom)) if self._profile.fits_collisions else 0
        fitted = 0
        # As in the decoder, taking out the values that stand out lets the next ones stand out.
        for _ in range(MOST_PASSES + 1):
            squares = top**2 * (special.zeta(2, fitted + 1) - special.zeta(2, values + 1))
            least = LARGE_COUNT_THRESHOLD * math.sqrt(noise + squares / freedom)
            fitted = min(int(top / least), room)
        return float(squares / freedom), fitted / freedom, max(least, top / (room + 1))

    def detects(self, clients: int, share: float) -> bool:
        """Whether `detected` is true in at least POWER of windows.

        The other clients are taken to hold one common value. More such values only help, since
        each discovery lowers the bar for the next. Without a list, the value has to be found.
        """
        # The decoder tests every value as though it were in the fit.
        held, absent = (self.errors(clients, each, as_fitted=True) for each in (share, 0))
        drawn = ReleaseNoise.for_metric(self.metric)
        one_in = self.metric.mechanism.one_in
        noise, weight = TallyNoise.of(drawn), one_in * self._profile.largest_weight
        heavy = weight**2 * drawn.heavy_variance
        laplace = min(heavy * held.release**2 / max(held.total**4, 1e-300), 1)
        margin = _NORMAL_MARGIN + (_LAPLACE_MARGIN - _NORMAL_MARGIN) * laplace
        unlucky = Estimate(
            values=("",),
            total=held.reports,
            raw=np.array([share * held.reports - margin * held.total]),
            local_variance=held.local**2,
            absent_variance=absent.local**2,
            release_variance=held.release**2,
            largest_weight=weight,
            skew=one_in * self._profile.skew,
        )
        bar = FALSE_DISCOVERY_RATE * min(2 / self.values, 1) if self.values else _SEARCH_P_VALUE
        return bool(p_values(unlucky, noise)[0] <= bar)

    def smallest_share(self, clients: int) -> float | None:
        """The smallest share that is detected, or None if not even 100% is."""
        holders = fewest(lambda each: self.detects(clients, each / clients), clients)
        return None if holders is None else holders / clients

    def clients_needed(self, share: float) -> int | None:
        """The fewest clients that detect this share, or None if over MOST_CLIENTS."""
        return fewest(lambda clients: self.detects(clients, share), MOST_CLIENTS)


def fewest(is_enough: Callable[[int], bool], most: int) -> int | None:
    """The least number from 1 to `most` that is enough, or None if there is none."""
    found = bisect_left(range(most + 1), True, lo=1, key=is_enough)
    return found if found <= most else None
