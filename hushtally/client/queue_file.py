"""The SQLite file that holds a device's state and its queue, and its recovery from damage."""

import logging
import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import DecodeError

from hushtally.client.client import Client, DamagedStateError, use_up_window
from hushtally.config.model import Config
from hushtally.errors import OutputError, UsageError

_SCHEMA = """
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS client (
        only INTEGER PRIMARY KEY CHECK (only = 1), state TEXT NOT NULL
    );
    CREATE TABLE IF NOT EXISTS waiting (
        number INTEGER PRIMARY KEY, metric TEXT NOT NULL, report BLOB NOT NULL
    );
    CREATE TABLE IF NOT EXISTS stamped (number INTEGER PRIMARY KEY, batch BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS too_large (size INTEGER PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS counts_lost (time INTEGER PRIMARY KEY);
"""
_log = logging.getLogger("hushtally.sender")
T = TypeVar("T")


class _DamagedQueueError(OutputError):
    """The file's content is invalid. A lock, a full disk or a failed read is not damage."""


class QueueFile:
    """Gives transactions on the file, which processes may share."""

    def __init__(self, config: Config, path: str | os.PathLike[str], timeout: float) -> None:
        try:
            # Absolute, so that a change of folder cannot start a second count of reports.
            given, at_home = Path(path).absolute(), Path(path).expanduser().absolute()
            os.fsencode(given)
            if "\0" in str(given):
                raise ValueError
        except (TypeError, ValueError, RuntimeError, OSError):
            raise UsageError(f"{path!r} is not a usable path; give the queue's file") from None
        # A queue in a folder that is really named ~ holds counts, which must not be lost.
        self._path = given if os.path.exists(given) else at_home  # noqa: PTH110 (never raises)
        self._config, self._timeout = config, timeout

    @contextmanager
    def transaction(self, commit: bool = True) -> Iterator[tuple[sqlite3.Connection, Client]]:
        """Locks the file, and yields it with its client, whose state a commit saves."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(self._open(self._path)) as db:
                db.executescript(_SCHEMA + "BEGIN IMMEDIATE;")
                saved = db.execute("SELECT CAST(state AS BLOB) FROM client").fetchone()
                client = Client(self._config, saved and saved[0])
                # The time is kept, since a program with other metrics may share the file.
                for (lost,) in db.execute("SELECT time FROM counts_lost").fetchall():
                    use_up_window(client, lost)
                yield db, client
                if commit:
                    db.execute("INSERT OR REPLACE INTO client VALUES (1, ?)", [client.state])
                    db.commit()
        except (OSError, sqlite3.Error, DecodeError, DamagedStateError) as error:
            # SQLite reports damage as a plain DatabaseError, and all else as a subclass.
            if isinstance(error, DecodeError | DamagedStateError) or (
                type(error) is sqlite3.DatabaseError
            ):
                raise _DamagedQueueError(
                    f"the queue in {self._path} is damaged; check the disk, and remove the file"
                ) from None
            raise self._unusable(error) from None

    def recovering(self, action: Callable[[], T]) -> T:
        """Runs the action. If it finds the file damaged, replaces the file and runs it again."""
        before = self._identity()
        try:
            return action()
        except _DamagedQueueError:
            if self._identity() == before:  # or another process has replaced it
                self._replace()
        return action()

    def _identity(self) -> int | None:
        with suppress(OSError):
            return self._path.stat().st_ino
        return None

    def _open(self, path: Path) -> sqlite3.Connection:
        path.touch(0o600)  # it holds the secret
        return sqlite3.connect(path, self._timeout, isolation_level=None)

    def _replace(self) -> None:
        """Swaps in a new file in one step, so that no crash leaves a device with a fresh cap."""
        path, mark, damaged = self._path.resolve(), secrets.token_hex(4), self._identity()
        aside, new = (path.with_name(f"{path.name}.{kind}-{mark}") for kind in ("damaged", "new"))
        try:
            try:
                with closing(self._open(new)) as db:
                    db.executescript(_SCHEMA)
                    db.execute("INSERT INTO counts_lost VALUES (?)", [int(time.time())])
                if self._identity() != damaged:
                    return
                aside.touch(0o600)
                shutil.copyfile(path, aside)
                with suppress(FileNotFoundError):  # SQLite would apply it to the new file
                    Path(f"{path}-journal").replace(f"{aside}-journal")
                new.replace(path)
            finally:
                new.unlink(missing_ok=True)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from None
        _log.warning(
            "the queue in %s was damaged, and was moved to %s. Its reports are not sent, and new "
            "reports wait for the next window",
            *(self._path, aside),
        )

    def _unusable(self, error: Exception) -> OutputError:
        if "locked" in str(error):
            cure = "another process is using it, so try again later"
        else:
            cure = "give the path of a file that this user may write, on a disk with free space"
        return OutputError(f"cannot use the queue in {self._path}: {error}; {cure}")
