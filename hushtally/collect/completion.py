"""The collector's COMPLETE file, which never gets ahead of the time that it has lived through."""

import logging
import os
import time
from contextlib import suppress

from hushtally import storage
from hushtally.base.times import format_time
from hushtally.config.model import Config
from hushtally.errors import HushtallyError
from hushtally.inputs.completeness import complete_time
from hushtally.privacy.ledger import Ledger
from hushtally.runs.watched_clock import WatchedClock

_log = logging.getLogger(__name__)


class CompleteFile:
    """Advances the file's time, except while devices may be retrying or the clock is in doubt."""

    def __init__(self, path: str, config: Config) -> None:
        self.config = config  # the sink replaces it when it loads a new one
        self._path = path
        self._waits_until = 0.0  # on the monotonic clock, as is the next
        self._last_check = time.monotonic()
        self._written = complete_time(path) if storage.exists(path) else None
        last_active = _last_active(config)
        last_known = last_active and max(last_active, self.through)
        folder, name = os.path.split(path)
        record = storage.join(folder, f".{name}.clock-jump")
        self.clock = WatchedClock(config, record, last_known, make_folder=False)
        self._not_before = last_active or 0
        if self._written is None:
            self._write(self.clock.earliest())
        else:
            self.wait_for_retries()

    @property
    def is_waiting(self) -> bool:
        return self.clock.is_held or time.monotonic() < self._waits_until

    @property
    def through(self) -> int:
        """The time that the file holds."""
        return self._written or 0

    @property
    def retry_wait_seconds(self) -> float:
        """How much longer the time stays still after an outage."""
        return max(self._waits_until - time.monotonic(), 0)

    def arrival_time(self) -> int:
        """Errs on the late side, since a report from after its arrival is rejected."""
        return max(self.clock.latest(), self._not_before)

    def holds_back_a_window(self, monotonic: float) -> bool:
        """Whether a window has closed that the file could pass, were the inbox sealed."""
        since, now = self.through, self.clock.earliest(monotonic)
        return not self.is_waiting and any(
            each.windows.containing(since - each.windows.lateness)
            < each.windows.containing(now - each.windows.lateness)
            for each in self.config.metrics.values()
        )

    def wait_for_retries(self) -> None:
        """Keeps the time still after an outage, so that devices can send again."""
        lateness = max(metric.windows.lateness for metric in self.config.metrics.values())
        if self._waits_until < time.monotonic():
            _log.info(
                "after an outage, %s will not advance for %d s, so that devices can send again",
                *(self._path, lateness),
            )
        self._waits_until = time.monotonic() + 1 + lateness

    def check_clocks(self) -> None:
        """Call it twice a second. A longer gap is a stall, and a jump forward may be a suspend."""
        lateness = min(metric.windows.lateness for metric in self.config.metrics.values())
        longest_stall = min(max(lateness / 10, 3), 30)
        previous, self._last_check = self._last_check, time.monotonic()
        if max(self.clock.check(), self._last_check - previous) > longest_stall:
            self.wait_for_retries()
        if self._written is not None and self._written > (now := self.clock.earliest()):
            self._write(now)  # either time may be the wrong one, and the earlier does no harm

    def advance(self, sealed_at: float) -> None:
        """Every batch that was acknowledged before this monotonic time is in a report file."""
        through = self.clock.earliest(sealed_at)
        if not self.is_waiting and sealed_at > self._waits_until and through > self.through:
            self._write(through)

    def _write(self, through: int) -> None:
        storage.write(self._path, f"{format_time(through)}\n".encode(), make_folder=False)
        self._written = through


def _last_active(config: Config) -> int | None:
    with suppress(HushtallyError), Ledger(config, for_collector=True) as ledger:
        return ledger.server_time() or ledger.last_active
    return None
