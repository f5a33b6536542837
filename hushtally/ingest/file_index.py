"""Remembers which windows each input file holds, so that a run reads only what it needs.

It is for the operator only. Without it, a file's date tells whether it came late.
"""

import hashlib
import json
import math
import time
from collections.abc import Iterable
from functools import cached_property

import msgspec

from hushtally import storage
from hushtally.base.paths import is_inside
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.errors import InputError
from hushtally.ingest.read_counts import ReadCounts
from hushtally.storage import FileInfo
from hushtally.wire.batches import Origin


class Indexed(msgspec.Struct, array_like=True):
    size: int
    modified: float
    windows: list[WindowKey]
    unsettled: bool
    validation: str


class _Saved(msgspec.Struct):
    saved_at: float = 0
    files: dict[str, Indexed] = {}


class FileIndex:
    """What earlier runs found in each file. A missing or damaged index is treated as empty."""

    def __init__(self, config: Config, ledger_id: str) -> None:
        self._path = storage.join(config.state, f"files-{ledger_id}.json")
        self._archive = config.archive
        self._validation = _validation_digest(config)
        try:
            self._saved = msgspec.json.decode(storage.read(self._path), type=_Saved)
        except (InputError, msgspec.DecodeError):
            self._saved = _Saved()

    def _seen(self, file: FileInfo) -> Indexed | None:
        entry = self._saved.files.get(file.path)
        return (
            entry if entry and (entry.size, entry.modified) == (file.size, file.modified) else None
        )

    def windows_in(self, file: FileInfo) -> list[WindowKey] | None:
        """Returns the windows that a file has reports for, or None if it must be read again."""
        entry = self._seen(file)
        trusted = entry and not entry.unsettled and entry.validation == self._validation
        return entry.windows if entry and trusted else None

    def holding(self, windows: set[WindowKey]) -> set[str]:
        """Returns the files that had reports for these windows when they were last read."""
        files = self._saved.files
        return {path for path in files if not windows.isdisjoint(files[path].windows)}

    @cached_property
    def _paths_by_signature(self) -> dict[tuple[str, int, float], str]:
        return {_signature(path, entry): path for path, entry in self._saved.files.items()}

    def _has_moved(self, file: FileInfo) -> bool:
        old_path = self._paths_by_signature.get(_signature(file.path, file))
        if old_path is None:
            return False
        return not storage.exists(old_path) or storage.canonical(old_path) == file.path

    def origin(self, file: FileInfo, wanted: set[WindowKey]) -> Origin:
        """Says when a file became available, and whether its bad reports were already kept."""
        if entry := self._seen(file):
            # Under other rules, a report that was valid may now be missing from a release.
            has_new_rules = entry.validation != self._validation and not wanted.isdisjoint(
                entry.windows
            )
            return Origin(file.path, seen_before=not has_new_rules)
        # The stream that wrote an archive has reported its bad and late reports.
        if (self._archive and is_inside(file.path, self._archive)) or self._has_moved(file):
            return Origin(file.path, seen_before=True)
        # A file that the last run did not see came after it, whatever its own date says.
        return Origin(file.path, available=max(file.modified, self._saved.saved_at or -math.inf))

    def save(self, listed: Iterable[FileInfo], read_counts: ReadCounts) -> None:
        """Records what this run read, and forgets the files that were removed."""
        files = dict(self._saved.files)
        present = {file.path: file for file in listed}
        for path in files.keys() - present.keys():
            if not storage.exists(path):
                del files[path]
        for path, windows in read_counts.windows_in_file.items():
            file = present[path]
            unsettled = path in read_counts.unsettled_files
            files[path] = Indexed(
                file.size, file.modified, sorted(windows), unsettled, self._validation
            )
        self._saved = _Saved(time.time(), files)
        storage.write(self._path, msgspec.json.encode(self._saved))


def _signature(path: str, file: FileInfo | Indexed) -> tuple[str, int, float]:
    """Returns what a file keeps when its folder is renamed: its name, size and date."""
    return path.rpartition("/")[2], file.size, file.modified


def _validation_digest(config: Config) -> str:
    """Returns a digest of all the settings that decide which reports are valid."""
    metrics = [
        (name, each.mechanism.fingerprint, each.segments, each.windows.start, each.windows.end)
        for name, each in sorted(config.metrics.items())
    ]
    return hashlib.sha256(json.dumps([metrics, config.max_clock_skew]).encode()).hexdigest()[:16]
