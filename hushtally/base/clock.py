"""The time of day for a process that runs for long, checked against the monotonic clock."""

import time
from collections.abc import Callable

_TOLERANCE_SECONDS = 1
_SHORTEST_TRIAL_SECONDS, _LONGEST_TRIAL_SECONDS = 30, 3600


class SteadyClock:
    """Follows the system's clock, but believes a jump only once it has lasted.

    A jump must last as long as it is large, or for one window, within bounds of 30 seconds and an
    hour. A suspend looks like a jump forward, since the monotonic clock stands still during one.
    """

    def __init__(
        self,
        window: int,
        last_known: float | None = None,
        may_believe: Callable[[float], bool] = lambda jump: True,
    ) -> None:
        """The gap from `last_known` to the present counts as a jump."""
        self._trial = min(max(window, _SHORTEST_TRIAL_SECONDS), _LONGEST_TRIAL_SECONDS)
        self._may_believe = may_believe
        # Each of these is the time of day, less the monotonic clock.
        self._system = _system_offset()
        self._believed = self._system if last_known is None else last_known - time.monotonic()
        self._highest = max(self._system, self._believed)
        self._jumped_at = time.monotonic()

    def check(self) -> float:
        """Reads the system's clock. Returns how far it is ahead of what is believed, or 0."""
        offset, now = _system_offset(), time.monotonic()
        if abs(offset - self._system) > _TOLERANCE_SECONDS:
            self._jumped_at = now
        self._system, self._highest = offset, max(self._highest, offset)
        jump = offset - self._believed
        if abs(jump) > _TOLERANCE_SECONDS:
            if now - self._jumped_at < min(abs(jump), self._trial):
                return jump
            if not self._may_believe(jump):
                self._jumped_at = now
                return jump
        self._believed = offset
        return 0

    def earliest(self, monotonic: float | None = None) -> int:
        """A time that has surely come, now or at this reading of the monotonic clock."""
        reading = time.monotonic() if monotonic is None else monotonic
        return int(reading + min(self._believed, self._system))

    def latest(self) -> int:
        """The latest that it may be. It never runs backwards."""
        return int(max(time.monotonic() + self._highest, time.time()))


def _system_offset() -> float:
    """Read twice, so that a stall between the two clocks is not taken for a jump."""
    return max(time.time() - time.monotonic() for _ in range(2))
