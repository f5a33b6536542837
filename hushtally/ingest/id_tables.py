"""Brings the hashes of ids together by shard, to find the batches that share one.

A shared hash decides nothing: it selects the batches whose digests are compared.
"""

import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hushtally.base.arrays import Ints, group_rows, narrowed
from hushtally.errors import HushtallyError

SHARDS = 16  # a power of two
_IDS_PER_STEP = 1 << 18
Table = list[Ints] | str  # hashes, their batches' numbers and their files'; or a path to those


class IdTables:
    """Gathers tables for a shuffle. With a folder they lie there, and only their paths travel."""

    def __init__(self, folder: str | None) -> None:
        self._folder, self._rows = folder, 0
        self._waiting: list[tuple[Ints, Ints, Ints]] = []
        self._packed: list[tuple[int, Table]] = []

    def add(self, file: int, hashes: Ints, batches: Ints) -> None:
        self._waiting.append((hashes, batches, np.full(len(hashes), file)))
        self._rows += len(hashes)
        if self._rows >= _IDS_PER_STEP:
            self.pack()

    def pack(self) -> None:
        """Turns the rows that wait into tables."""
        waiting, self._waiting, self._rows = self._waiting, [], 0
        if waiting:
            hashes, batches, files = map(np.concatenate, zip(*waiting, strict=True))
            for shard, rows in group_rows(hashes & (SHARDS - 1)):
                table = [hashes[rows], narrowed(batches[rows]), narrowed(files[rows])]
                self._packed.append((shard, _save(table, self._folder) if self._folder else table))

    def take(self) -> Iterator[tuple[int, Table]]:
        """Yields each table with its shard, and forgets it."""
        while self._packed:
            yield self._packed.pop()


def sharing_an_id(tables: Iterable[Table]) -> Iterator[tuple[int, Ints]]:
    """Takes one shard's tables. Yields, by file, the numbers of the batches that may be copies."""
    hashes, batches, files = map(np.concatenate, zip(*map(_columns, tables), strict=True))
    ordered = np.sort(hashes)
    shared = np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]])
    numbers = batches[shared]
    for file, rows in group_rows(files[shared]):
        yield file, numbers[rows]


def _save(columns: list[Ints], folder: str) -> str:
    path = Path(folder, secrets.token_hex(16))
    try:
        with path.open("xb") as file:
            for column in columns:
                np.save(file, column)
    except OSError as error:
        raise HushtallyError(
            f"cannot write to {folder}: {error}. Nothing was charged. A run needs about 14 bytes "
            "there for each batch; make room, or set TMPDIR to another folder"
        ) from None
    return str(path)


def _columns(table: Table) -> list[Ints]:
    if not isinstance(table, str):
        return table
    with Path(table).open("rb") as file:
        return [np.load(file) for _ in range(3)]
