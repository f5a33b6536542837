"""A metric's windows. Everywhere, a window is named by its start in Unix seconds."""

from dataclasses import dataclass
from typing import TypeVar

from hushtally.base.arrays import Ints
from hushtally.base.times import LATEST

Time = TypeVar("Time", int, Ints)
WindowKey = tuple[str, int]  # a metric and the start of a window


@dataclass(frozen=True, kw_only=True)
class Windows:
    """Consecutive windows of equal length, from `start` on. All values are in seconds.

    No window starts at or after `end`. A window closes `lateness` after it ends.
    """

    start: int
    length: int
    lateness: int
    end: int = LATEST

    def containing(self, time: Time) -> Time:
        """The start of the window around this time, even if it is outside `start` and `end`."""
        return time - (time - self.start) % self.length

    def first_from(self, time: int) -> int:
        """The earliest window that starts at this time or later."""
        return max(self.start, self.containing(time + self.length - 1))

    def closes(self, window: Time) -> Time:
        """The time from which the window can be released, and new reports for it are late."""
        return window + self.length + self.lateness

    def within(self, since: int, until: int) -> range:
        """The windows that lie wholly between the two times."""
        return range(self.first_from(since), min(until - self.length + 1, self.end), self.length)

    def closed_by(self, time: int, since: int = 0, until: int = LATEST) -> range:
        """The windows between `since` and `until` that have closed by this time."""
        return self.within(since, min(until, time - self.lateness))

    def __contains__(self, window: int) -> bool:
        return self.start <= window < self.end and self.containing(window) == window
