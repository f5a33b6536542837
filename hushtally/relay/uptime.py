"""The relay's clock, and its record of when devices could deliver."""

import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import msgspec

from hushtally import storage
from hushtally.base.outages import Span, merged
from hushtally.base.times import DAY, LATEST
from hushtally.errors import InputError
from hushtally.intake.clock import CheckedClock, ClockRules

_TOLERANCE_SECONDS = 300
_STALL_SECONDS = 5
_WRITE_SECONDS = 2
_MOST_SPANS = 1000


class Uptime:
    """It records when posts were taken, so a kill and a full disk each leave a gap."""

    def __init__(self, folder: Path) -> None:
        self._path, self._confirmation = str(folder / "uptime.json"), folder / "clock-is-right"
        try:
            past = msgspec.json.decode(storage.read_if_there(self._path) or b"[]", type=list[Span])
        except msgspec.DecodeError:
            raise InputError(f"{self._path} is damaged; check the clock, and delete it") from None
        cure = f"run `touch {self._confirmation}`"
        rules = ClockRules(_TOLERANCE_SECONDS, DAY, self._confirmed_at, "deliveries", cure)
        last_known = past[-1][1] if past else None
        self.clock = CheckedClock(rules, str(folder / "clock-jump"), last_known)
        self._spans = [*past, (self.now(), self.now())]  # the present one is the last
        self._last_beat, self._next_write = time.monotonic(), 0.0

    def now(self) -> int:
        """A time that has surely come."""
        return self.clock.earliest()

    def beat(self, *, is_failing: bool) -> None:
        """Call it twice a second. A long pause counts as an outage."""
        previous, self._last_beat = self._last_beat, time.monotonic()
        is_failing |= max(self.clock.check(), self._last_beat - previous) > _STALL_SECONDS
        now, (*past, (since, until)) = self.now(), self._spans
        if is_failing or self.clock.is_held or now < since:
            past, since = merged([*past, (since, until)]) if since < until else past, now
        while len(past) >= _MOST_SPANS:  # this joins two outages, and so hides none
            past.remove(min(past, key=lambda each: each[1] - each[0]))
        self._spans = [*past, (since, now)]
        if self._last_beat >= self._next_write:
            record = msgspec.json.encode(self._spans)
            storage.write(self._path, record, make_folder=False, private=True)
            self._next_write = self._last_beat + _WRITE_SECONDS

    def down(self) -> list[Span]:
        """The gaps until the last beat."""
        spans = merged([(0, 0), *self._spans, (self._spans[-1][1], LATEST)])
        return [(before[1], after[0]) for before, after in pairwise(spans)]

    def _confirmed_at(self) -> float:
        with suppress(OSError):
            return self._confirmation.stat().st_mtime
        return 0
