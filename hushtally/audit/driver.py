"""Runs a client's driver, and exchanges lines of JSON with it. docs/audit.md gives the protocol."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, Self, cast

from hushtally.errors import HushtallyError, UsageError
from hushtally.text.printable import printable_line

_LONGEST_LINE = 16 << 20
_STDERR_KEPT = 2000  # bytes
_QUOTED = 200  # characters
_SECONDS_TO_EXIT = 2


class DriverError(HushtallyError):
    """A client's driver broke the protocol, so the client could not be measured."""


class Driver:
    """One process of a driver. Leaving the `with` block ends it, and whatever it started."""

    def __init__(self, command: str, timeout: float) -> None:
        self._timeout = timeout
        self._process = _start(command)
        self._stderr = b""
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        # Threads, since a driver that hangs can block a write as well as a read.
        self._threads = [
            threading.Thread(target=job, daemon=True) for job in (self._relay, self._keep_stderr)
        ]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._end(patience=0 if error else _SECONDS_TO_EXIT)

    def send_manifest(self, text: str) -> None:
        """Tells the driver which metrics there are."""
        self._ask({"op": "manifest", "text": text}, "given the manifest")

    def randomize(self, metric: str, value: object, count: int, secret: bytes | None) -> bytes:
        """A serialized batch: of one device if there is a secret, and otherwise of new ones."""
        request = {"op": "randomize", "metric": metric, "value": value, "count": count}
        asked = f"asked for reports of {metric} with the value {json.dumps(value)[:_QUOTED]}"
        answer = self._ask(request | {"secret": secret.hex() if secret else None}, asked)
        try:
            return bytes.fromhex(answer["batch"])
        except (KeyError, TypeError, ValueError):
            got = json.dumps(answer)[:_QUOTED]
            raise self._failure(f'answered {got} instead of {{"batch": HEX}}', asked) from None

    def refuses_manifest(self, text: str) -> bool:
        """Whether the driver answers this manifest with an error."""
        request = {"op": "manifest", "text": text}
        return "error" in self._ask(request, "given a manifest to refuse", may_fail=True)

    def chosen(self, metric: str, secret: bytes, times: list[int]) -> list[bool] | None:
        """Whether the device answers in each time's window, or None if the driver cannot say."""
        request = {"op": "chosen", "metric": metric, "secret": secret.hex(), "times": times}
        asked = f"asked in which windows a device answers {metric}"
        if "error" in (answer := self._ask(request, asked, may_fail=True)):
            return None
        chosen = answer.get("chosen")
        if not isinstance(chosen, list) or list(map(type, chosen)) != [bool] * len(times):
            got = json.dumps(answer)[:_QUOTED]
            raise self._failure(f"answered {got} instead of a Boolean for each time", asked)
        return chosen

    def _ask(self, request: dict[str, Any], asked: str, may_fail: bool = False) -> dict[str, Any]:
        self._requests.put(json.dumps(request, ensure_ascii=False).encode() + b"\n")
        try:
            line = self._answers.get(timeout=self._timeout)
        except Empty:
            cure = "It must flush its output after each line. If it is just slow, raise --timeout."
            raise self._failure(f"gave no answer in {self._timeout:g} s", asked, cure) from None
        if not line:
            raise self._failure(self._how_it_stopped(), asked)
        if len(line) == _LONGEST_LINE:
            raise self._failure(f"printed a line of over {_LONGEST_LINE >> 20} MiB", asked)
        try:
            answer = json.loads(line)
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict):
            got = line.decode(errors="replace").strip()[:_QUOTED]
            cure = "It must print its own messages to standard error."
            raise self._failure(f"printed {got!r} instead of a JSON object", asked, cure)
        if "error" in answer and not may_fail:
            raise self._failure(f"answered with the error {answer['error']!r:.{_QUOTED}}", asked)
        return answer

    def _how_it_stopped(self) -> str:
        try:
            code = self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            return "closed its input or output"
        return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"

    def _failure(self, what: str, asked: str, cure: str = "") -> DriverError:
        self._end(patience=0)  # so that all of its standard error has been read
        cure = cure or "docs/audit.md describes what it must answer."
        lines = [f"the client {what} when it was {asked}. {cure}"]
        if said := self._stderr.decode(errors="replace").strip():
            lines += ["The end of its standard error:", *(f"  {e}" for e in said.splitlines())]
        return DriverError("\n".join(printable_line(line.expandtabs(4)) for line in lines))

    def _relay(self) -> None:
        requests = cast(IO[bytes], self._process.stdin)
        answers = cast(IO[bytes], self._process.stdout)
        with suppress(OSError), answers, requests:
            while request := self._requests.get():
                requests.write(request)
                requests.flush()
                self._answers.put(answers.readline(_LONGEST_LINE))
        self._answers.put(b"")

    def _keep_stderr(self) -> None:
        with cast(IO[bytes], self._process.stderr) as stream:
            while part := os.read(stream.fileno(), 1 << 16):
                self._stderr = (self._stderr + part)[-_STDERR_KEPT:]

    def _end(self, patience: float) -> None:
        if not self._threads:
            return
        threads, self._threads = self._threads, []
        self._requests.put(None)  # closes its input, which asks it to exit
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        finally:
            if sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()
        for thread in threads:
            thread.join(_SECONDS_TO_EXIT)


def _start(command: str) -> "subprocess.Popen[bytes]":
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"--client: {str(error).lower()}; quote it as for a shell") from None
    if not words:
        raise UsageError("--client is empty; give the command that starts the client's driver")
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
    except OSError as error:
        raise UsageError(
            f"--client: cannot run {words[0]!r}: {error.strerror}. Name an executable file, such "
            "as ./driver; no shell runs the command"
        ) from None
