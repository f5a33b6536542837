"""Remembers which windows each input file holds, so that a run reads only what it needs.

It is for the operator only. Without it, a file's date tells whether it came late.
"""

import math
import os
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cache
from itertools import chain
from typing import NamedTuple

import msgspec

from hushtally import storage
from hushtally.base.paths import is_inside, is_url
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig
from hushtally.config.recorded import digest_of
from hushtally.ingest.excess import lifted_reasons
from hushtally.ingest.read_counts import Content, ReadCounts
from hushtally.ingest.report_files import DamagedFileError, is_compressed
from hushtally.inputs.contents import content_of
from hushtally.inputs.relocation import infer_home, relocate
from hushtally.inputs.scanning import Piece, read_piece
from hushtally.inputs.sealed import plain_name, windows_of
from hushtally.inputs.shards import find_gaps
from hushtally.storage import FileInfo
from hushtally.wire.batches import Origin


class Indexed(msgspec.Struct, array_like=True, gc=False):
    size: int
    modified: float
    windows: list[WindowKey]
    unsettled: bool
    validation: str
    content: Content | None = None  # format 1 has none
    lacks_shards: bool = False  # no run has seen the write that it belongs to whole


class Saved(msgspec.Struct):
    saved_at: float = 0
    files: dict[str, Indexed] = {}
    replaced: list[tuple[str, Indexed]] = []  # what a path held before it was overwritten
    home: str = ""  # where `state` lay, so that the paths can be taken relative to it


class Reading(NamedTuple):
    """The files that a run reads, as they were listed. A job's worker can make entries from it."""

    files: Mapping[str, FileInfo]
    validation: str
    home: str
    lacking_shards: Container[str]

    def entries(self, read_counts: ReadCounts) -> dict[str, Indexed]:
        return {
            path: Indexed(
                *(self.files[path].size, self.files[path].modified, sorted(windows)),
                *(path in read_counts.unsettled_files, self.validation, read_counts.contents[path]),
                lacks_shards=path in self.lacking_shards,
            )
            for path, windows in read_counts.windows_in_file.items()
        }


class FileIndex:
    """What earlier runs found in each file, matched to the files that are `listed` today.

    A missing or damaged index is treated as empty. `additions` come from detached jobs, oldest
    first.
    """

    def __init__(
        self,
        config: RecordedConfig,
        ledger_id: str,
        listed: Sequence[FileInfo] = (),
        additions: Sequence[Saved] = (),
    ) -> None:
        self._path = storage.join(config.state, f"files-{ledger_id}.json")
        self._home = "" if is_url(config.state) else os.path.realpath(config.state)
        self._config, self._validation = config, _validation_digest(config)
        self._listed = {file.path: file for file in listed}
        self._content_of = cache(content_of)
        try:
            saved = msgspec.json.decode(storage.read_if_there(self._path), type=Saved)
        except msgspec.DecodeError:
            saved = Saved()
        if self._home and not saved.home:
            sizes = {path: entry.size for path, entry in saved.files.items()}
            saved.home = infer_home(sizes, self._home)
        self._saved_at = max(each.saved_at for each in (saved, *additions))
        self._latest: dict[str, Indexed] = {}
        self._found: dict[str, Indexed] = {}  # by the listed file that still holds those reports
        self._lost: list[tuple[str, Indexed]] = []
        for each in (saved, *additions):
            self._match(each)
        vouched = {path for path, entry in self._found.items() if not entry.lacks_shards}
        self._gaps = list(find_gaps(self._listed, vouched))
        self._lacking_shards = {path for gap in self._gaps for path in gap.present}
        for path, entry in self._found.items():
            if entry.lacks_shards and path not in self._lacking_shards:
                self._found[path] = msgspec.structs.replace(entry, lacks_shards=False)

    def _match(self, saved: Saved) -> None:
        """Each record is matched on its own, since two may know one file by different paths."""
        entries = [
            (relocate(path, saved.home, self._home, self._listed), entry)
            for path, entry in (*saved.replaced, *saved.files.items())
        ]
        self._latest.update(entries)
        earlier, self._found = self._found, {}
        if moved := [each for each in entries if not self._find_at(*each)]:
            self._lost += self._find_elsewhere(moved)
        for path, entry in earlier.items():
            self._found[path] = max(self._found.get(path, entry), entry, key=_length)

    def _find_at(self, old_path: str, entry: Indexed, path: str | None = None) -> bool:
        """Says whether a listed file holds all that the entry describes, and notes that it does."""
        file = self._listed.get(path or old_path)
        if file is None:
            return False
        is_same = (file.size, file.modified) == (entry.size, entry.modified)
        is_trusted = file.path == old_path or (
            entry.content is None and plain_name(file.path) == plain_name(old_path)
        )
        if not ((is_same and is_trusted) or self._begins_with(file, old_path, entry)):
            return False
        if (other := self._found.get(file.path)) is None or _length(entry) >= _length(other):
            self._found[file.path] = entry
        return True

    def _begins_with(self, file: FileInfo, old_path: str, entry: Indexed) -> bool:
        with suppress(DamagedFileError):
            if entry.content:
                return self._content_of(file.path, entry.content.length) == entry.content
            # Without a digest, the name, the size and the windows have to do.
            has_grown = file.path == old_path and file.size > entry.size
            is_repacked = _without_gz(file.path) == _without_gz(old_path) and file.path != old_path
            is_alike = (plain_name(file.path), file.size) == (plain_name(old_path), entry.size)
            if has_grown or is_repacked or is_alike:
                lacking = {key for key in entry.windows if key[0] in self._config.metrics}
                for batches in read_piece(Piece(Origin(file.path))):
                    lacking -= windows_of(self._config, batches.payloads)
                    if not lacking:
                        return True
        return False

    def _find_elsewhere(self, entries: list[tuple[str, Indexed]]) -> list[tuple[str, Indexed]]:
        """Looks among the new files of the same name or size, and returns what is still lost."""
        new: defaultdict[str | int, dict[str, None]] = defaultdict(dict)
        for file in self._listed.values():
            if file.path not in self._found:
                new[plain_name(file.path)][file.path] = new[file.size][file.path] = None
        lost = []
        for old_path, entry in entries:
            named, sized = new[plain_name(old_path)], new[entry.size]
            likeliest = (path for path in named if path in sized)
            for path in chain(likeliest, named, sized):
                if path not in self._found and self._find_at(old_path, entry, path):
                    break
            else:
                lost.append((old_path, entry))
        # A file is not lost while its copy, such as a gzipped one, is there.
        copies = {(plain_name(path), entry.content) for path, entry in self._found.items()}
        return [
            (path, entry)
            for path, entry in lost
            if not entry.content or (plain_name(path), entry.content) not in copies
        ]

    def windows_in(self, file: FileInfo) -> list[WindowKey] | None:
        """Returns the windows that a file has reports for, or None if it must be read again."""
        entry = self._latest.get(file.path)
        if entry is None or (entry.size, entry.modified) != (file.size, file.modified):
            return None
        trusted = entry.content and not entry.unsettled and entry.validation == self._validation
        return entry.windows if trusted else None

    def holding(self, windows: set[WindowKey]) -> set[str]:
        """Returns the files that had reports for these windows when they were last read."""
        found = {path for path, each in self._found.items() if not windows.isdisjoint(each.windows)}
        return found | self.lost(windows)

    def lost(self, windows: set[WindowKey]) -> set[str]:
        """Returns the files whose reports for these windows are not all in the listed files."""
        return {path for path, entry in self._lost if not windows.isdisjoint(entry.windows)}

    def missing_shards(self, windows: set[WindowKey]) -> list[str]:
        """Returns the first missing shard of each write that may have reports for these windows.

        No run has read such a shard, so it may hold any window that began before the write.
        """
        earliest = min(start for _, start in windows) - self._config.max_clock_skew
        holding = self.holding(windows)
        return [
            gap.missing
            for gap in self._gaps
            if any(
                each in holding or self._listed[each].modified >= earliest for each in gap.present
            )
        ]

    def origin(self, file: FileInfo, wanted: set[WindowKey]) -> Origin:
        """Says when a file became available, and whether its bad reports were already kept."""
        # What the last run did not see came after it, whatever the file's own date says.
        available = max(file.modified, self._saved_at or -math.inf)
        if entry := self._found.get(file.path):
            # Under other rules, a report that was valid may now be missing from a release.
            seen = entry.validation == self._validation or wanted.isdisjoint(entry.windows)
            if entry.content is None and (is_compressed(file.path) or file.size == entry.size):
                return Origin(file.path, seen_before=seen)
            length = _length(entry)
            return Origin(
                file.path, available=available, seen_before=seen and length > 0, seen_bytes=length
            )
        # The stream that wrote an archive has reported its bad and late reports.
        archive = self._config.archive
        if (archive and is_inside(file.path, archive)) or self._was_shortened(file):
            return Origin(file.path, seen_before=True)
        return Origin(file.path, available=available)

    def _was_shortened(self, file: FileInfo) -> bool:
        entry = self._latest.get(file.path)
        with suppress(DamagedFileError):
            if entry and entry.content:
                now = self._content_of(file.path, entry.content.length)
                return now.head == entry.content.head and not now.tail
        return False

    def reading(self, paths: Iterable[str]) -> Reading:
        files = {path: self._listed[path] for path in paths}
        return Reading(files, self._validation, self._home, self._lacking_shards)

    def save(self, read_counts: ReadCounts, kept_from: Mapping[str, int]) -> None:
        """Records what this run read. A lost file is remembered until retention has passed it."""
        read = self.reading(read_counts.windows_in_file).entries(read_counts)
        self._write(self._found | read, kept_from, time.time())

    def save_additions(self, kept_from: Mapping[str, int]) -> None:
        """Records what detached jobs read, and nothing about the files that have come since."""
        self._write(dict(self._found), kept_from, self._saved_at)

    def _write(self, files: dict[str, Indexed], kept_from: Mapping[str, int], at: float) -> None:
        replaced = []
        for path, entry in reversed(self._lost):
            may_be_due = any(window >= kept_from.get(name, 0) for name, window in entry.windows)
            if path in files or path in self._listed:
                replaced += [(path, entry)] if may_be_due else []
            elif may_be_due or storage.exists(path):
                files[path] = entry
        self._latest = files
        saved = Saved(at, files, replaced, self._home)
        storage.write(self._path, msgspec.json.encode(saved))


def _length(entry: Indexed) -> int:
    return entry.content.length if entry.content else entry.size


def _without_gz(path: str) -> str:
    return path.removesuffix(".gz")


def _validation_digest(config: RecordedConfig) -> str:
    """Returns a digest of all the settings that decide which reports are valid."""
    metrics: list[object] = [
        (
            name,
            each.mechanism.fingerprint,
            each.segments,
            astuple(replace(each.windows, lateness=0)),
        )
        for name, each in sorted(config.metrics.items())
    ]
    changes = [
        (name, list(each.generations), each.change_times, each.former_segments, each.other_segment)
        for name, each in sorted(config.metrics.items())
        if each.earlier or each.former_segments or each.other_segment
    ]
    return digest_of([[*metrics, *changes, *lifted_reasons(config)], config.max_clock_skew])
