"""The time of day for a process that runs for long, checked against the monotonic clock."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from hushtally import storage
from hushtally.base.times import format_time
from hushtally.errors import HushtallyError, InputError

_ASK_SECONDS, _REMIND_SECONDS = 2, 600
_log = logging.getLogger(__name__)


class _Jump(msgspec.Struct):
    """What the clock said before and after it."""

    before: int
    after: int

    def may_last(self, now: float) -> bool:
        """A restart loses the monotonic clock, so only a clock that has come back is cleared."""
        return now >= self.after if self.after > self.before else now < self.before


class ClockRules(NamedTuple):
    """Which jumps are doubted, and how a person confirms one."""

    tolerance: int  # in seconds, while the process runs
    longest_pause: int  # from the last known time to a start
    confirmed_at: Callable[[], float]  # when the clock was last said to be right
    held: str  # what waits meanwhile
    how_to_confirm: str


class CheckedClock:
    """Follows the system's clock, except for a jump beyond the tolerance.

    Such a jump is not believed until the clock is put right or a person confirms it. The file at
    `path` carries the hold over a restart. A suspend looks like a jump forward, since the monotonic
    clock stands still during one.
    """

    def __init__(
        self, rules: ClockRules, path: str, last_known: int | None, *, make_folder: bool = False
    ) -> None:
        self._rules, self._path, self._make_folder = rules, path, make_folder
        self._usual_tolerance = self._tolerance = rules.tolerance
        # Each of these is the time of day, less the monotonic clock.
        self._system = self._trusted = self._highest = _system_offset()
        self._next_ask = self._next_reminder = 0.0
        self._jump = self._saved = _read_jump(path)
        now = int(time.time())
        if self._jump and self._jump.may_last(now):
            self._trusted -= self._jump.after - self._jump.before
        elif last_known is not None and now - last_known > rules.longest_pause:
            self._jump, self._tolerance = _Jump(last_known, now), rules.longest_pause
            self._trusted -= now - last_known
        else:
            self._jump = None
        self.check()

    @property
    def is_held(self) -> bool:
        return self._jump is not None

    def check(self) -> float:
        """Reads the system's clock. Returns the seconds that it has newly skipped, or 0."""
        previous, self._system = self._system, _system_offset()
        skipped = max(self._system - max(previous, self._trusted), 0)
        if abs(self._system - self._trusted) <= self._tolerance:
            self._trust("the clock is right again")
        elif self._jump is None or abs(self._system - previous) > self._usual_tolerance:
            now = time.monotonic()
            self._jump = _Jump(int(now + self._trusted), int(now + self._system))
            self._next_reminder = 0
        elif self._is_confirmed(self._jump):
            self._highest = self._system
            self._trust("the clock is confirmed")
        self._save()
        self._remind()
        return skipped

    def earliest(self, monotonic: float | None = None) -> int:
        """A time that has surely come, now or at this reading of the monotonic clock."""
        reading = time.monotonic() if monotonic is None else monotonic
        earliest = int(reading + min(self._trusted, self._system))
        # It stays before the jump's end, so that only `resume` puts such a time in the ledger.
        return min(earliest, self._jump.after - 1) if self._jump else earliest

    def latest(self) -> int:
        """The latest that it may be."""
        return int(max(time.monotonic() + max(self._highest, self._trusted), time.time()))

    def _trust(self, reason: str) -> None:
        if self._jump:
            _log.info("%s, so %s go on", reason, self._rules.held)
        self._jump, self._tolerance = None, self._usual_tolerance
        self._trusted, self._highest = self._system, max(self._highest, self._system)

    def _is_confirmed(self, jump: _Jump) -> bool:
        if time.monotonic() < self._next_ask:
            return False
        self._next_ask = time.monotonic() + _ASK_SECONDS
        return jump.after <= self._rules.confirmed_at() <= time.time()

    def _save(self) -> None:
        # A gap at startup needs no record, since the next start finds it again.
        jump = self._jump if self._tolerance == self._usual_tolerance else None
        if jump != self._saved:
            with suppress(HushtallyError):  # the next check tries again
                if jump:
                    record = msgspec.json.encode(jump)
                    storage.write(self._path, record, make_folder=self._make_folder)
                else:
                    storage.delete(self._path)
                self._saved = jump

    def _remind(self) -> None:
        if self._jump and time.monotonic() >= self._next_reminder:
            self._next_reminder = time.monotonic() + _REMIND_SECONDS
            _log.error(
                "error: %s are held, because the clock went from %s to %s. If the clock is wrong, "
                "correct it. If it is right, %s",
                *(self._rules.held, format_time(self._jump.before), format_time(self._jump.after)),
                self._rules.how_to_confirm,
            )


def _read_jump(path: str) -> _Jump | None:
    try:
        return msgspec.json.decode(storage.read(path), type=_Jump) if storage.exists(path) else None
    except msgspec.DecodeError:
        raise InputError(f"{path} is damaged; check the clock, and delete the file") from None


def _system_offset() -> float:
    """Read twice, so that a stall between the two clocks is not taken for a jump."""
    return max(time.time() - time.monotonic() for _ in range(2))
