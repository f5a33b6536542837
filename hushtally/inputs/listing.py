"""Finds a run's report files, and the time up to which they are known to be complete."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from hushtally import storage
from hushtally.base.paths import is_inside
from hushtally.config.model import Config
from hushtally.inputs.completeness import closing_time, collectors_among, with_collectors
from hushtally.inputs.input_files import expand, is_delivery, search, without_deliveries
from hushtally.inputs.sealed import (
    Sealed,
    collectors_below,
    plain_name,
    read_record,
    recorded_names,
)
from hushtally.storage import FileInfo


@dataclass(frozen=True)
class Listing:
    roots: list[str]  # the inputs, with patterns expanded
    files: list[FileInfo]
    closed_by: int
    has_complete_file: bool = False  # and `closed_by` is its time
    collectors: Sequence[str] = ()  # their folders
    left_out: Sequence[FileInfo] = ()  # what its collector has sealed, and the inputs do not name
    recorded: Mapping[str, set[str]] = field(default_factory=dict)  # sealed names, by collector
    absent: Sequence[str] = ()  # the inputs in buckets at which there is nothing
    deliveries: Sequence[FileInfo] = ()

    @cached_property
    def names(self) -> Counter[str]:
        """How many of the files have each plain name."""
        return Counter([plain_name(file.path) for file in self.files])

    def record_of(self, path: str) -> Sealed | None:
        """A record is read only when it is asked for, since most files need not be read at all."""
        name = plain_name(path)
        found = (read_record(folder, name) for folder, own in self.recorded.items() if name in own)
        return next(filter(None, found), None)

    def sealed_size(self, path: str) -> int | None:
        return record.size if (record := self.record_of(path)) else None

    def missing(self) -> list[tuple[str, Sealed]]:
        """The sealed files that are nowhere in the input, with their collectors' folders."""
        return [
            (folder, record)
            for folder, own in self.recorded.items()
            for name in sorted(own - self.names.keys())
            if (record := read_record(folder, name))
        ]


def list_delivered(config: Config, inputs: Sequence[str]) -> Listing:
    """The report files, and the time up to which every collector has delivered its reports."""
    found = _list_all(config, inputs)
    return replace(
        found,
        files=without_deliveries(found.files),
        left_out=without_deliveries(found.left_out),
        deliveries=[file for file in found.files if is_delivery(file.path)],
    )


def _list_all(config: Config, inputs: Sequence[str]) -> Listing:
    if config.complete_through:
        folders = {*inputs, *map(_folder_of, (config.complete_through, *inputs))}
        return _list_closed(config, inputs, folders | collectors_below(expand(inputs)))
    known = collectors_below(expand(inputs, config))
    while True:
        listing = _list_closed(with_collectors(config, sorted(known)), inputs, known)
        # A collector may have started since, or its folder be all that a pattern matches files in.
        above = {_folder_of(file.path) for file in listing.files}
        if (found := {*collectors_below(listing.roots), *collectors_among(above)}) <= known:
            return listing
        known |= found


def _list_closed(config: Config, inputs: Sequence[str], folders: Iterable[str]) -> Listing:
    # The file's time holds only for a listing of the whole folder, made after it was read.
    closed_by, has_file = closing_time(config), bool(config.complete_through)
    collectors = sorted(set(map(storage.canonical, collectors_among(folders))))
    recorded = {folder: recorded_names(folder) for folder in collectors}
    unnamed = [each for each in collectors if not any(is_inside(each, root) for root in inputs)]
    sealed, _ = search(unnamed, config)
    roots = expand(inputs, config)
    found, absent = search(roots, config)
    named = {file.path for file in found}
    left_out = [each for each in sealed if each.path not in named]
    return Listing(roots, found, closed_by, has_file, collectors, left_out, recorded, absent)


def _folder_of(path: str) -> str:
    return os.path.dirname(path) or "."  # noqa: PTH120 (it may be a URL)
