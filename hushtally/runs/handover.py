"""The hidden file in which a detached job leaves what it read, for a later run to put in `state`.

Workers may not reach `state`, and cannot tell whether their job will end well. So the job writes to
`rejected` once it has read everything, and the ledger shows whether it went on to release.
"""

import math
import secrets
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from hushtally import storage
from hushtally.base.times import DAY
from hushtally.base.windows import WindowKey
from hushtally.database.reader import Entry
from hushtally.errors import InputError
from hushtally.ingest.read_counts import ReadCounts
from hushtally.inputs.file_index import Reading, Saved
from hushtally.privacy.ledger import Ledger


class Handover(msgspec.Struct):
    read_at: float
    revision: int
    due: list[WindowKey]
    index: Saved
    rejected: dict[str, int]  # by reason
    late: list[tuple[WindowKey, int]]


def write_handover(
    path: str,
    reading: Reading,
    read_at: float,
    revision: int,
    due: list[WindowKey],
    counts: ReadCounts,
) -> None:
    if reading.files and counts == ReadCounts():
        return  # the engine has lost the counts
    # A file that the job did not list came after its releases, whatever the file's date says.
    index = Saved(math.nextafter(read_at, math.inf), reading.entries(counts), home=reading.home)
    left_out = dict(counts.rejected), list(counts.late.items())
    storage.write(
        path, msgspec.json.encode(Handover(read_at, revision, due, index, *left_out)), private=True
    )


@dataclass
class Handovers:
    finished: list[Handover] = field(default_factory=list)  # oldest first
    spent: list[str] = field(default_factory=list)  # the files to remove once `state` is saved

    @property
    def additions(self) -> list[Saved]:
        return [each.index for each in self.finished]


def new_path(ledger: Ledger) -> str:
    return storage.join(ledger.config.rejected, _prefix(ledger) + secrets.token_hex(8))


def find_handovers(ledger: Ledger) -> Handovers:
    """Changes nothing. Call it before reading `state`, to which another run may be moving them.

    A job that has not released all of its windows a day after reading is taken to have failed.
    """
    found, old = Handovers(), time.time() - DAY
    for file in storage.starting_with(ledger.config.rejected, _prefix(ledger)):
        handover = _read(file.path)
        if handover and _has_finished(ledger, handover):
            found.finished.append(handover)
        elif file.modified >= old:
            continue
        found.spent.append(file.path)
    interrupted = storage.starting_with(ledger.config.rejected, f".{_prefix(ledger)}")
    found.spent += [file.path for file in interrupted if file.modified < old]
    found.finished.sort(key=lambda each: each.read_at)
    return found


def _prefix(ledger: Ledger) -> str:
    return f".read-{ledger.id}-"


def _read(path: str) -> Handover | None:
    try:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(storage.read(path), type=Handover)
    except InputError:
        if storage.exists(path):  # else another run has just taken it
            raise
    return None


def _has_finished(ledger: Ledger, handover: Handover) -> bool:
    """A window that a rival released does not count: what only this job read is late for it."""
    entries = settled_among(ledger, handover.due, handover.revision)
    return entries.keys() == set(handover.due) and all(
        each.withheld or each.read_at == handover.read_at for each in entries.values()
    )


def settled_among(
    ledger: Ledger, due: Collection[WindowKey], revision: int
) -> dict[WindowKey, Entry]:
    """Those of a run's windows that it, or a rival, has released or withheld."""
    wanted, since = set(due), min((window for _, window in due), default=0)
    return {
        (name, entry.window): entry
        for name in dict.fromkeys(name for name, _ in due)
        for entry in ledger.history(name, since)
        if (name, entry.window) in wanted and entry.revision == revision
    }
