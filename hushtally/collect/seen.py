"""The digests by which an inbox knows a batch that it has stored before."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from hushtally.ingest.duplicates import identify, is_repeat

_ROWS_PER_STATEMENT = 256  # older versions of SQLite take 999 parameters


def in_bulk(rows: Sequence[tuple[Any, ...]]) -> Iterator[tuple[str, list[Any]]]:
    """Yields what follows VALUES in a statement, and its parameters, for many rows at a time.

    `executemany` would give up the interpreter's lock for each row, and wait to get it back.
    """
    for first in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[first : first + _ROWS_PER_STATEMENT]
        marks = f"({','.join('?' * len(some[0]))})"
        yield ",".join([marks] * len(some)), list(chain.from_iterable(some))


class SeenBatches:
    """Keeps the digests of sealed batches in the table `seen`, and those that wait in memory.

    Digests are random, so to write each with its batch would write a page of the table for each
    post. Nothing is lost in a crash, since the waiting batches give their digests again.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._waiting: set[bytes] = set()
        self._by_file: defaultdict[int, list[bytes]] = defaultdict(list)
        for file, payload in db.execute("SELECT file, batch FROM waiting"):
            if identity := identify(payload):
                self.add_waiting({identity[0]}, file)

    def find_new(self, digests: Sequence[bytes | None]) -> tuple[set[bytes], list[bool]]:
        """Returns the new digests, and whether each batch is new. It remembers nothing."""
        new = {each for each in digests if each and each not in self._waiting}
        for values, parameters in in_bulk([(each,) for each in new]):
            found = f"SELECT digest FROM seen WHERE digest IN (VALUES {values})"
            new.difference_update(digest for (digest,) in self._db.execute(found, parameters))
        unclaimed = new.copy()

        def was_seen(digest: bytes) -> bool:
            is_first = digest in unclaimed
            unclaimed.discard(digest)
            return not is_first

        return new, [not is_repeat(each, was_seen) for each in digests]

    def add_waiting(self, digests: set[bytes], file: int) -> None:
        """Call it only once their batches are committed, or a retry would be dropped."""
        if digests:
            self._waiting |= digests
            self._by_file[file] += digests

    def write(self, file: int) -> None:
        """Call it in the transaction that deletes the file's waiting batches."""
        rows = [(digest, file) for digest in sorted(self._by_file.get(file, ()))]
        for values, parameters in in_bulk(rows):
            # An inbox of format 1 has them already.
            self._db.execute(f"INSERT OR IGNORE INTO seen VALUES {values}", parameters)

    def drop_waiting(self, file: int) -> None:
        """Call it once that transaction is committed."""
        self._waiting.difference_update(self._by_file.pop(file, ()))
