"""Tallies a stream, closing each window once as the watermark of arrival time passes it."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.coders import PickleCoder
from apache_beam.pvalue import PCollection
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)

from hushtally.base.times import DAY, LATEST
from hushtally.config.model import Config, Metric
from hushtally.ingest.rejected import keep_rejected
from hushtally.ingest.screening import late_rejection
from hushtally.privacy.due import Completeness, Due, windows_due
from hushtally.privacy.tally import PartialTally, Reports, Tallier, Tally, add_up
from hushtally.transforms.buffering import count
from hushtally.transforms.in_order import InOrder

_SHARDS = 4  # for each metric, so that one busy metric can use several workers
_PARTS_BEFORE_MERGING = 64
_END_OF_STREAM = (None, None)


def close_windows(
    reports: PCollection[Reports],
    config: Config,
    since: Mapping[str, int],
    until: int,
    vouched_after: int,
) -> Any:
    """Emits one tally for each window from `since` to `until`, in the order that they close."""
    ranges = {
        name: each.windows.within(since[name], until) for name, each in config.metrics.items()
    }
    keyed_type = tuple[tuple[str, int], Any]
    # These start the timers, so that a metric without a single report still closes its windows.
    starters = [((name, shard), None) for name in ranges for shard in range(_SHARDS)]
    return (
        (
            reports | beam.Map(_to_any_shard).with_output_types(keyed_type),
            reports.pipeline | beam.Create(starters, reshuffle=False).with_output_types(keyed_type),
        )
        | beam.Flatten()
        | beam.ParDo(_TallyShard(config, ranges)).with_output_types(tuple[str, Any])
        | beam.ParDo(_JoinShards(config, ranges, vouched_after)).with_output_types(Tally)
    )


def _to_any_shard(reports: Reports) -> Any:
    return (reports.metric, random.randrange(_SHARDS)), reports


class _TallyShard(beam.DoFn):
    """Emits its part of each window at the close, and a marker when the stream ends.

    A drain moves the watermark to infinity, which fires the timers of half-read windows. The
    marker's timer is due in that same jump, so it reaches _JoinShards before their watermark does.
    """

    PARTS = BagStateSpec("parts", PickleCoder())
    PROGRESS = ReadModifyWriteStateSpec("progress", PickleCoder())  # windows closed, parts held
    CLOSE = TimerSpec("close", TimeDomain.WATERMARK)
    END = TimerSpec("end", TimeDomain.WATERMARK)

    def __init__(self, config: Config, ranges: Mapping[str, range]) -> None:
        self._config, self._ranges = config, ranges

    def process(
        self,
        element: tuple[tuple[str, int], Any],
        parts: Any = beam.DoFn.StateParam(PARTS),
        progress: Any = beam.DoFn.StateParam(PROGRESS),
        close: Any = beam.DoFn.TimerParam(CLOSE),
        end: Any = beam.DoFn.TimerParam(END),
    ) -> None:
        (name, _), reports = element
        metric, windows = self._config.metrics[name], self._ranges[name]
        if progress.read() is None and windows:
            progress.write((0, 0))
            close.set(metric.windows.closes(windows[0]))
            end.set(LATEST)
        if reports is None or reports.window not in windows:
            return
        closed, held = progress.read()
        if reports.window in windows[:closed]:
            keep_rejected(self._config.rejected, [late_rejection(metric, reports)])
            count("reports_late", len(reports))
            return
        tallier = Tallier(self._config)
        tallier.add(reports)
        parts.add(next(tallier.drain()))
        if held >= _PARTS_BEFORE_MERGING:
            _replace(parts, _merged(metric, parts.read()).values())
            held = 0
        progress.write((closed, held + 1))

    @on_timer(CLOSE)
    def close_window(
        self,
        key: Any = beam.DoFn.KeyParam,
        timestamp: Any = beam.DoFn.TimestampParam,
        parts: Any = beam.DoFn.StateParam(PARTS),
        progress: Any = beam.DoFn.StateParam(PROGRESS),
        close: Any = beam.DoFn.TimerParam(CLOSE),
    ) -> Iterator[Any]:
        metric, (closed, _) = self._config.metrics[key[0]], progress.read()
        windows = self._ranges[key[0]][closed:]
        if not windows or timestamp < metric.windows.closes(windows[0]):
            return  # the timer fired twice
        closes = metric.windows.closes(windows[0])
        if closes > time.time() + DAY:
            yield "", _END_OF_STREAM
            return
        merged = _merged(metric, parts.read())
        yield "", (closes, merged.pop(windows[0], PartialTally.empty(metric.name, windows[0])))
        _replace(parts, merged.values())
        progress.write((closed + 1, 0))
        if len(windows) > 1:
            close.set(metric.windows.closes(windows[1]))

    @on_timer(END)
    def end_stream(
        self,
        key: Any = beam.DoFn.KeyParam,
        progress: Any = beam.DoFn.StateParam(PROGRESS),
    ) -> Iterator[Any]:
        progress.write((len(self._ranges[key[0]]), 0))
        yield "", _END_OF_STREAM


def _merged(metric: Metric, parts: Iterable[PartialTally]) -> dict[int, PartialTally]:
    by_window = defaultdict(list)
    for part in parts:
        by_window[part.window].append(part)
    return {
        window: PartialTally.of(add_up(metric, window, same)) for window, same in by_window.items()
    }


def _replace(bag: Any, parts: Iterable[PartialTally]) -> None:
    bag.clear()
    for part in parts:
        bag.add(part)


class _JoinShards(InOrder):
    """Emits a window once every shard's part is there, and every earlier window has gone."""

    def __init__(self, config: Config, ranges: Mapping[str, range], vouched_after: int) -> None:
        self._config, self._ranges, self._vouched_after = config, ranges, vouched_after

    def handle(self, items: list[PartialTally], state: dict[str, Any]) -> Iterator[Tally]:
        parts, joined = state.setdefault("parts", {}), state.setdefault("joined", Counter())
        filled = state.setdefault("filled", set())
        for part in items:
            parts.setdefault((part.metric, part.window), []).append(part)
            if part.window < self._vouched_after and part.amounts.any():
                filled.add((part.metric, part.window))
        while (due := self._next_to_close(joined)).windows and all(
            len(parts.get(key, ())) == _SHARDS for key in due.windows
        ):
            due.given_reports_in(self._config, filled).stop_if_reports_are_missing()
            for name, window in due.windows:
                tally = add_up(self._config.metrics[name], window, parts.pop((name, window)))
                follows = window - self._ranges[name].step if joined[name] else None
                joined[name] += 1
                yield replace(tally, follows=follows)

    def _next_to_close(self, joined: Mapping[str, int]) -> Due:
        """What is due once the watermark has reached the earliest close that is still ahead."""
        upcoming = {
            name: next(iter(windows[joined[name] :]), LATEST)
            for name, windows in self._ranges.items()
        }
        metrics = self._config.metrics
        closes = min(metrics[name].windows.closes(window) for name, window in upcoming.items())
        return windows_due(
            self._config, upcoming, LATEST, Completeness(closes, self._vouched_after)
        )
