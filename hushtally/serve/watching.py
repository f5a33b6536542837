"""Follows the configuration file and the ledger, to know which cached answers still hold."""

import asyncio
import logging
import math
import threading
import time
import tomllib
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hushtally.base.paths import is_url, with_home
from hushtally.base.text_files import read_text
from hushtally.config.load import load_config
from hushtally.config.model import Config
from hushtally.database.connection import LOCK_TIMEOUT_SECONDS
from hushtally.database.versions import Versions, read_versions
from hushtally.errors import HushtallyError, LedgerUnavailableError
from hushtally.privacy.ledger import Ledger

_LOCK_WAIT_SECONDS = 1
_RETRY_SECONDS = 5
_FILE_CLOCK_SECONDS = 2
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class State:
    """All that an answer depends on, apart from its question and the clock."""

    config: Config
    edition: int  # counts the edits of the configuration
    versions: Versions

    def version(self, metric: str | None = None) -> Hashable:
        """Differs from an earlier one once this metric's results, or any metric's, may differ."""
        releases = self.versions.releases
        own = tuple(releases.items()) if metric is None else releases.get(metric)
        return self.edition, self.versions.terms, own


class Watcher:
    """Holds the last usable configuration, and a read-only connection to its ledger.

    Creating it raises HushtallyError if either of the two cannot be used.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(with_home(path)).absolute()
        self._edition, self._refusal, self._retry_at = 0, "", math.inf
        self._lists = self._named_lists()
        self._followed = self._file_versions()
        self._config = load_config(self._path)
        self._ledger = Ledger(self._config, read_only=True)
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
        if self._file_versions() != self._followed or time.monotonic() > self._retry_at:
            self._reload()
        file = self._settled_ledger_file()
        if file is None or file != self._ledger_file:
            self._versions, self._ledger_file = read_versions(self._ledger), file
        return State(self._config, self._edition, self._versions)

    def _settled_ledger_file(self) -> Hashable:
        """Spares the query while a SQLite file is untouched. None if that cannot be known."""
        if is_url(self._config.ledger) or Path(f"{self._config.ledger}-wal").exists():
            return None  # a write would not touch the file
        try:
            status = Path(self._config.ledger).stat()
        except OSError:
            return None
        # Two writes within one tick of the file system's clock would look like one.
        if time.time() - status.st_ctime < _FILE_CLOCK_SECONDS:
            return None
        return self._edition, status.st_ino, status.st_ctime_ns, status.st_size

    def _reload(self) -> None:
        self._lists = self._named_lists()
        self._followed = self._file_versions()
        try:
            config = load_config(self._path)
            ledger = Ledger(config, read_only=True)
        except HushtallyError as error:
            if str(error) != self._refusal:
                _log.error(
                    "keeping the old configuration, because the new one cannot be used: %s", error
                )
            # The cause may lie in the ledger, and go away without another edit.
            self._refusal, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
            return
        self._ledger.close()
        self._config, self._ledger, self._edition = config, ledger, self._edition + 1
        self._refusal, self._retry_at = "", math.inf

    def _named_lists(self) -> list[Path]:
        """The files of values and candidates that the configuration names."""
        try:
            document = tomllib.loads(read_text(self._path))
        except (HushtallyError, tomllib.TOMLDecodeError):
            return []
        texts = set(_texts(document.get("metrics")))
        return [self._path.parent / with_home(each) for each in texts]

    def _file_versions(self) -> dict[Path, Hashable]:
        versions: dict[Path, Hashable] = {}
        for path in (self._path, *self._lists):
            with suppress(OSError, ValueError):
                if path.is_file():
                    status = path.stat()
                    versions[path] = status.st_ino, status.st_ctime_ns, status.st_size
        return versions


def _texts(entry: object) -> Iterator[str]:
    """Each setting that is text, and so may name a file. An item of a list never does."""
    if isinstance(entry, str):
        yield entry
    elif isinstance(entry, dict):
        for each in entry.values():
            yield from _texts(each)
    elif isinstance(entry, list):
        for each in entry:
            if isinstance(each, dict):
                yield from _texts(each)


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
