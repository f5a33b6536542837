"""Follows the configuration file and the ledger, to know which cached answers still hold."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from hushtally.base.paths import is_url
from hushtally.config.following import FollowedConfig
from hushtally.config.model import Config
from hushtally.database.connection import LOCK_TIMEOUT_SECONDS
from hushtally.database.versions import Versions, read_versions
from hushtally.errors import LedgerUnavailableError
from hushtally.privacy.ledger import Ledger
from hushtally.queries.early_releases import early_releases, plausible_from
from hushtally.serve.access import Access

_LOCK_WAIT_SECONDS = 1
_FILE_CLOCK_SECONDS = 2


@dataclass(frozen=True)
class State:
    """All that an answer depends on, apart from its question and the clock."""

    config: Config
    edition: int  # counts the edits of the configuration
    versions: Versions
    early_releases: str | None  # what to do about releases in the future

    def version(self, metric: str | None = None) -> Hashable:
        """Differs from an earlier one once this metric's results, or any metric's, may differ."""
        releases = self.versions.releases
        own = tuple(releases.items()) if metric is None else releases.get(metric)
        return self.edition, self.versions.terms, own


class Watcher:
    """Holds the last usable configuration, its password and a read-only connection to its ledger.

    Creating it raises HushtallyError if one of them cannot be used.
    """

    def __init__(self, path: str, access: Access) -> None:
        self._edition, self._access = 0, access
        self._followed = FollowedConfig(path, self._open_ledger)
        self._ledger_file: Hashable = None
        self._state = self._look()
        self._turn = asyncio.Lock()
        self._next_look: asyncio.Task[None] | None = None
        self._failure: Exception | None = None
        self._looking_since = math.inf

    async def state(self) -> State:
        """The state as of this call, or the last one while a writer has the ledger locked.

        Calls share one look. Raises HushtallyError if the ledger cannot be read.
        """
        if self._next_look is None:
            self._next_look = asyncio.create_task(self._look_in_turn())
        await asyncio.wait([self._next_look], timeout=_LOCK_WAIT_SECONDS)
        if time.monotonic() - self._looking_since > LOCK_TIMEOUT_SECONDS:
            raise LedgerUnavailableError(f"the ledger has not answered in {LOCK_TIMEOUT_SECONDS} s")
        if self._failure:
            raise self._failure.with_traceback(None)
        return self._state

    def close(self) -> None:
        self._ledger.close()

    async def _look_in_turn(self) -> None:
        async with self._turn:
            self._next_look = None  # a later call must see what is written after this moment
            self._looking_since = time.monotonic()
            try:
                self._state, self._failure = await _in_daemon_thread(self._look), None
            except Exception as error:  # each caller raises it
                self._failure = error
            self._looking_since = math.inf

    def _look(self) -> State:
        config = self._followed.refresh()
        file = self._settled_ledger_file(config.ledger)
        if file is None or file != self._ledger_file:
            self._versions, self._ledger_file = read_versions(self._ledger), file
            self._plausible_from = plausible_from(self._ledger)
        early = early_releases(self._ledger) if time.time() < self._plausible_from else None
        return State(config, self._edition, self._versions, early)

    def _settled_ledger_file(self, ledger: str) -> Hashable:
        """Spares the query while a SQLite file is untouched. None if that cannot be known."""
        if is_url(ledger) or Path(f"{ledger}-wal").exists():
            return None  # a write would not touch the file
        try:
            status = Path(ledger).stat()
        except OSError:
            return None
        # Two writes within one tick of the file system's clock would look like one.
        if time.time() - status.st_ctime < _FILE_CLOCK_SECONDS:
            return None
        return self._edition, status.st_ino, status.st_ctime_ns, status.st_size

    def _open_ledger(self, config: Config) -> Config:
        # First, so that a new password holds even while the ledger refuses the rest of an edit.
        self.password: bytes | None = self._access.password_in(config)
        ledger = Ledger(config, read_only=True)
        if self._edition:
            self._ledger.close()
        self._ledger: Ledger = ledger
        self._edition += 1
        return config


async def _in_daemon_thread(look: Callable[[], State]) -> State:
    """Unlike `asyncio.to_thread`, it lets the server stop while the ledger is locked."""
    outcome: Future[State] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(look())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
