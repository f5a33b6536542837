"""Runs several long-lived commands as child processes, which end together."""

import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from hushtally.cli.options import say
from hushtally.errors import HushtallyError

_POLL_SECONDS = 0.1
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 60
_CHILD = "from hushtally.cli.child import run_as_child; run_as_child()"


class ServiceError(HushtallyError):
    """A child ended by itself, or failed while it stopped."""

    def __init__(self, verb: str, status: int) -> None:
        super().__init__(
            f"{_ending(verb, status)}, so everything was stopped; see its messages above"
        )
        self.exit_code = max(status, 1)


def _ending(verb: str, status: int) -> str:
    how = f"was killed by signal {-status}" if status < 0 else f"ended with exit code {status}"
    return f"`{verb}` {how}"


class Service:
    """One hushtally command. Its messages are passed on under its name."""

    def __init__(self, verb: str, *arguments: str) -> None:
        self.verb, self._arguments = verb, arguments
        self.url: str | None = None
        self._pause = _FIRST_PAUSE_SECONDS
        self._launch()

    def _launch(self) -> None:
        self._launched_at = time.monotonic()
        self._restart_at: float | None = None
        # With a session of its own it misses Ctrl-C, which would also hit Beam's workers.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _CHILD, self.verb, *self._arguments],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="backslashreplace",
            start_new_session=True,
        )
        self._relay = threading.Thread(target=self._pass_messages_on, daemon=True)
        self._relay.start()

    def _pass_messages_on(self) -> None:
        for line in self.process.stderr or ():
            if self.url is None and (match := re.fullmatch(r"listening on (\S+)\n", line)):
                self.url = match[1]
            try:
                say(f"{self.verb}: {line.rstrip()}")
            except OSError:  # the terminal is gone, and a full pipe would block the child
                continue

    def restart_when_due(self) -> None:
        """For a child that has ended. The pauses grow while it keeps failing."""
        if self._restart_at is None:
            if time.monotonic() - self._launched_at > 5 * _LONGEST_PAUSE_SECONDS:
                self._pause = _FIRST_PAUSE_SECONDS
            with suppress(OSError):
                say(
                    f"error: {_ending(self.verb, self.wait())}; see its messages above. The rest "
                    f"keeps running, and it starts again in {self._pause} seconds"
                )
            self._restart_at = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        elif time.monotonic() >= self._restart_at:
            with suppress(OSError):  # out of memory or files, so the next call tries again
                self._launch()

    def wait(self) -> int:
        status = self.process.wait()
        self._relay.join(5)  # a worker that outlives the child may hold the pipe
        return status


class Services:
    """A context in which a signal asks for a clean stop, and a second one kills the children."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._running: list[Service] = []

    @classmethod
    @contextmanager
    def supervised(cls) -> Iterator[Self]:
        services = cls()
        numbers = [signal.SIGINT, signal.SIGTERM]
        # Windows has no SIGHUP, and nohup ignores it.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            numbers.append(signal.SIGHUP)
        handlers = {number: signal.signal(number, services._on_signal) for number in numbers}
        try:
            yield services
        finally:
            failure = services._stop()
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if failure:
            raise failure

    def start(self, verb: str, *arguments: str) -> Service:
        self._running.append(Service(verb, *arguments))
        return self._running[-1]

    def url_of(self, service: Service) -> str | None:
        """Waits until the service listens. Returns None if a stop was asked for first."""
        while service.url is None and self.keep_running(_POLL_SECONDS):
            pass
        return None if self.stopping.is_set() else service.url

    def keep_running(self, seconds: float, restarting: Collection[str] = ()) -> bool:
        """Waits, and returns False once a stop is asked for.

        Raises if a child has ended, unless its verb is in `restarting`.
        """
        self.stopping.wait(seconds)
        for service in self._running:
            if service.process.poll() is not None and not self.stopping.is_set():
                if service.verb not in restarting:
                    raise ServiceError(service.verb, service.wait())
                service.restart_when_due()
        return not self.stopping.is_set()

    def _on_signal(self, number: int, _: object) -> None:
        if self.stopping.is_set() and number == signal.SIGINT:
            for service in self._running:
                service.process.kill()
        self.stopping.set()

    def _stop(self) -> ServiceError | None:
        self.stopping.set()
        for service in self._running:
            service.process.terminate()
        # A child that is still starting has no handler yet, and has done no work.
        statuses = [(service.verb, service.wait()) for service in self._running]
        failed = (each for each in statuses if each[1] not in (0, -signal.SIGTERM))
        return next((ServiceError(*each) for each in failed), None)
