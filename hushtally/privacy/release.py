"""A tally on its way from exact to publishable: a Draft, then a Release or Withheld."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from hushtally.base.arrays import Ints, narrowed, split_cells
from hushtally.base.times import format_time
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedMetric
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


class Part(NamedTuple):
    """One generation's part of a tally, which has noise of its own."""

    fingerprint: int
    tally: TallyKind
    sensitivity: int
    squared_sensitivity: int | None
    noise_scale: float
    shape: tuple[int, ...]  # for each segment
    cover_variance: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _NoisyTally(_Charge):
    """With several generations, the fields that a Part also has are the current generation's."""

    fingerprint: int
    parts: tuple[Part, ...] = ()  # empty if there is only one
    sensitivity: int  # in L1
    squared_sensitivity: int | None = None  # in L2, for Gaussian noise
    tally: TallyKind = PLAIN
    noise_scale: float
    cover_variance: tuple[float, ...] = ()  # of a relay's cover in each segment, if it has one
    segments: tuple[str, ...]
    cells: Ints
    outage_seconds: int = 0  # of the window, in which devices could not deliver

    @property
    def noise(self) -> ReleaseNoise:
        return ReleaseNoise(self.noise_scale, is_gaussian=self.rho is not None)

    @property
    def fingerprints(self) -> list[int]:
        """Of the generations that have a part in it."""
        return [each.fingerprint for each in self.parts] or [self.fingerprint]

    def by_generation(self) -> list[Self]:
        """Each generation's part, as though it were the whole. They share the one charge."""
        if not self.parts:
            return [self]
        pieces = zip(
            self.parts, split_cells(self.cells, [e.shape for e in self.parts]), strict=True
        )
        return [replace(self, parts=(), cells=cells, **_fields_of(part)) for part, cells in pieces]


def _fields_of(part: Part) -> dict[str, Any]:
    return {key: value for key, value in part._asdict().items() if key != "shape"}


@dataclass(frozen=True, kw_only=True)
class Draft(_NoisyTally):
    """A noisy tally that has not been charged. It must never be published."""

    other_segment: str | None = None  # so that the ledger can tell a job with outdated settings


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


def draft(
    metric: RecordedMetric, tally: Tally, revision: int = 0, sampler: Sampler | None = None
) -> Draft:
    """Adds release noise to every cell. Only tests pass a `sampler`."""
    return draft_each(metric, [tally], revision, sampler)[0]


def draft_each(
    metric: RecordedMetric,
    tallies: Sequence[Tally],
    revision: int = 0,
    sampler: Sampler | None = None,
) -> list[Draft]:
    """The drafts of several windows. They share calls to the sampler, and never any noise."""
    drafts: list[Draft] = []
    for then, alike in groupby(tallies, lambda each: metric.at(each.window)):
        drafts += _draft_alike(then, list(alike), revision, sampler)
    return drafts


def _draft_alike(
    metric: Metric, tallies: Sequence[Tally], revision: int, sampler: Sampler | None
) -> list[Draft]:
    """Each generation's part gets the noise that would hide a client's whole cap of reports.

    However a client spreads its cap over the generations, the release then costs no more than one
    would.
    """
    shape, shapes = metric.shape, [each.shape for each in metric.mechanisms]
    for tally in tallies:
        if tally.cells.shape != shape or tally.cells.dtype.kind != "i":
            raise UsageError(
                f"a tally of {metric.name} must be signed integers of shape {shape}, "
                f"not {tally.cells.dtype} of shape {tally.cells.shape}"
            )
        if any(len(each) != shape[0] for each in tally.cover.values()):
            raise UsageError(f"a tally of {metric.name} needs a cover for each of its segments")
    by_generation = zip(*(split_cells(tally.cells, shapes) for tally in tallies), strict=True)
    parts, noisy = [], []
    for (fingerprint, own), exact in zip(metric.generations.items(), by_generation, strict=True):
        noise, kind = ReleaseNoise.for_metric(own), own.mechanism.tally_kind
        squared = own.squared_sensitivity if noise.is_gaussian else None
        parts.append(Part(fingerprint, kind, own.sensitivity, squared, noise.scale, own.shape[1:]))
        drawn = (sampler(e, noise.scale) for e in exact) if sampler else noise.add_to_each(exact)
        noisy.append([narrowed(each) for each in drawn])
    covered = [
        tuple(each._replace(cover_variance=tally.cover.get(each.fingerprint, ())) for each in parts)
        for tally in tallies
    ]
    return [
        Draft(
            metric=metric.name,
            window=tally.window,
            revision=revision,
            budget=metric.budget,
            epsilon=metric.release_epsilon,
            delta=metric.delta,
            rho=metric.rho,
            segments=metric.segments,
            other_segment=metric.other_segment,
            cells=np.hstack([e.reshape(len(e), -1) for e in cells]) if metric.earlier else cells[0],
            parts=own_parts if metric.earlier else (),
            **_fields_of(own_parts[0]),
        )
        for tally, own_parts, *cells in zip(tallies, covered, *noisy, strict=True)
    ]


def charge_order(config: Config) -> Callable[[WindowKey], tuple[int, int]]:
    """A sort key that serves earlier windows first, then metrics in the configuration's order."""
    rank = {name: position for position, name in enumerate(config.metrics)}
    return lambda key: (key[1], rank[key[0]])
