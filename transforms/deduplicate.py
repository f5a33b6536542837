"""Brings the copies of a batch together, to apply the rule in `ingest/duplicates.py`."""

import math
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.coders import PickleCoder
from apache_beam.pvalue import PCollection
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import ReadModifyWriteStateSpec, TimerSpec, on_timer

from hushtally.base.arrays import group_rows
from hushtally.base.text_columns import positions
from hushtally.config.model import Config
from hushtally.ingest.columns import to_columns
from hushtally.ingest.duplicates import identify, is_repeat, mark_repeats
from hushtally.ingest.excess import without_marks
from hushtally.ingest.screening import arrival_times
from hushtally.transforms.arrivals import Arrival
from hushtally.transforms.gather import Gather
from hushtally.wire import ReportBatch
from hushtally.wire.batches import Batches, Origin, parse_batch

_SHARD_BITS = 18  # many shards, so that the state of each stays small
# A digest, or b"" for a batch that always counts; when to forget it; the batch; its arrival.
Delivery = tuple[bytes, int, bytes, float]
# A batch; its arrival; the time that decides whether it is late; whether it is a copy.
Marked = tuple[bytes, float, float, bool]
# For each digest, the two times between which the windows close that have counted its reports.
Counted = dict[bytes, tuple[float, float]]


def deduplicate_bounded(payloads: PCollection[bytes]) -> Any:
    """Turns serialized batches into `Batches`, with all but the earliest copy marked."""
    return payloads | beam.Map(_keyed) | beam.GroupByKey() | beam.MapTuple(_marked)


def _keyed(payload: bytes) -> tuple[bytes, tuple[int, bytes]]:
    digest, received = identify(payload) or (secrets.token_bytes(16), 0)
    return digest, (received, payload)


def _marked(digest: bytes, copies: Iterable[tuple[int, bytes]]) -> Batches:
    batches = Batches()
    for payload, repeated in mark_repeats((digest, *copy) for copy in copies):
        batches.add(payload, Origin(duplicate=repeated))
    return batches


def deduplicate_unbounded(arrivals: PCollection[list[Arrival]], config: Config) -> Any:
    """Turns a stream into `Batches`, and marks a copy if an earlier one can still be counted."""
    return (
        arrivals
        | beam.FlatMap(_identified, config).with_output_types(tuple[int, Any])
        | beam.ParDo(_MarkRepeats(config))
        | Gather(config, _size_of)
        | beam.Map(_to_batches)
    )


def _identified(arrivals: Any, config: Config) -> Iterator[tuple[int, Delivery]]:
    """Keys each batch by its digest, so that all copies reach the same shard of `_MarkRepeats`."""
    batches = _to_batches([(payload, time, time, False) for time, payload in arrivals])
    for (time, payload), close in zip(arrivals, _last_closes(config, batches), strict=True):
        digest, _ = identify(payload) or (b"", 0)
        shard = int.from_bytes(digest[:3] or secrets.token_bytes(3)) >> (24 - _SHARD_BITS)
        yield shard, (digest, close, payload, time)


def _size_of(marked: Marked) -> int:
    return len(marked[0])


def _to_batches(marked: Any) -> Batches:
    batches = Batches()
    for payload, arrival, available, repeated in marked:
        origin = Origin(appended=max(arrival, 0), available=available, duplicate=repeated)
        batches.add(payload, origin)
    return batches


def _last_closes(config: Config, batches: Batches) -> list[int]:
    """Returns, for each batch, when the last window closes in which its reports can count."""
    # Excess is remembered too, or a retry that another collector let through would count.
    columns, metrics = without_marks(to_columns(batches.payloads)), list(config.metrics.values())
    times = columns.reports.field("time").to_numpy()
    arrival = arrival_times(columns.received, batches.distinct_origins().column("appended", int))
    # A report from further ahead is rejected, so a wrong clock cannot keep an id for long.
    times = times.clip(0, arrival[columns.batch] + config.max_clock_skew)
    closes = np.zeros(len(batches.payloads), np.int64)
    known = positions(columns.reports.field("metric"), tuple(config.metrics))
    for position, rows in group_rows(known):
        if position >= 0:
            windows = metrics[position].windows
            np.maximum.at(
                closes, columns.batch[rows], windows.closes(windows.containing(times[rows]))
            )
    return list(closes.tolist())


class _MarkRepeats(beam.DoFn):
    """Remembers each digest until its windows close, after which any copy is late anyway.

    A shard forgets when its next batch comes, which saves a timer for each close.

    A copy from after a close can overtake one from before it. The earlier copy then still counts
    in the windows for which the later one was late.
    """

    MEMORY = ReadModifyWriteStateSpec("counted", PickleCoder())
    FORGET = TimerSpec("forget", TimeDomain.WATERMARK)

    def __init__(self, config: Config) -> None:
        self._windows = {name: metric.windows for name, metric in config.metrics.items()}

    def process(
        self,
        element: tuple[int, Any],
        timestamp: Any = beam.DoFn.TimestampParam,
        memory: Any = beam.DoFn.StateParam(MEMORY),
        forget: Any = beam.DoFn.TimerParam(FORGET),
    ) -> Iterator[Any]:
        digest, close, payload, arrival = element[1]
        forgotten_through, known = memory.read() or (-math.inf, Counted())
        # A copy that comes behind the watermark must be late for all that was forgotten.
        available = max(arrival, forgotten_through)
        after, through = known.get(digest, (math.inf, -math.inf))
        repeated = is_repeat(digest, lambda _: through > available)
        if repeated and (missed := self._closing_between(payload, available, after)):
            payload, repeated = missed, False
        if known and min(last for _, last in known.values()) * 10**6 <= timestamp.micros:
            forget.set(timestamp)
        if digest and close > available and not repeated:
            counted = min(after, available), max(through, close)
            memory.write((forgotten_through, known | {digest: counted}))
        yield payload, arrival, available, repeated

    def _closing_between(self, payload: bytes, after: float, through: float) -> bytes:
        """A batch of the reports whose windows close between these times, or else no bytes."""
        if after >= through or (batch := parse_batch(payload)) is None:
            return b""
        reports = [
            report
            for report in batch.reports
            if (windows := self._windows.get(report.metric))
            and after < windows.closes(windows.containing(report.time)) <= through
        ]
        return ReportBatch(reports=reports).SerializeToString()

    @on_timer(FORGET)
    def forget_closed(
        self,
        timestamp: Any = beam.DoFn.TimestampParam,
        memory: Any = beam.DoFn.StateParam(MEMORY),
    ) -> None:
        forgotten_through, known = memory.read() or (-math.inf, Counted())
        now = max(timestamp.micros / 1e6, forgotten_through)
        memory.write((now, {digest: each for digest, each in known.items() if each[1] > now}))
