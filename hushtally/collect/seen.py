"""The digests by which an inbox knows a batch that it has stored before."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from hushtally.ingest.duplicates import identify, is_repeat
from hushtally.intake.storing import in_bulk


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
