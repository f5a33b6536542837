"""A metric together with what only the ledger knows of its past.

Whatever validates, tallies, releases or decodes an old window takes these types, and so cannot be
given a configuration as it was loaded. They come from `Ledger.config`.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from hushtally.base.times import LATEST
from hushtally.config.model import Config, Generation, Metric


class FormerSegments(NamedTuple):
    """What was dropped from a metric's segments, and stays in windows that start before `until`."""

    until: int
    segments: Sequence[str]
    other_segment: str | None


@dataclass(frozen=True, kw_only=True)
class RecordedMetric(Metric):
    """Its `earlier` also has the retired generations, which the configuration has left out."""

    first_fingerprint: int  # of the generation that was recorded first
    former_segments: tuple[FormerSegments, ...]
    is_assumed: bool  # the ledger was not asked, so this may lack a part of its past

    @classmethod
    def of(
        cls,
        metric: Metric,
        earlier: tuple[Generation, ...],
        first_fingerprint: int,
        former_segments: tuple[FormerSegments, ...],
    ) -> Self:
        return cls(
            **_settings(metric, Metric, earlier=earlier),
            first_fingerprint=first_fingerprint,
            former_segments=former_segments,
            is_assumed=False,
        )

    @classmethod
    def assumed(cls, metric: Metric) -> Self:
        """With no past but its `earlier` tables, as a new ledger would record it."""
        oldest = metric.earlier[0].mechanism if metric.earlier else metric.mechanism
        return replace(cls.of(metric, metric.earlier, oldest.fingerprint, ()), is_assumed=True)

    @cached_property
    def change_times(self) -> list[int]:
        """The times from which windows lack a generation or a segment."""
        ends = {each.end for each in self.earlier} | {each.until for each in self.former_segments}
        return sorted(ends - {LATEST})

    def at(self, window: int) -> "RecordedMetric":
        """The metric with just the generations and the segments that this window has."""
        if not self.change_times:
            return self
        period = bisect_right(self.change_times, window)
        if period not in self._periods:
            kept = [each for each in self.former_segments if window < each.until]
            others = (*(each.other_segment for each in kept), self.other_segment)
            dropped = (segment for each in kept for segment in each.segments)
            self._periods[period] = replace(
                self,
                earlier=tuple(Generation(e.mechanism) for e in self.earlier if window < e.end),
                segments=tuple(dict.fromkeys((*self.segments, *dropped))),
                other_segment=next(filter(None, others), None),
                former_segments=(),
            )
        return self._periods[period]

    @cached_property
    def _periods(self) -> dict[int, "RecordedMetric"]:
        return {}


@dataclass(frozen=True, kw_only=True)
class RecordedConfig(Config):
    """A configuration whose metrics have their past."""

    metrics: Mapping[str, RecordedMetric]

    @classmethod
    def of(cls, config: Config, metrics: Mapping[str, RecordedMetric]) -> Self:
        return cls(**_settings(config, Config, metrics=metrics))

    @classmethod
    def assumed(cls, config: Config) -> Self:
        """For work that must go on without the ledger, and that releases nothing."""
        metrics = {name: RecordedMetric.assumed(each) for name, each in config.metrics.items()}
        return cls.of(config, metrics)

    @property
    def is_assumed(self) -> bool:
        return any(each.is_assumed for each in self.metrics.values())

    def metric(self, name: str) -> RecordedMetric:
        return self.metrics[super().metric(name).name]


def _settings(value: object, kind: type[Metric | Config], **changes: object) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(kind)} | changes
