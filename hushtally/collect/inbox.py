"""A collector's inbox: acknowledged batches wait in SQLite, and are then merged into files."""

import hashlib
import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from hushtally import storage
from hushtally.base.times import compact_time
from hushtally.collect.merging import merge
from hushtally.collect.seen import SeenBatches
from hushtally.config.history import RecordedConfig
from hushtally.config.model import Config
from hushtally.errors import HushtallyError, OutputError
from hushtally.ingest.report_files import DamagedFileError, read_batches, write_batches
from hushtally.inputs.completeness import COLLECTOR_FOLDER
from hushtally.inputs.known_collectors import identify_inbox
from hushtally.inputs.sealed import record_path, size_of, write_record
from hushtally.intake.storing import hold_lock, in_bulk
from hushtally.rejections.keeping import RejectedFile

_FORMAT_VERSION = 1
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS files (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS waiting (
        file INTEGER NOT NULL, received INTEGER NOT NULL, batch BLOB NOT NULL
    );
    CREATE TABLE IF NOT EXISTS seen (digest BLOB PRIMARY KEY, file INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS aside (
        file INTEGER NOT NULL, attempt BLOB NOT NULL, reasons BLOB NOT NULL, records BLOB NOT NULL
    );
    PRAGMA user_version = {_FORMAT_VERSION};
"""
_UNSEALED = "SELECT number, name FROM files WHERE number IN (SELECT file FROM waiting)"


class Arrival(NamedTuple):
    digest: bytes | None  # None for a batch without an id
    received: int
    payload: bytes


def unsealed_names(folder: Path) -> set[str]:
    """The report files whose seal this folder's collector has yet to finish."""
    if not (path := folder / COLLECTOR_FOLDER / "inbox.db").exists():
        return set()
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as inbox:
            inbox.execute("BEGIN")
            rows = inbox.execute(_UNSEALED).fetchall()
            if inbox.execute("PRAGMA table_info(aside)").fetchall():  # format 1 has none
                rows += inbox.execute("SELECT number, name FROM files JOIN aside ON file = number")
            return {name for _, name in rows}
    except sqlite3.Error as error:
        raise HushtallyError(f"cannot read {path}: {error}") from None


def _attempt_of(payloads: Sequence[bytes]) -> bytes:
    """Tells apart the attempts at one seal that accepted different reports."""
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in payloads)).digest()


class Inbox:
    """Holds batches durably until they are sealed, that is, validated and written to a file.

    Each batch is assigned its file on arrival, so a seal that is repeated after a crash adds
    nothing.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._db_path = folder, folder / COLLECTOR_FOLDER / "inbox.db"
        self._open_file: int | None = None
        with self._errors():
            for each in (self._db_path.parent, self._db_path):
                storage.make_folder_of(str(each), private=True)
            self._lock = hold_lock(folder / COLLECTOR_FOLDER / "lock", str(folder))
            identify_inbox(folder, is_new=not self._db_path.exists())
            self._db_path.touch(0o600)  # SQLite gives its log the same mode
            storage.tighten(str(folder))
            self._db = sqlite3.connect(self._db_path, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > _FORMAT_VERSION:
                raise HushtallyError(
                    f"{folder} was written by a later version of hushtally; upgrade to open it"
                )
            self._db.executescript(_SCHEMA)
            self._seen = SeenBatches(self._db)
            self._opened = self._db_path.stat()

    def check_in_place(self) -> None:
        """An open inbox can be written after its folder has moved, but no run would see it."""
        with suppress(OSError):
            if os.path.samestat(self._opened, self._db_path.stat()):
                return
        raise OutputError(
            f"{self._folder} was moved, replaced or deleted, so no batch is accepted. Move it "
            "back, or start the collector again in its new place, with the batches that it had"
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._open_file = None  # its row may have been rolled back
            raise OutputError(f"cannot store batches in {self._folder}: {error}") from None

    def add(self, arrivals: Sequence[Arrival]) -> list[bool]:
        """Stores the batches in one durable commit, and drops those that were seen before.

        It says of each batch whether it was new.
        """
        self.check_in_place()
        with self._errors(), self._db:
            if self._open_file is None:
                name = f"{compact_time(arrivals[0].received)}-{secrets.token_hex(4)}.tfrecord"
                added = self._db.execute("INSERT INTO files (name) VALUES (?)", [name])
                self._open_file = added.lastrowid or 0
            new, are_new = self._seen.find_new([each.digest for each in arrivals])
            file = self._open_file
            rows = [(file, each.received, each.payload) for each in compress(arrivals, are_new)]
            for values, parameters in in_bulk(rows):
                self._db.execute(f"INSERT INTO waiting VALUES {values}", parameters)
        self._seen.add_waiting(new, file)
        self.check_in_place()
        return are_new

    def seal(self, config: RecordedConfig) -> None:
        """Moves all waiting reports into report files, and the invalid ones into `rejected`."""
        self._open_file = None
        self.check_in_place()
        with self._errors():
            for number, name in self._db.execute(_UNSEALED).fetchall():
                for leftover in self._folder.glob(f".{name}.*.tmp"):
                    leftover.unlink()  # from a kill in mid-write; retention would never find it
                attempt = self._write_sealed(config, number, name)
                self.check_in_place()  # or the file may have gone to a new folder of that name
                with self._db:
                    self._seen.write(number)
                    self._db.execute("DELETE FROM waiting WHERE file = ?", [number])
                    self._db.execute(
                        "DELETE FROM aside WHERE file = ? AND attempt != ?", (number, attempt)
                    )
                self._seen.drop_waiting(number)
            self._write_rejected(config)

    def _write_rejected(self, config: Config) -> None:
        """Only a finished seal's rejections leave the inbox, so none is in a report file too."""
        try:
            for (row,) in self._db.execute("SELECT rowid FROM aside").fetchall():
                found = self._db.execute(
                    "SELECT reasons, records FROM aside WHERE rowid = ?", [row]
                )
                RejectedFile(*found.fetchone()).write(config.rejected)
                with self._db:
                    self._db.execute("DELETE FROM aside WHERE rowid = ?", [row])
        finally:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log holds raw reports too

    def _write_sealed(self, config: RecordedConfig, number: int, name: str) -> bytes:
        """Writes a file and then its record, and returns the attempt that the file comes from.

        A whole file from an interrupted seal is kept.
        """
        aside: list[RejectedFile] = []
        path, payloads = self._folder / name, list(self._merged(config, number, name, aside))
        if aside:
            key = (number, _attempt_of(payloads))
            with self._db:
                self._db.execute("DELETE FROM aside WHERE file = ? AND attempt = ?", key)
                rows = ((*key, *each) for each in aside)
                self._db.executemany("INSERT INTO aside VALUES (?, ?, ?, ?)", rows)
        earlier = None
        with suppress(DamagedFileError):
            earlier = list(read_batches(str(path))) if path.exists() else None
        if earlier is not None and size_of(earlier) >= size_of(payloads):
            payloads = earlier
        else:
            self.check_in_place()
            write_batches(str(path), payloads)
        write_record(config, str(self._folder), name, payloads)
        return _attempt_of(payloads)

    def _merged(
        self, config: RecordedConfig, number: int, name: str, aside: list[RejectedFile]
    ) -> Iterator[bytes]:
        waiting = "FROM waiting WHERE file = ?"
        span = self._db.execute(f"SELECT min(received), max(received) {waiting}", [number])
        arrivals = span.fetchone()
        with closing(self._db.execute(f"SELECT batch {waiting}", [number])) as rows:
            yield from merge(config, (payload for (payload,) in rows), name, arrivals, aside)

    def forget_removed_files(self) -> None:
        """Drops the ids of the batches whose files retention has removed."""
        with self._errors(), self._db:
            present = {path.name for path in self._folder.iterdir()}
            sealed = "SELECT number, name FROM files WHERE number NOT IN (SELECT file FROM waiting)"
            rows = self._db.execute(sealed).fetchall()
            gone = [
                (n,)
                for n, name in rows
                if name not in present
                and n != self._open_file
                and not Path(record_path(str(self._folder), name)).exists()
            ]
            if gone:
                self._db.executemany("DELETE FROM files WHERE number = ?", gone)
                self._db.execute("DELETE FROM seen WHERE file NOT IN (SELECT number FROM files)")

    def close(self) -> None:
        self._db.close()
        self._lock.close()
