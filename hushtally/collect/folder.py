"""Stores the collector's batches in a folder, and records up to when that folder is complete."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from hushtally.base.paths import is_url
from hushtally.collect.completion import CompleteFile
from hushtally.collect.heartbeat import Heartbeat
from hushtally.collect.inbox import Arrival, Inbox
from hushtally.config.history import RecordedConfig
from hushtally.errors import HushtallyError, OutputError
from hushtally.ingest.duplicates import digest_of
from hushtally.inputs.completeness import COMPLETE_FILE
from hushtally.intake.overload import Overload
from hushtally.intake.storing import gather, hold_lock
from hushtally.wire import ReportBatch

_TICK_SECONDS = 0.5
_SEAL_BYTES = 8 << 20
_SEAL_BATCHES = 50_000
_LONGEST_WAIT_SECONDS = 600
_ID_CLEANUP_SECONDS = 3600
_log = logging.getLogger(__name__)


class FolderSink:
    """Keeps batches in an inbox, seals them into report files, and advances `complete_through`.

    Every batch that was received before `complete_through` is in a report file. One thread does all
    disk work in turn, so a tick comes after every earlier arrival.
    """

    def __init__(self, load_config: Callable[[], RecordedConfig], folder: Path) -> None:
        self._load_config, self._config = load_config, load_config()
        self._inbox = Inbox(folder)
        self._disk = ThreadPoolExecutor(1)
        self._queue: list[tuple[Arrival, asyncio.Future[bool]]] = []
        self._wake = asyncio.Event()
        complete_path = self._config.complete_through or str(folder / COMPLETE_FILE)
        self._locks = ExitStack()
        if not is_url(complete_path):  # a second writer could declare our input complete
            shared = Path(complete_path)
            lock = hold_lock(shared.with_name(f".{shared.name}.lock"), complete_path)
            self._locks.enter_context(lock)
        self._waiting_bytes = self._waiting_batches = 0
        self.problem: str | None = None
        self.busy_since: float | None = None
        self.overload = Overload()
        self._inbox.seal(self._config)
        self._heartbeat = Heartbeat(str(folder), complete_path)
        self.complete_file = CompleteFile(complete_path, self._config)
        # These three are readings of the monotonic clock.
        self._last_tick = self._sealed_at = self._next_id_cleanup = time.monotonic()
        self._tick(time.monotonic())

    def store(self, batch: ReportBatch) -> asyncio.Future[bool]:
        digest = digest_of(batch)
        batch.received = self.complete_file.arrival_time()
        stored: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._queue.append((Arrival(digest, batch.received, batch.SerializeToString()), stored))
        self._wake.set()
        return stored

    async def run_in_background(self) -> None:
        loop = asyncio.get_running_loop()
        is_busy = False
        while True:
            self.busy_since = None
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await self._wake.wait()
            if is_busy:
                await gather(self._queue)
            self._wake.clear()
            self.busy_since = time.monotonic()
            now, queue, self._queue = time.monotonic(), self._queue, []
            arrivals, is_busy = [each for each, _ in queue], len(queue) > 1
            are_new, failure = await loop.run_in_executor(self._disk, self._add, arrivals)
            for (_, stored), is_new in zip(queue, are_new, strict=True):
                if stored.done():  # its request was cancelled
                    continue
                if failure:
                    stored.set_exception(OutputError(failure))
                else:
                    stored.set_result(is_new)
            if now - self._last_tick >= _TICK_SECONDS or self._waiting_bytes >= _SEAL_BYTES:
                failure = await loop.run_in_executor(self._disk, self._try_tick, now) or failure
                if failure and failure != self.problem:
                    _log.error("%s", failure)
                self.problem = failure

    def _add(self, arrivals: list[Arrival]) -> tuple[list[bool], str | None]:
        """Returns whether each batch was new, and the failure if they could not be stored."""
        if not arrivals:
            return [], None
        try:
            are_new = self._inbox.add(arrivals)
        except HushtallyError as error:
            self.complete_file.wait_for_retries()
            self._heartbeat.note_failure()
            return [False] * len(arrivals), str(error)
        self._waiting_batches += len(arrivals)
        self._waiting_bytes += sum(len(each.payload) for each in arrivals)
        return are_new, None

    def _try_tick(self, now: float) -> str | None:
        try:
            self._tick(now)
        except HushtallyError as error:
            return str(error)
        return None

    def _tick(self, now: float) -> None:
        """Seals the inbox if it is time, and advances `complete_through` as far as is safe.

        Every batch received before the monotonic time `now` must already be in the inbox.
        """
        self._last_tick = now
        self._inbox.check_in_place()
        self.complete_file.check_clocks()
        # Uptime under a wrong clock would hide a real outage at that time.
        is_unsure = self.overload.is_lasting or self.complete_file.clock.is_held
        self._heartbeat.beat(self._config, is_failing=is_unsure)
        if self._is_time_to_seal(now):
            self._reload()
            self._inbox.seal(self._config)
            self._waiting_bytes = self._waiting_batches = 0
        if not self._waiting_batches:
            self._sealed_at = now
        self.complete_file.advance(self._sealed_at)
        if self._config.retention is not None and now >= self._next_id_cleanup:
            self._inbox.forget_removed_files()
            self._next_id_cleanup = now + _ID_CLEANUP_SECONDS

    def _is_time_to_seal(self, now: float) -> bool:
        return self._waiting_batches > 0 and (
            self._waiting_bytes >= _SEAL_BYTES
            or self._waiting_batches >= _SEAL_BATCHES
            or now - self._sealed_at >= _LONGEST_WAIT_SECONDS
            or self.complete_file.holds_back_a_window(now)
        )

    def _reload(self) -> None:
        """Reads the configuration again, so that a new metric's reports are not rejected."""
        self._config = self.complete_file.config = self._load_config()

    def close(self) -> None:
        self._disk.shutdown()
        self._reload()
        with self._locks, closing(self._inbox):
            self._inbox.seal(self._config)
