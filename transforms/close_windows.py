"""Tallies a stream, closing each window once as the watermark of arrival time passes it."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam import typehints
from apache_beam.coders import PickleCoder
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)

from hushtally.base.times import DAY, LATEST, format_time
from hushtally.config.history import RecordedConfig
from hushtally.ingest.screening import late_rejection
from hushtally.privacy.due import Completeness, Due, windows_due
from hushtally.privacy.open_windows import Kept, compacted, size_of, summed
from hushtally.privacy.tally import PartialTally, Reports, Tally, add_up
from hushtally.transforms.buffering import count
from hushtally.transforms.carried_state import StateGuard, cannot_carry_over
from hushtally.transforms.in_order import END_OF_STREAM, START_OF_STREAM, InOrder, refill
from hushtally.transforms.keep_rejected import KeepRejected

_SHARDS = 4  # for each metric, so that one busy metric can use several workers
_WITNESS = _SHARDS  # one more shard, which gets no reports
_SPARE_BYTES = 64 << 10  # so that a small bag is not compacted for every element


def close_windows(
    reports: PCollection[Reports],
    sources: Sequence[PCollection[Any]],
    config: RecordedConfig,
    since: Mapping[str, int],
    until: int,
    vouched_after: int,
) -> Any:
    """Emits one tally for each window from `since` to `until`, in the order that they close.

    `sources` are where the reports came from, before any step with timers. During a drain such a
    step can pause the watermark beyond a close, and the shards then take a half-read window to be
    whole. So each window also waits for a witness: a shard that sees the sources' own watermark.
    """
    ranges = {
        name: each.windows.within(since[name], until) for name, each in config.metrics.items()
    }
    guard = StateGuard(config, until)
    keyed_type = tuple[tuple[str, int], Any]

    def run_shards(label: str, inputs: list[Any], numbers: Sequence[int]) -> Any:
        # These start the timers, so that a metric without a single report still closes its windows.
        starters = [((name, shard), None) for name in ranges for shard in numbers]
        start = beam.Create(starters, reshuffle=False).with_output_types(keyed_type)
        tally = beam.ParDo(_TallyShard(config, ranges, guard)).with_outputs("late", main="parts")
        outputs = (
            (*inputs, reports.pipeline | f"Start{label}" >> start)
            | f"Feed{label}" >> beam.Flatten()
            | label >> tally
        )
        outputs.parts.element_type = typehints.KV[str, Any]
        return outputs

    keyed = reports | beam.Map(_to_any_shard).with_output_types(keyed_type)
    shards = run_shards("Shards", [keyed], range(_SHARDS))
    shards.late | KeepRejected(config)
    watermarks = [
        source | f"Watermark{number}" >> beam.FlatMap(_nothing).with_output_types(keyed_type)
        for number, source in enumerate(sources)
    ]
    witness = run_shards("Witness", watermarks, [_WITNESS])
    join = beam.ParDo(_JoinShards(config, ranges, guard, vouched_after)).with_output_types(Tally)
    return (shards.parts, witness.parts) | beam.Flatten() | join


def _nothing(_: Any) -> Any:
    return ()


def _to_any_shard(reports: Reports) -> Any:
    return (reports.metric, random.randrange(_SHARDS)), reports


class _Share(NamedTuple):
    """One of the parts that a shard emits for a window."""

    shard: int
    out_of: int
    part: PartialTally


def _check_start(name: str, windows: range, earlier_start: int) -> None:
    if windows.start < earlier_start:
        raise cannot_carry_over(
            f"it starts {name} at {format_time(windows.start)}, and the earlier job counted "
            f"nothing before {format_time(earlier_start)}"
        )


class _TallyShard(beam.DoFn):
    """Emits its part of each window at the close, and a marker when the stream ends.

    A drain moves the watermark to infinity, which fires the timers of half-read windows. The
    witness's marker is due in that same jump, so it reaches _JoinShards before the watermark does.

    Its progress names windows by their times, so it holds for a job whose range starts later.
    """

    PARTS = BagStateSpec("parts", PickleCoder())
    PROGRESS = ReadModifyWriteStateSpec("progress", PickleCoder())
    CLOSE = TimerSpec("close", TimeDomain.WATERMARK)
    END = TimerSpec("end", TimeDomain.WATERMARK)

    def __init__(
        self, config: RecordedConfig, ranges: Mapping[str, range], guard: StateGuard
    ) -> None:
        self._config, self._ranges, self._guard = config, ranges, guard

    def process(
        self,
        element: tuple[tuple[str, int], Any],
        parts: Any = beam.DoFn.StateParam(PARTS),
        progress: Any = beam.DoFn.StateParam(PROGRESS),
        close: Any = beam.DoFn.TimerParam(CLOSE),
        end: Any = beam.DoFn.TimerParam(END),
    ) -> Iterator[Any]:
        (name, _), reports = element
        if progress.read() is None:
            if name not in self._ranges:
                raise cannot_carry_over(f"metric {name} was removed")
            progress.write(self._guard.new() | {"first": 0, "next": 0, "room": _SPARE_BYTES})
            if windows := self._ranges[name]:
                close.set(self._config.metrics[name].windows.closes(windows[0]))
                end.set(LATEST)
        state = self._resumed(name, progress.read())
        if reports is None:
            progress.write(state | {"started": True})
            yield "", START_OF_STREAM
        elif reports.window not in self._ranges[name]:
            progress.write(state)  # so that no later job takes that window to be whole
        elif reports.window < state["next"] or "ended" in state:
            yield TaggedOutput("late", late_rejection(self._config.metrics[name], reports))
            count("reports_late", len(reports))
        else:
            parts.add(reports)
            state["room"] -= size_of([reports])
            if state["room"] < 0:
                still_open = (each for each in parts.read() if each.window >= state["next"])
                state["room"] = _keep(parts, compacted(self._config, still_open))
            progress.write(state)

    @on_timer(CLOSE)
    def close_window(
        self,
        key: Any = beam.DoFn.KeyParam,
        timestamp: Any = beam.DoFn.TimestampParam,
        parts: Any = beam.DoFn.StateParam(PARTS),
        progress: Any = beam.DoFn.StateParam(PROGRESS),
        close: Any = beam.DoFn.TimerParam(CLOSE),
    ) -> Iterator[Any]:
        name, shard = key
        state = self._resumed(name, progress.read())
        if "started" not in state:  # the source was restored, and this step's state was not
            raise cannot_carry_over(f"it lacks the earlier reports of metric {name}")
        windows, window = self._ranges[name], state["next"]
        if window not in windows or "ended" in state:
            parts.clear()
            progress.write(state)
            return
        closes = self._config.metrics[name].windows.closes(window)
        if timestamp < closes:  # the timer fired twice, or a job with an earlier range set it
            close.set(closes)
            return
        if closes > time.time() + DAY:
            yield "", END_OF_STREAM
            return
        kept = list(parts.read())
        sums = summed(self._config, [each for each in kept if each.window == window])
        for part in sums or [PartialTally.empty(name, window)]:
            yield "", (closes, _Share(shard, len(sums) or 1, part))
        room = _keep(parts, compacted(self._config, (e for e in kept if e.window > window)))
        progress.write(state | {"next": window + windows.step, "room": room})
        if window + windows.step in windows:
            close.set(closes + windows.step)

    @on_timer(END)
    def end_stream(self, progress: Any = beam.DoFn.StateParam(PROGRESS)) -> Iterator[Any]:
        progress.write(self._guard.end(self._guard.checked(progress.read())))
        yield "", END_OF_STREAM

    def _resumed(self, name: str, stored: object) -> dict[str, Any]:
        """The progress within this job's range: its `first` window, and the `next` to close."""
        state, windows = self._guard.checked(stored), self._ranges[name]
        _check_start(name, windows, state["first"])
        return state | {"first": windows.start, "next": max(state["next"], windows.start)}


def _keep(bag: Any, items: Sequence[Kept]) -> int:
    """Refills the bag, and returns how many bytes it may gain before it is compacted again."""
    refill(bag, items)
    return size_of(items) + _SPARE_BYTES  # letting it double keeps the work for each report fixed


class _JoinShards(InOrder):
    """Emits a window once every shard's parts are there, and every earlier window has gone."""

    def __init__(
        self,
        config: RecordedConfig,
        ranges: Mapping[str, range],
        guard: StateGuard,
        vouched_after: int,
    ) -> None:
        super().__init__(guard)
        self._config, self._ranges, self._vouched_after = config, ranges, vouched_after

    def handle(self, items: list[_Share], state: dict[str, Any]) -> Iterator[Tally]:
        firsts, upcoming = state.setdefault("first", {}), state.setdefault("next", {})
        for name, windows in self._ranges.items():
            _check_start(name, windows, firsts.get(name, 0))
            firsts[name], upcoming[name] = windows.start, max(upcoming.get(name, 0), windows.start)
        shares, filled = defaultdict(list), state.setdefault("filled", set())
        for share in items:
            part = share.part
            if part.window >= upcoming[part.metric]:
                shares[part.metric, part.window].append(share)
            if part.window < self._vouched_after and part.amounts.any():
                filled.add((part.metric, part.window))
        while (due := self._next_to_close(upcoming)).windows and all(
            _is_whole(shares[key]) for key in due.windows
        ):
            due.given_reports_in(self._config, filled).stop_if_reports_are_missing()
            for name, window in due.windows:
                parts = (share.part for share in shares.pop((name, window)))
                tally = add_up(self._config.metrics[name], window, parts)
                step = self._ranges[name].step
                upcoming[name] = window + step
                yield replace(tally, follows=window - step if window > firsts[name] else None)
        items[:] = [share for same in shares.values() for share in same]

    def _next_to_close(self, upcoming: Mapping[str, int]) -> Due:
        """What is due once the watermark has reached the earliest close that is still ahead."""
        since = {
            name: window if window in self._ranges[name] else LATEST
            for name, window in upcoming.items()
        }
        metrics = self._config.metrics
        closes = min(metrics[name].windows.closes(window) for name, window in since.items())
        return windows_due(self._config, since, LATEST, Completeness(closes, self._vouched_after))


def _is_whole(shares: Sequence[_Share]) -> bool:
    expected = {share.shard: share.out_of for share in shares}
    return len(expected) == _WITNESS + 1 and len(shares) == sum(expected.values())
