"""Runs a flush in a thread that never keeps the app waiting on a silent network."""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

DEFAULT_MAX_WAIT = 0.8  # seconds; with the rest of an exit, this stays under one
_POLL_SECONDS = 0.01
_NETWORK_TIMEOUT = 10.0
_awaited_at_exit: set[Attempt] = set()


class Attempt:
    """One flush. It is safe to kill at any point, so its thread is a daemon."""

    def __init__(self, work: Callable[[Attempt], None]) -> None:
        self.delivered = 0
        self.network_timeout = _NETWORK_TIMEOUT
        self._work = work
        self._deadline = math.inf
        self._silent_since: float | None = None
        self._done = threading.Event()
        self._process = os.getpid()

    def start(self, max_wait: float, *, awaited_at_exit: bool) -> None:
        if awaited_at_exit:
            _awaited_at_exit.add(self)
        try:
            threading.Thread(target=self._run, name="hushtally", daemon=True).start()
        except RuntimeError:  # some versions of Python start no thread in an exit handler
            self.network_timeout, self._deadline = max_wait, time.monotonic() + max_wait
            self._run()

    def _run(self) -> None:
        try:
            self._work(self)
        finally:
            self._done.set()
            _awaited_at_exit.discard(self)

    @property
    def is_running(self) -> bool:
        """False in the child of a fork, which does not inherit the thread."""
        return self._process == os.getpid() and not self._done.is_set()

    @contextmanager
    def waiting_for_network(self) -> Iterator[None]:
        if time.monotonic() >= self._deadline:
            raise TimeoutError("the flush ran out of time")
        self._silent_since = time.monotonic()
        try:
            yield
        finally:
            self._silent_since = None

    def wait(self, max_silence: float, deadline: float = math.inf) -> bool:
        """Returns whether the flush has ended. If it has not, it goes on in the background."""
        while self.is_running:
            since, now = self._silent_since, time.monotonic()
            if now >= deadline or (since is not None and now - since >= max_silence):
                return False
            self._done.wait(_POLL_SECONDS)
        return True


@atexit.register
def _give_last_chance() -> None:
    """Without this, a short command would exit before any report had left."""
    deadline = time.monotonic() + DEFAULT_MAX_WAIT
    with suppress(KeyboardInterrupt):  # Python would print a traceback, and exit all the same
        for attempt in _awaited_at_exit.copy():
            attempt.wait(DEFAULT_MAX_WAIT, deadline)
