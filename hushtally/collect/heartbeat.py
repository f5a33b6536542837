"""Keeps the collector's record of uptime.

It records when batches were taken, and not when they were not. So a kill, a suspend and a full
disk each leave a gap, without anything having to be written.
"""

import logging
import math
import time
from contextlib import suppress

import msgspec

from hushtally import storage
from hushtally.base.outages import Span, merged
from hushtally.config.model import Config
from hushtally.errors import HushtallyError, InputError
from hushtally.inputs.completeness import complete_time
from hushtally.inputs.uptime import LONGEST_HEARTBEAT_SECONDS, read_uptime, uptime_path
from hushtally.privacy.ledger import Ledger

MOST_SPANS = 1000
_STALL_SECONDS = 5
_FAILURE_SECONDS = 5
_FORGETTING_SECONDS = 3600
_log = logging.getLogger(__name__)


class Heartbeat:
    """Create it before the COMPLETE file, and call `beat` before that file advances."""

    def __init__(self, folder: str, complete_path: str) -> None:
        self._path = uptime_path(folder)
        try:
            past = read_uptime(folder)
        except InputError as error:  # devices must be served all the same
            _log.error("all time so far counts as an outage, because %s", error)
            past = []
        if past is None:
            past = [(0, complete_time(complete_path))] if storage.exists(complete_path) else []
        self._past: list[Span] = past
        self._since = self._until = int(time.time())
        self._failing_until = self._next_write = self._next_forgetting = 0.0  # monotonic
        self._write()

    def note_failure(self) -> None:
        """Batches could not be stored."""
        self._failing_until = time.monotonic() + _FAILURE_SECONDS

    def beat(self, config: Config, *, is_failing: bool) -> None:
        """Call it twice a second, from the thread that stores. A long pause counts as an outage."""
        now, monotonic = int(time.time()), time.monotonic()
        is_failing |= monotonic < self._failing_until
        if is_failing or abs(now - self._until) > _STALL_SECONDS:
            if self._since < self._until:
                self._past = merged([*self._past, (self._since, self._until)])
            self._since, self._next_write = now, 0
        self._until = max(now, self._since)
        if config.retention is not None and monotonic >= self._next_forgetting:
            self._next_forgetting = monotonic + _FORGETTING_SECONDS
            self._forget_pruned(config)
        if monotonic >= self._next_write:
            self._write()
            window = min(each.windows.length for each in config.metrics.values())
            self._next_write = monotonic + min(math.ceil(window / 100), LONGEST_HEARTBEAT_SECONDS)

    def _forget_pruned(self, config: Config) -> None:
        """A window that has lost reports to retention is never released again."""
        with suppress(HushtallyError), Ledger(config, for_collector=True) as ledger:
            if horizon := min(map(ledger.pruned_before, config.metrics)):
                self._past = merged([(0, horizon), *self._past])

    def _write(self) -> None:
        while len(self._past) >= MOST_SPANS:  # this joins two outages, and so hides none
            self._past.remove(min(self._past[1:], key=lambda each: each[1] - each[0]))
        record = msgspec.json.encode([*self._past, (self._since, self._until)])
        try:
            storage.write(self._path, record, make_folder=False)
        except HushtallyError:
            self.note_failure()
            raise
