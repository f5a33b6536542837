"""From valid reports to one exact tally for each metric and window."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsIter, AsList, PCollection, TaggedOutput

from hushtally.base.times import LATEST, parse_time
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig
from hushtally.config.model import Config
from hushtally.deliveries.opening import Delivered
from hushtally.errors import UsageError
from hushtally.privacy.due import Due
from hushtally.privacy.tally import PartialTally, Reports, Tallier, Tally, add_up
from hushtally.runners.beam_internals import transforms_before
from hushtally.runs.own_pipeline import PipelinePlan, plan_pipeline, with_history
from hushtally.runs.relayed import refuse_relayed
from hushtally.transforms.buffering import BufferingDoFn
from hushtally.transforms.close_windows import close_windows
from hushtally.transforms.open_deliveries import OpenDeliveries
from hushtally.transforms.parse import ParseReports
from hushtally.transforms.read import ReadBatches

_CELLS_HELD = 1 << 23
_FEW_CELLS = 64


class TallyReports(beam.PTransform[PCollection[Reports], PCollection[Tally]]):
    """Emits one exact tally for every closed window from `since` on, empty windows too.

    Bounded input needs `until`, and follows the rules of `hushtally run`. A window is left out
    until `complete_through`, or the COMPLETE file of each collector's folder that ReadBatches
    reads, has passed its close. A window in which no metric has a report fails the pipeline,
    unless such a file or `allow_empty` shows that it really is empty.

    With unbounded input a tally is emitted when the watermark passes its window's close, with
    that time as its timestamp. The jump to infinity at the end of a stream closes nothing, since
    it does not show that the windows were read whole. Windows that end by `vouched_after` need a
    report as above.

    A window with a relayed generation is refused, since only `hushtally run` has its deliveries.
    """

    def __init__(
        self,
        config: Config,
        *,
        since: str | date | Mapping[str, int] | None = None,
        until: str | date | None = None,
        allow_empty: bool = False,
        vouched_after: int = 0,
        due: Due | None = None,
        after: PCollection[Any] | None = None,
        opened: OpenDeliveries | None = None,
    ) -> None:
        super().__init__()
        self.config, self._due, self._after = with_history(config), due, after
        self.opened = opened
        self.plan: PipelinePlan | None = None  # once applied, for LaplaceRelease to check
        if not isinstance(since, Mapping):
            since = dict.fromkeys(config.metrics, 0 if since is None else parse_time(since))
        self._since = since
        self._until = None if until is None else parse_time(until)
        self._allow_empty, self._vouched_after = allow_empty, vouched_after

    def expand(self, reports: PCollection[Reports]) -> PCollection[Tally]:
        config = self.config
        if not reports.is_bounded:
            firsts = {
                name: each.windows.within(self._since[name], self._until or LATEST)[:1]
                for name, each in config.metrics.items()
            }
            refuse_relayed(config, ((name, at) for name in firsts for at in firsts[name]))
            vouched_after = 0 if self._allow_empty else self._vouched_after
            sources = [
                each.stream
                for each in transforms_before(reports)
                if isinstance(each, ParseReports) and each.stream is not None
            ] or [reports]
            tallies: PCollection[Tally] = close_windows(
                reports, sources, config, self._since, self._until or LATEST, vouched_after
            )
            return tallies
        due = self._due or self._due_for(reports)
        summed = reports | beam.ParDo(_Sum(config, due)).with_outputs("windows", main="parts")
        nothing = reports.pipeline | "Start" >> beam.Create([None])
        waits = [] if self._after is None else [AsList(self._after)]
        # Every tally waits for this check, so that it comes before any charge.
        empty = nothing | beam.FlatMap(_empty_tallies, config, due, AsIter(summed.windows), *waits)
        parts = [summed.parts | beam.Map(_keyed), empty]
        delivered: dict[WindowKey, list[Delivered]] = {}
        if self.opened:
            parts.append(self.opened.sums | "KeyPages" >> beam.Map(_keyed))
            for each in self.opened.delivered:
                delivered.setdefault((each.metric, each.window), []).append(each)
        tallies = parts | beam.Flatten() | beam.GroupByKey() | beam.Map(_add_up, config, delivered)
        return tallies

    def _due_for(self, reports: PCollection[Reports]) -> Due:
        if self._until is None:
            raise UsageError("TallyReports needs `until` for bounded input: where the input ends")
        readers = [each for each in transforms_before(reports) if isinstance(each, ReadBatches)]
        self.plan = plan_pipeline(
            self.config,
            [path for reader in readers for path in reader.inputs] if readers else None,
            {path for reader in readers for path in reader.files},
            self._since,
            self._until,
            self._allow_empty,
            skip_missing=any(reader.skip_missing for reader in readers),
        )
        return self.plan.due


class _Sum(BufferingDoFn):
    def __init__(self, config: RecordedConfig, due: Due) -> None:
        self._config, self._due = config, frozenset(due.windows)

    def reset(self) -> None:
        self._tallier = Tallier(self._config)
        self._windows: set[WindowKey] = set()

    def buffer(self, element: Reports) -> bool:
        key = (element.metric, element.window)
        self._windows.add(key)
        if key in self._due:
            self._tallier.add(element)
        return self._tallier.cells_held > _CELLS_HELD and self._tallier.windows_held > 4

    def flush(self) -> Iterator[Any]:
        yield TaggedOutput("windows", self._windows)
        yield from self._tallier.drain()


def _empty_tallies(
    _: None, config: Config, due: Due, with_reports: Iterable[Any], *waits: Any
) -> Iterator[tuple[tuple[str, int], Any]]:
    due.given_reports_in(config, set().union(*with_reports)).stop_if_reports_are_missing()
    for key in due.windows:
        yield key, None


def _keyed(part: Any) -> tuple[tuple[str, int], Any]:
    """A few cells travel as two lists, which Beam encodes far faster than arrays."""
    key = part.metric, part.window
    if len(part.amounts) > _FEW_CELLS or isinstance(part.positions, slice):
        return key, part
    return key, (part.positions.tolist(), part.amounts.tolist())


def _add_up(
    element: tuple[tuple[str, int], Iterable[Any]],
    config: RecordedConfig,
    delivered: Mapping[WindowKey, Iterable[Delivered]],
) -> Tally:
    (name, window), parts = element
    whole = (
        PartialTally(name, window, *map(np.array, each)) if isinstance(each, tuple) else each
        for each in filter(None, parts)
    )
    tally = add_up(config.metrics[name], window, whole)
    for each in delivered.get((name, window), ()):
        tally = each.uncover(tally)
    return tally
