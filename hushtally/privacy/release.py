"""A tally on its way from exact to publishable: a Draft, then a Release or Withheld."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from hushtally.base.arrays import Ints, narrowed
from hushtally.base.times import format_time
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config, Metric
from hushtally.errors import UsageError
from hushtally.mechanisms.parts.tally_kinds import PLAIN, TallyKind
from hushtally.privacy.noise import ReleaseNoise, Sampler
from hushtally.privacy.tally import Tally


@dataclass(frozen=True, kw_only=True)
class _Charge:
    """Which release of which window, and what it costs."""

    metric: str
    window: int
    revision: int
    budget: str
    epsilon: Decimal
    # Only a Gaussian release has these. It is charged its rho, and `epsilon` holds at its delta.
    delta: Decimal | None = None
    rho: int | None = None  # in the units of config/accounting.py


@dataclass(frozen=True, kw_only=True)
class _NoisyTally(_Charge):
    sensitivity: int  # in L1
    squared_sensitivity: int | None = None  # in L2, for Gaussian noise
    tally: TallyKind = PLAIN
    noise_scale: float
    segments: tuple[str, ...]
    cells: Ints

    @property
    def noise(self) -> ReleaseNoise:
        return ReleaseNoise(self.noise_scale, is_gaussian=self.rho is not None)


@dataclass(frozen=True, kw_only=True)
class Draft(_NoisyTally):
    """A noisy tally that has not been charged. It must never be published."""


@dataclass(frozen=True, kw_only=True)
class Release(_NoisyTally):
    """A noisy tally as the ledger holds it: charged, and safe to publish."""

    budget_left: Decimal
    lifetime_spend: Decimal


@dataclass(frozen=True, kw_only=True)
class Withheld(_Charge):
    """A window that did not fit its budget. Its noisy tally was thrown away."""

    budget_left: Decimal  # what this release could have spent

    def __str__(self) -> str:
        start = format_time(self.window)
        return (
            f"withheld {self.metric} {start}: it needs epsilon {self.epsilon:f}, and budget "
            f"{self.budget} has {self.budget_left:f} left for it. To try again, raise the budget, "
            f"run `hushtally budget CONFIG --apply`, then `run` with --from {start}"
        )


def draft(metric: Metric, tally: Tally, revision: int = 0, sampler: Sampler | None = None) -> Draft:
    """Adds the metric's release noise to every cell. Only tests pass a `sampler`."""
    if tally.cells.shape != metric.shape or tally.cells.dtype.kind != "i":
        raise UsageError(
            f"a tally of {metric.name} must be signed integers of shape {metric.shape}, "
            f"not {tally.cells.dtype} of shape {tally.cells.shape}"
        )
    noise = ReleaseNoise.for_metric(metric)
    noisy = sampler(tally.cells, noise.scale) if sampler else noise.add_to(tally.cells)
    return Draft(
        metric=metric.name,
        window=tally.window,
        revision=revision,
        budget=metric.budget,
        epsilon=metric.release_epsilon,
        delta=metric.delta,
        rho=metric.rho,
        sensitivity=metric.sensitivity,
        squared_sensitivity=metric.squared_sensitivity if noise.is_gaussian else None,
        tally=metric.mechanism.tally_kind,
        noise_scale=noise.scale,
        segments=metric.segments,
        cells=narrowed(noisy),
    )


def charge_order(config: Config) -> Callable[[WindowKey], tuple[int, int]]:
    """A sort key that serves earlier windows first, then metrics in the configuration's order."""
    rank = {name: position for position, name in enumerate(config.metrics)}
    return lambda key: (key[1], rank[key[0]])
