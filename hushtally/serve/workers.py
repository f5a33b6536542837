"""Computes each answer in a process of its own, and keeps the answers in a bounded cache.

A process can be stopped at a time limit, gives its memory back, and never holds the interpreter
lock that the cached answers need. Only the page's process stays, with what it has decoded.
"""

import asyncio
import gc
import logging
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from cachetools import LRUCache

from hushtally.config.model import Config
from hushtally.errors import ConfigError, HushtallyError, UsageError
from hushtally.privacy.ledger import Ledger
from hushtally.serve.answers import NARROW_IT, Answer, RefusalError

CACHE_BYTES = 256 << 20
UNREADABLE = "the ledger or the configuration cannot be used; the server's log says why"
BUG = "the server failed, which is a bug; its log has the details"
_PRELOADED = [
    "hushtally.cli",
    "hushtally.serve.endpoints",
    "hushtally.serve.gauges",
    "hushtally.queries.marginals",
    "hushtally.queries.rollup",
]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lane:
    """A kind of work with its own workers and queue, so that no kind can starve another."""

    name: str
    workers: int
    waiting: int
    seconds: int
    keeps_worker: bool = False  # only for a lane with one


PAGE = Lane("page", workers=1, waiting=1, seconds=600, keeps_worker=True)
GAUGES = Lane("gauges", workers=1, waiting=1, seconds=600)
READING = Lane("reading", workers=2, waiting=32, seconds=120)
CHANGES = Lane("changes", workers=1, waiting=8, seconds=120)
DECODING = Lane("decoding", workers=1, waiting=8, seconds=60)
LANES = (PAGE, GAUGES, READING, CHANGES, DECODING)


@dataclass(frozen=True)
class Job:
    """A call of `compute` with a read-only ledger and these arguments."""

    compute: Callable[..., Answer]
    arguments: Mapping[str, Any]
    lane: Lane

    @property
    def question(self) -> Hashable:
        return self.compute, tuple(sorted(self.arguments.items()))


@dataclass(eq=False)
class _Order:
    """A job that waits or runs. While it waits, it moves on to the newest version asked for."""

    job: Job
    config: Config
    version: Hashable
    has_started: bool = False
    answer: asyncio.Task[Answer] = field(init=False)


class Workers:
    """Runs jobs, each question once for each version of what it depends on."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self._cache: LRUCache[Hashable, tuple[Hashable, Answer]] = LRUCache(
            cache_bytes, lambda entry: entry[1].size
        )
        self._orders: list[_Order] = []
        self._slots: dict[Lane, asyncio.Semaphore] = {}
        self._threads = ThreadPoolExecutor(sum(lane.workers for lane in LANES))
        self._processes: set[BaseProcess] = set()
        self._idle: dict[Lane, tuple[BaseProcess, Connection]] = {}
        self._is_closed = False

    def last_answer(self, job: Job) -> Answer | None:
        """The cached answer, even if it is out of date."""
        return entry[1] if (entry := self._cache.get(job.question)) else None

    async def answer(self, job: Job, config: Config, version: Hashable) -> Answer:
        """The answer for this version or a later one. The work goes on if the caller leaves."""
        if (entry := self._cache.get(job.question)) and entry[0] == version:
            return entry[1]
        for order in self._orders:
            if order.job == job and (order.version == version or not order.has_started):
                order.config, order.version = config, version
                return await asyncio.shield(order.answer)
        lane = job.lane
        if sum(each.job.lane == lane for each in self._orders) >= lane.workers + lane.waiting:
            raise RefusalError(503, "the server is busy with requests like this; try again")
        order = _Order(job, config, version)
        self._orders.append(order)
        order.answer = asyncio.create_task(self._compute(order))
        order.answer.add_done_callback(_note_failure)
        return await asyncio.shield(order.answer)

    def close(self) -> None:
        """Stops all work at once. Workers only read, so nothing is lost."""
        self._is_closed = True
        for process in list(self._processes):
            process.kill()

    async def _compute(self, order: _Order) -> Answer:
        job, loop = order.job, asyncio.get_running_loop()
        try:
            async with self._slots.setdefault(job.lane, asyncio.Semaphore(job.lane.workers)):
                order.has_started = True
                answer = await loop.run_in_executor(self._threads, self._run, job, order.config)
        finally:
            self._orders.remove(order)
            self._cache.pop(job.question, None)
        if answer.size <= self._cache.maxsize:
            self._cache[job.question] = order.version, answer
        return answer

    def _run(self, job: Job, config: Config) -> Answer:
        if self._is_closed:
            raise RefusalError(503, "the server is stopping")
        began, (process, pipe) = time.monotonic(), self._worker_for(job.lane)
        if self._is_closed:
            process.kill()
        try:
            pipe.send((job, config))
            outcome: Answer | Exception | None = pipe.recv()
        except (EOFError, OSError):
            outcome = None
        if job.lane.keeps_worker and isinstance(outcome, Answer):
            self._idle[job.lane] = process, pipe
        else:
            self._dismiss(process, pipe)
        if isinstance(outcome, Answer):
            return outcome
        if outcome:
            raise outcome
        if time.monotonic() - began >= job.lane.seconds:
            cure = "use `hushtally report` with a range" if job.lane == PAGE else NARROW_IT
            raise RefusalError(503, f"the work was stopped after {job.lane.seconds} s; {cure}")
        raise RefusalError(503, "the server is stopping, or lacks the memory for this request")

    def _worker_for(self, lane: Lane) -> tuple[BaseProcess, Connection]:
        if idle := self._idle.pop(lane, None):
            if idle[0].is_alive():
                return idle
            self._dismiss(*idle)
        context = multiprocessing.get_context("forkserver")
        pipe, other_end = context.Pipe()
        process = context.Process(target=_work, args=(other_end,), daemon=True)
        with other_end:
            process.start()
        self._processes.add(process)
        return process, pipe

    def _dismiss(self, process: BaseProcess, pipe: Connection) -> None:
        pipe.close()
        process.join()
        self._processes.discard(process)


def prepare_workers() -> None:
    """Starts the process from which workers are forked, which imports the decoders once.

    Forking the server itself would copy its threads' locks and its database connections.
    """
    if "forkserver" not in multiprocessing.get_all_start_methods():
        raise UsageError(
            "`serve` does not run on Windows; write the dashboard with `hushtally report`, or use "
            "Linux or macOS"
        )
    # That process must import from where this one does, and not from the current folder.
    os.environ |= {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    forkserver.set_forkserver_preload(_PRELOADED)
    forkserver.ensure_running()


def _note_failure(task: asyncio.Task[Answer]) -> None:
    """Takes note of a failure that nobody waits for, which asyncio would otherwise log."""
    if not task.cancelled():
        task.exception()


def _end_with_the_server() -> None:
    """A server that is killed cannot stop its workers."""
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)


def _work(pipe: Connection) -> None:
    """Does jobs until the server closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group
    # A full collection would walk through all that was imported, and all that a page keeps.
    gc.freeze()
    gc.set_threshold(50_000)
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            job, config = pipe.recv()
            signal.alarm(job.lane.seconds)  # ends this process, also in a call that never returns
            outcome = _outcome_of(job, config)
            signal.alarm(0)
            pipe.send(outcome)


def _outcome_of(job: Job, config: Config) -> Answer | Exception:
    try:
        with Ledger(config, read_only=True) as ledger:
            return job.compute(ledger, **job.arguments)
    except (RefusalError, HushtallyError) as error:
        return error
    except Exception:
        _log.exception("%s failed", job.compute.__name__)
        return RefusalError(500, BUG)


def refusal_for(error: HushtallyError) -> RefusalError:
    """Only a fault of the request is explained. Other messages name paths and servers."""
    if isinstance(error, UsageError) and not isinstance(error, ConfigError):
        return RefusalError(400, re.sub(r"(?<![^\s(`])--([a-z]+)", r"`\1`", str(error)))
    return RefusalError(503, UNREADABLE)
