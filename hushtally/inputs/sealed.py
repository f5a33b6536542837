"""A collector's record of each file that it sealed, by which a run notices a cut or missing file.

A record is written after its file, and before the collector's COMPLETE file moves past it.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from hushtally import storage
from hushtally.base.arrays import group_rows
from hushtally.base.paths import is_url
from hushtally.base.text_columns import positions
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.errors import InputError
from hushtally.ingest.columns import to_columns
from hushtally.ingest.records import RECORD_OVERHEAD
from hushtally.inputs.completeness import COLLECTOR_FOLDER, collectors_among
from hushtally.wire.batches import in_pieces

_RECORDS = f"{COLLECTOR_FOLDER}/sealed"
_SEALED_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}\.tfrecord")


class Sealed(msgspec.Struct, frozen=True):
    """What a collector wrote. A damaged record has only its name, and may hold any window."""

    name: str
    size: int | None = None
    windows: list[WindowKey] | None = None

    def may_hold(self, windows: set[WindowKey]) -> bool:
        return self.windows is None or not windows.isdisjoint(self.windows)


def plain_name(path: str) -> str:
    """The part of its path that a file keeps when it is moved or gzipped."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return name[:-3] if name[-3:].lower() == ".gz" else name


def is_sealed(path: str) -> bool:
    """Says whether a collector wrote this file. In format 1, only its name shows that."""
    return bool(_SEALED_NAME.fullmatch(plain_name(path))) or storage.is_folder(
        storage.join(path.rpartition("/")[0], COLLECTOR_FOLDER)
    )


def size_of(payloads: Iterable[bytes]) -> int:
    return sum(len(each) + RECORD_OVERHEAD for each in payloads)


def windows_of(config: Config, payloads: Sequence[bytes]) -> set[WindowKey]:
    """The windows that these batches have reports for, valid or not."""
    found: set[WindowKey] = set()
    names = tuple(config.metrics)
    for piece in in_pieces(payloads):
        reports = to_columns(piece.payloads).reports
        times = reports.field("time").to_numpy()
        for position, rows in group_rows(positions(reports.field("metric"), names)):
            if position >= 0:
                windows = config.metrics[names[position]].windows.containing(times[rows])
                found.update((names[position], each) for each in np.unique(windows).tolist())
    return found


def record_path(collector: str, name: str) -> str:
    return storage.join(collector, _RECORDS, f"{name}.json")


def write_record(config: Config, collector: str, name: str, payloads: Sequence[bytes]) -> None:
    record = Sealed(name, size_of(payloads), sorted(windows_of(config, payloads)))
    Path(collector, _RECORDS).mkdir(0o700, exist_ok=True)  # never its parent, which may have moved
    storage.write(
        record_path(collector, name), msgspec.json.encode(record), make_folder=False, private=True
    )


def recorded_names(collector: str) -> set[str]:
    """Read them before listing the files, so that no record is newer than the listing."""
    entries = storage.names_in(storage.join(collector, _RECORDS))
    return {each[:-5] for each in entries if each.endswith(".json") and not each.startswith(".")}


def read_record(collector: str, name: str) -> Sealed | None:
    """The record of one of the `recorded_names`. None if another run's retention has removed it."""
    path = record_path(collector, name)
    try:
        return msgspec.json.decode(storage.read(path), type=Sealed)
    except (InputError, msgspec.DecodeError):
        # A folder that is moved away must not look like retention.
        folder = storage.join(collector, _RECORDS)
        if not storage.is_folder(folder):
            raise InputError(f"{collector} was moved while it was being read; run again") from None
        return Sealed(name) if storage.exists(path) or not storage.is_folder(folder) else None


def collectors_below(roots: Iterable[str]) -> set[str]:
    """The collectors' folders at or below these paths, even those that hold no report file."""
    visited, waiting = set(), [storage.canonical(root) for root in roots if not is_url(root)]
    while waiting:
        if (folder := waiting.pop()) not in visited and storage.is_folder(folder):
            visited.add(folder)
            waiting += map(storage.canonical, storage.folders_in(folder))
    return set(collectors_among(visited))


def sealed_sizes(roots: Iterable[str], files: Iterable[str]) -> dict[str, int]:
    """The recorded size, by name, of each file of the collectors among these inputs."""
    folders = collectors_below(roots) | {path.rpartition("/")[0] for path in files}
    return {
        record.name: record.size
        for folder in folders
        if not is_url(folder)
        for name in recorded_names(folder)
        if (record := read_record(folder, name)) and record.size is not None
    }
