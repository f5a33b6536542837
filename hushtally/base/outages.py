"""Spans of time, and how much of a window they take."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Span = tuple[int, int]  # in Unix seconds, without its end
_STEP_SECONDS, _LEAST_STEPS = 60, 10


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
    """When devices could not deliver to a relay, or to one or more of some collectors."""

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
