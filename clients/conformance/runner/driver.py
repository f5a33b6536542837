"""Starts a client's driver and speaks the line protocol to it."""

import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from .expecting import Json, MismatchError, require, shown

PATIENCE = 60  # seconds
_SWITCHES = ("DO_NOT_TRACK", "HUSHTALLY_DEBUG")


class Driver:
    """One process. It does not inherit DO_NOT_TRACK, HUSHTALLY_DEBUG or the proxy variables."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in _SWITCHES and not name.lower().endswith("_proxy")
        }
        inherited.update(environment or {})
        pipe = subprocess.PIPE
        # A file, unlike a pipe's reader, surely has what was written before an answer.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`kill` closes it)
        self._log_taken = 0
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._log, env=inherited
        )
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._read_answers, daemon=True).start()

    def _read_answers(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._answers.put(line)
        self._answers.put(b"")

    def take_log(self) -> list[str]:
        """The lines of standard error since the last call."""
        if self._log.closed:
            return []
        log = self._log.fileno()
        written = os.pread(log, os.fstat(log).st_size - self._log_taken, self._log_taken)
        self._log_taken += len(written)
        return written.decode(errors="replace").splitlines()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send(self, request: Json) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # `receive` says that the process has ended
            self._process.stdin.write(json.dumps(request, ensure_ascii=False).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self) -> Json:
        """The next answer, which may be an error."""
        try:
            line = self._answers.get(timeout=PATIENCE)
        except Empty:
            raise self._broken(f"gave no answer in {PATIENCE} s") from None
        with suppress(ValueError):
            if isinstance(answer := json.loads(line), dict):
                return answer
        text = shown(line.decode(errors="replace"))
        raise self._broken(f"wrote {text}, which is no JSON object" if line else "ended")

    def ask(self, op: str, **fields: object) -> Json:
        """The answer to a request that must succeed."""
        self.send({"op": op, **fields})
        answer = self.receive()
        require("error" not in answer, f"the driver answered `{op}` with {shown(answer)}")
        return answer

    def _broken(self, problem: str) -> MismatchError:
        log = "\n".join(self.take_log()[-20:])
        self.kill()
        return MismatchError(f"the driver {problem}" + (f"; its log ends:\n{log}" if log else ""))

    def kill(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        self._log.close()
        with suppress(OSError):
            self._process.stdin.close()


class Drivers:
    """Named processes, which cases reuse because some languages start slowly."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._started: dict[tuple[str, str], Driver] = {}

    def get(self, name: str = "first", environment: Mapping[str, str] | None = None) -> Driver:
        key = name, json.dumps(environment or {})
        if key not in self._started or not self._started[key].is_running:
            if key in self._started:
                self._started[key].kill()
            self._started[key] = Driver(self._command, environment)
        return self._started[key]

    def close(self) -> None:
        for driver in self._started.values():
            driver.kill()
