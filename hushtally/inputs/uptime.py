"""A collector's record of when devices could deliver to it, and each window's time without that."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import msgspec

from hushtally import storage
from hushtally.base.times import LATEST
from hushtally.errors import InputError
from hushtally.inputs.completeness import COLLECTOR_FOLDER

Span = tuple[int, int]  # in Unix seconds, without its end
LONGEST_HEARTBEAT_SECONDS = 10
_STEP_SECONDS, _LEAST_STEPS = 60, 10


def uptime_path(collector: str) -> str:
    return storage.join(collector, COLLECTOR_FOLDER, "uptime.json")


def read_uptime(collector: str) -> list[Span] | None:
    """The spans in which it took batches. One from 0 stands for a past of which nothing is kept."""
    if not storage.exists(path := uptime_path(collector)):
        return None
    try:
        return merged(msgspec.json.decode(storage.read(path), type=list[Span]))
    except msgspec.DecodeError:
        raise InputError(
            f"{path} is damaged, so the collector's outages are unknown; restore it, or delete it "
            "to release the windows so far without a mark"
        ) from None


def merged(spans: Iterable[Span]) -> list[Span]:
    """The same times as spans that are in order and apart."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start <= apart[-1][1]:
            apart[-1] = apart[-1][0], max(end, apart[-1][1])
        else:
            apart.append((start, end))
    return apart


@dataclass(frozen=True)
class Outages:
    """When devices could not deliver to one or more of some collectors."""

    spans: Sequence[Span] = ()  # in order and apart
    first_start: int = 0
    vouched_after: int = 0  # the time before `first_start` counts in windows that end after this

    def seconds_in(self, start: int, length: int) -> int:
        """Rounded up to whole minutes, or to tenths of a shorter window, since it is published."""
        end = start + length
        seconds = max(min(self.first_start, end) - start, 0) if end > self.vouched_after else 0
        for since, until in self.spans[bisect_right(self.spans, start, key=lambda e: e[1]) :]:
            if since >= end:
                break
            seconds += min(until, end) - max(since, start)
        step = min(_STEP_SECONDS, math.ceil(length / _LEAST_STEPS))
        return min(math.ceil(seconds / step) * step, length)


def read_outages(collectors: Iterable[str], vouched_after: int) -> Outages:
    """Read them after the COMPLETE files, which never get ahead of the records.

    A collector that was added or retired while another one ran has lost nothing by that.
    """
    records = [read_uptime(each) or [(0, LATEST)] for each in collectors]
    if not records:
        return Outages()
    gaps = [(before[1], after[0]) for each in records for before, after in pairwise(each)]
    last_seen = max(each[-1][1] for each in records) + 2 * LONGEST_HEARTBEAT_SECONDS
    if last_seen < LATEST:
        gaps.append((last_seen, LATEST))
    return Outages(merged(gaps), min(each[0][0] for each in records), vouched_after)
