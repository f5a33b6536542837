"""One project's database. Envelopes wait in it, in the order of their bytes and with no time."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path

from hushtally.errors import HushtallyError, OutputError
from hushtally.wire.relay_pb2 import Crowd

_FORMAT_VERSION = 1
_SCHEMA = f"""
    PRAGMA page_size = 2048;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA wal_autocheckpoint = 8000;
    CREATE TABLE IF NOT EXISTS project (
        only INTEGER PRIMARY KEY, terms BLOB NOT NULL, since INTEGER NOT NULL,
        closed_through INTEGER NOT NULL
    );
    CREATE TABLE IF NOT EXISTS crowds (
        number INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, stage INTEGER NOT NULL,
        crowd BLOB, terms BLOB, opened INTEGER, closes INTEGER, full_since INTEGER,
        delivery BLOB, page_ends BLOB, size INTEGER NOT NULL DEFAULT 0, expires INTEGER
    );
    CREATE INDEX IF NOT EXISTS by_stage ON crowds (stage, expires);
    CREATE TABLE IF NOT EXISTS draws (
        crowd INTEGER NOT NULL, segment TEXT NOT NULL, position INTEGER NOT NULL,
        sigma REAL NOT NULL, steps_left INTEGER NOT NULL, width INTEGER NOT NULL,
        counts BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS by_crowd ON draws (crowd, steps_left);
    CREATE TABLE IF NOT EXISTS envelopes (
        key BLOB PRIMARY KEY, position INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS posted (crowd INTEGER PRIMARY KEY, envelopes INTEGER NOT NULL);
    PRAGMA user_version = {_FORMAT_VERSION};
"""
PREFIX_BYTES = 5


class RemovedError(OutputError):
    """The project was removed. That is no outage for the others."""


class Stage(IntEnum):
    """A crowd only ever moves on. Its row stays for good, so that it is never opened again."""

    OPEN = 0
    CLOSED = 1
    WRITTEN = 2  # its delivery is fixed, and its envelopes are being erased from the database
    READY = 3
    DELETED = 4


def name_of(crowd: Crowd) -> bytes:
    parts = crowd.public_key, crowd.metric.encode(), crowd.fingerprint, crowd.cells, crowd.window
    return hashlib.sha256(repr(parts).encode()).digest()


def prefix_of(number: int) -> bytes:
    """An envelope's key is its crowd's prefix and then its bytes, so it is unique in its crowd."""
    return number.to_bytes(PREFIX_BYTES)


class Store:
    """Any thread may use it. Whoever holds `lock` also owns what mirrors the database in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / "crowds.db"
        self.lock = threading.RLock()
        with self._errors():
            if not self._path.exists():
                self._path.touch(0o600)  # SQLite gives its log the same mode
            self._db = sqlite3.connect(self._path, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > _FORMAT_VERSION:
                raise HushtallyError(
                    f"{folder} was written by a later version of hushtally; upgrade to open it"
                )
            self._db.executescript(_SCHEMA)
            self._opened = self._path.stat()

    @property
    def is_in_place(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self._opened, self._path.stat())
        return False

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """What it wrote is durable when it ends, unless it raises OutputError."""
        with self.lock, self._errors():
            with self._db:
                yield self._db
            if not self.is_in_place:
                raise RemovedError(f"{self.folder} was moved or deleted")

    def erase_log(self) -> None:
        """SQLite's log shows which envelopes came together."""
        with self.transaction() as db:
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise OutputError(f"another program is reading {self._path}; end it")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise OutputError(f"cannot store envelopes in {self.folder}: {error}") from None

    def close(self) -> None:
        with self.lock:
            self._db.close()
