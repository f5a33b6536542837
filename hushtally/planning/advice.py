"""Says, before anything is spent, when the release noise would swamp the signal."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from hushtally.config.model import Metric
from hushtally.estimators.estimate import Noise
from hushtally.estimators.registry import estimator_for
from hushtally.privacy.noise import ReleaseNoise

ASSUMED_REPORTS = 100_000
# Noise under this share of the reports swamps nothing, however small the local error is.
_HARMLESS_SHARE = 0.0005


@dataclass(frozen=True)
class Errors:
    """Standard errors in the count of a rare value."""

    reports: float
    local: float
    release: float

    @property
    def total(self) -> float:
        return math.hypot(self.local, self.release)

    @property
    def swamped(self) -> bool:
        return self.total > 2 * self.local and self.release > _HARMLESS_SHARE * self.reports


def expected_errors(metric: Metric, reports: float) -> Errors:
    noise = Noise.of(ReleaseNoise.for_metric(metric))
    local, release = estimator_for(metric.mechanism).variances(
        reports, noise.variance * metric.shape[0]
    )
    return Errors(reports, math.sqrt(local), math.sqrt(release))


def noise_warning(metric: Metric, reports: int) -> str | None:
    reports = max(reports, 1)
    errors = expected_errors(metric, reports)
    if not errors.swamped:
        return None
    cures = []
    for settings in estimator_for(metric.mechanism).cheaper_settings():
        changes: dict[str, Any] = dict(settings)
        smaller = replace(metric, mechanism=replace(metric.mechanism, **changes))
        after = expected_errors(smaller, reports)
        if not after.swamped and after.total < errors.total:
            cures.append(", ".join(f"{key} = {value}" for key, value in settings.items()))
            break
    # The release's error falls as 1/epsilon, and the local one grows as the root of the reports.
    tolerable = max(math.sqrt(3) * errors.local, _HARMLESS_SHARE * reports)
    epsilon = _round_up(float(metric.release_epsilon) * errors.release / tolerable)
    enough = min(
        reports * errors.release**2 / 3 / errors.local**2, errors.release / _HARMLESS_SHARE
    )
    cures.append(f"release_epsilon = {epsilon:f}")
    cures.append(f"a window long enough to hold {math.ceil(_round_up(enough)):,} reports")
    return (
        f"{metric.name}: at {reports:,} reports a window the release noise swamps the signal: it "
        f"takes the standard error from {errors.local:,.0f} to {errors.total:,.0f} reports "
        f"({errors.total / reports:.1%} of them). Better: {', or '.join(cures)}"
    )


def _round_up(number: float) -> Decimal:
    """To two significant digits, with a margin for the sampler's discreteness."""
    exponent = math.floor(math.log10(number)) - 1
    return Decimal(math.ceil(1.02 * number / 10**exponent)).scaleb(exponent)
