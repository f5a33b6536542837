"""Reads the files in `rejected` that a collector wrote, and the record of what was replayed.

A report is known by its file's name and its position in that file. Equal reports are common, so
its content says nothing about which report it is.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec
import numpy as np

from hushtally import storage
from hushtally.base.arrays import Bools, Ints
from hushtally.base.paths import is_url
from hushtally.errors import InputError
from hushtally.ingest.columns import Columns, to_columns
from hushtally.ingest.records import to_record
from hushtally.ingest.report_files import read_batches
from hushtally.rejections.keeping import is_rejected_file, name_for

# A run names its sources by their whole path, and a collector by the name alone.
_SEALED_NAME = re.compile(r"(\d{8}T\d{6}Z)-[0-9a-f]{8}\.tfrecord")


class Reason(msgspec.Struct):
    """An entry of NAME.json. Runs, and collectors in format 1, wrote no `seal`."""

    reason: str
    count: int
    sources: list[str]
    records: int
    seal: str = ""


class Replayed(msgspec.Struct):
    """An entry of NAME.replayed: the reports that one replay took, and where they went."""

    folder: str
    file: str
    positions: bytes  # one bit for each report
    delivered: bool = False


@dataclass(frozen=True)
class KeptFile:
    """A pair of files in `rejected`. `stem` is their path without its ending."""

    stem: str
    explanation: bytes
    reasons: Sequence[Reason]

    @classmethod
    def at(cls, stem: str) -> "KeptFile":
        explanation = storage.read(f"{stem}.json")
        try:
            return cls(stem, explanation, msgspec.json.decode(explanation, type=list[Reason]))
        except msgspec.DecodeError as error:
            raise InputError(f"{stem}.json is damaged: {error}") from None

    @property
    def sealed_file(self) -> str | None:
        """The report file of the seal that set these reports aside, if a collector did."""
        sources = {tuple(each.sources) for each in self.reasons}
        names = sources.pop() if len(sources) == 1 else ()
        return names[0] if len(names) == 1 and _SEALED_NAME.fullmatch(names[0]) else None

    @property
    def is_from_finished_seal(self) -> bool:
        """Whether the file itself shows that its reports are in no report file."""
        return all(each.seal for each in self.reasons)

    def read(self) -> tuple[Columns, Ints]:
        """The reports by position, and each batch's arrival. A collector's file is checked."""
        payloads = list(read_batches(f"{self.stem}.rejected"))
        name = name_for(self.explanation, map(to_record, payloads))
        if self.sealed_file and name != storage.base_name(self.stem):
            raise InputError(f"{self.stem}.rejected or its .json was cut off, edited or renamed")
        columns = to_columns(payloads)
        return columns, self.arrivals(columns.received)

    def arrivals(self, received: Ints) -> Ints:
        """Fills in missing times with the seal's first arrival, which is never too lenient."""
        if self.sealed_file is None:
            return received
        began = datetime.fromisoformat(self.sealed_file.partition("-")[0])
        return np.where(received > 0, received, int(began.timestamp()))


def stems_in(folder: str) -> list[str]:
    """The path, without its ending, of each `.rejected` file."""
    names = sorted(each for each in storage.names_in(folder) if each.endswith(".rejected"))
    return [storage.join(folder, name.removesuffix(".rejected")) for name in names]


def stems_since(folder: str, time: int) -> list[str]:
    """The path, without its ending, of each pair of files that was finished since this time."""
    files = storage.walk(folder) if is_url(folder) or storage.is_folder(folder) else ()
    recent = (each.path for each in files if each.modified >= time and is_rejected_file(each.path))
    return [path.removesuffix(".json") for path in recent if path.endswith(".json")]


def read_replays(stem: str) -> list[Replayed]:
    if not storage.exists(path := f"{stem}.replayed"):
        return []
    try:
        return msgspec.json.decode(storage.read(path), type=list[Replayed])
    except msgspec.DecodeError:
        raise InputError(f"{path} is damaged, so what was replayed is unknown") from None


def write_replays(stem: str, replays: Sequence[Replayed]) -> None:
    storage.write(f"{stem}.replayed", msgspec.json.encode(replays))


def taken_by(replays: Sequence[Replayed], count: int) -> Bools:
    """Says for each of a file's `count` positions whether one of these replays took it."""
    taken = np.zeros(count, np.bool_)
    for each in replays:
        taken |= np.unpackbits(np.frombuffer(each.positions, np.uint8), count=count).astype(bool)
    return taken
