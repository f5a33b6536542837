"""Chooses the windows and segments on each side of a comparison, and sums their noisy tallies."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from hushtally.base.times import format_time
from hushtally.config.model import Metric
from hushtally.database.reader import ReleaseKey
from hushtally.errors import UsageError
from hushtally.privacy.ledger import Ledger
from hushtally.queries.gaps import gaps_of
from hushtally.queries.series import Tallies
from hushtally.queries.stored import current_keys
from hushtally.results.sums import TallySum, sum_releases


class Side(NamedTuple):
    name: str  # as a message says it, such as "segment '1.4'"
    tallies: Tallies


class ComparedWindows:
    """The released windows in a range that have all of some segments.

    Two segments are thus compared over the same windows. Raises UsageError if there are none.
    """

    def __init__(
        self, ledger: Ledger, metric: Metric, since: int, until: int, segments: Sequence[str]
    ) -> None:
        self._ledger, self._metric, self._since, self._until = ledger, metric, since, until
        self._released = current_keys(ledger, metric.name, since, until)
        self._named = " and ".join(f"the segment {each!r}" for each in segments)
        layouts = ledger.layouts(metric.name, since, until)
        having = {each.window for each in layouts if set(segments) <= set(each.segments)}
        self._keys = [key for key in self._released if key[1] in having]
        if not self._keys:
            which = f" with {self._named}" if self._released else ""
            cause = "--from is later than --to" if since > until else "`query` shows which have"
            raise UsageError(
                f"no window of {metric.name}{which} has been released in this range; {cause}"
            )

    def whole(self, segments: Sequence[str]) -> list[Side]:
        """A side for each segment, over all the windows. An empty segment is the total."""
        sums = self._summed(self._keys)
        return [Side(f"segment {each!r}", Tallies(sums, each)) for each in segments]

    def split(self, time: int, segment: str) -> list[Side]:
        """The windows that end by this time, and those that start at it or later."""
        length, at = self._metric.windows.length, format_time(time)
        halves = {
            f"before {at}": [key for key in self._keys if key[1] + length <= time],
            f"after {at}": [key for key in self._keys if key[1] >= time],
        }
        for name, keys in halves.items():
            if not keys:
                raise UsageError(
                    f"{self._metric.name} has no released window {name} in this range, which has "
                    f"{self._describe(self._keys)}; move --before, or widen the range"
                )
        return [
            Side(f"the time {name} ({self._describe(keys)})", Tallies(self._summed(keys), segment))
            for name, keys in halves.items()
        ]

    @property
    def description(self) -> str:
        return self._describe(self._keys)

    def left_out(self, split_at: int | None) -> Iterator[str]:
        """A message for each reason why windows of the range are on neither side."""
        name, windows = self._metric.name, self._metric.windows
        released, used = dict(key[1:] for key in self._released), {key[1] for key in self._keys}
        gaps = list(gaps_of(self._ledger, self._metric, released, self._since, self._until))
        withheld = (range(e.start, e.end, windows.length) for e in gaps if e.reason == "withheld")
        reasons = {
            "withheld for lack of budget": set(chain(*withheld)),
            f"without {self._named}": released.keys() - used,
            "partly before and partly after --before": {
                each for each in used if split_at and each < split_at < each + windows.length
            },
        }
        for reason, starts in reasons.items():
            if starts:
                first = format_time(min(starts))
                yield f"{name}: left out {_windows(len(starts))} {reason}, starting with {first}"
        if missing := sum(each.windows for each in gaps if each.reason == "not_released"):
            yield f"{name}: left out {_windows(missing)} not yet released, between those that are"

    def _summed(self, keys: Sequence[ReleaseKey]) -> list[TallySum]:
        return sum_releases(self._metric, map(self._ledger.release, keys))

    def _describe(self, keys: Sequence[ReleaseKey]) -> str:
        start, end = keys[0][1], keys[-1][1] + self._metric.windows.length
        return f"{_windows(len(keys))} from {format_time(start)} to {format_time(end)}"


def _windows(count: int) -> str:
    return f"{count:,} window{'s' * (count != 1)}"
