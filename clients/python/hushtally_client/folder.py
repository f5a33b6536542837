"""The files of one device, which processes may share. clients/README.md says what each holds."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import forking, log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CONSENT = "hushtally-enabled"
REFUSAL = "hushtally-declined"
SECRET = "hushtally-secret"
STATE = "hushtally-state.json"
VALUES = "hushtally-values.json"
_LOCK = "hushtally-lock"
FORMAT_VERSION = 2
_POLL_SECONDS = 0.002

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _sync_names(path: str) -> None:
        """Windows cannot open a folder, and its file system logs a rename by itself."""

else:
    import fcntl

    def _try_lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _sync_names(path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Folder:
    """Reads and replaces whole files. One that cannot be read raises OSError: it is not empty."""

    def __init__(self, path: str | None) -> None:
        self.path = path or ""

    @property
    def is_usable(self) -> bool:
        """False without a path, and for another user's, whom our files would lock out."""
        if not self.path or sys.platform == "win32":
            return bool(self.path)
        user, secret = os.geteuid(), self._path_of(SECRET)
        nearest = secret
        while nearest != os.path.dirname(nearest):
            with suppress(OSError, ValueError):
                return os.stat(nearest).st_uid == user or (user != 0 and nearest != secret)
            nearest = os.path.dirname(nearest)
        return True

    def create(self) -> None:
        os.makedirs(self.path, 0o700, exist_ok=True)

    def has(self, name: str) -> bool:
        return bool(self.path) and os.path.exists(self._path_of(name))

    @contextmanager
    def locked(self, patience: float) -> Iterator[None]:
        """Keeps other threads and processes out. Raises TimeoutError after `patience` seconds."""
        with log.deferred():
            yield from self._holding_lock(time.monotonic() + patience)

    def _holding_lock(self, deadline: float) -> Iterator[None]:
        while True:
            if forking.locking.acquire(timeout=_POLL_SECONDS):
                try:
                    with open(self._path_of(_LOCK), "ab", opener=_private) as file:
                        if _takes_lock(file.fileno()):
                            yield
                            return
                finally:
                    forking.locking.release()
            if time.monotonic() >= deadline:
                raise TimeoutError(f"another process holds the lock in {self.path}")
            time.sleep(_POLL_SECONDS)

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        try:
            with open(self._path_of(name), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes, *, durable: bool) -> None:
        """Replaces the file in one step. If durable, the change also survives a power cut."""
        path = self._path_of(name)
        with open(f"{path}.new", "wb", opener=_private) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(f"{path}.new", path)
        if durable:
            self.sync()

    def sync(self) -> None:
        _sync_names(self.path)

    def remove(self, name: str) -> None:
        for path in (self._path_of(name), self._path_of(f"{name}.new")):
            with suppress(FileNotFoundError, NotADirectoryError):
                os.remove(path)

    def read_json(self, name: str) -> dict[str, Any] | None:
        """None if the file is missing or damaged."""
        try:
            content: dict[str, Any] = json.loads(self.read(name) or b"")
            version = content["format_version"]
            if version > FORMAT_VERSION:
                raise OSError(f"{self._path_of(name)} is from a later version of this library")
        except (KeyError, RecursionError, TypeError, ValueError):
            return None
        return content if version in (1, FORMAT_VERSION) else None

    def write_json(self, name: str, content: dict[str, Any], *, durable: bool) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **content})
        self.write(name, text.encode(), durable=durable)

    def _path_of(self, name: str) -> str:
        return os.path.join(self.path, name)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _takes_lock(descriptor: int) -> bool:
    try:
        _try_lock(descriptor)
    except (BlockingIOError, PermissionError):
        return False
    return True
