"""Finds a run's report files, and the time up to which they are known to be complete."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from hushtally import storage
from hushtally.base.paths import is_inside
from hushtally.config.model import Config
from hushtally.inputs.completeness import closing_time, collectors_among, with_collectors
from hushtally.inputs.input_files import expand, is_delivery, search, without_deliveries
from hushtally.inputs.sealed import Sealed, collectors_below, plain_name, read_records
from hushtally.storage import FileInfo


@dataclass(frozen=True)
class Listing:
    roots: list[str]  # the inputs, with patterns expanded
    files: list[FileInfo]
    closed_by: int
    has_complete_file: bool = False  # and `closed_by` is its time
    collectors: Sequence[str] = ()  # their folders
    left_out: Sequence[FileInfo] = ()  # what its collector has sealed, and the inputs do not name
    records: Mapping[str, Sequence[Sealed]] = field(default_factory=dict)  # by collector
    absent: Sequence[str] = ()  # the inputs in buckets at which there is nothing
    deliveries: Sequence[FileInfo] = ()

    @cached_property
    def _sizes(self) -> dict[str, int | None]:
        return {each.name: each.size for records in self.records.values() for each in records}

    def sealed_size(self, path: str) -> int | None:
        return self._sizes.get(plain_name(path))

    def missing(self) -> list[tuple[str, Sealed]]:
        """The sealed files that are nowhere in the input, with their collectors' folders."""
        names = {plain_name(file.path) for file in self.files}
        return [
            (folder, record)
            for folder, records in self.records.items()
            for record in records
            if record.name not in names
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
        folders |= collectors_below(expand(inputs))
    else:
        began, roots = int(time.time()), expand(inputs, config)
        found, absent = search(roots, config)
        # A collector's folder may lie below an input, or be all that a pattern matches files in.
        folders = {*collectors_below(roots), *(_folder_of(file.path) for file in found)}
        config = with_collectors(config, sorted(folders))
        if not config.complete_through:
            return Listing(roots, found, began, absent=absent)
    # The file's time holds only for a listing of the whole folder, made after it was read.
    closed_by = closing_time(config)
    collectors = sorted(set(map(storage.canonical, collectors_among(folders))))
    records = {folder: read_records(folder) for folder in collectors}
    unnamed = [each for each in collectors if not any(is_inside(each, root) for root in inputs)]
    sealed, _ = search(unnamed, config)
    roots = expand(inputs, config)
    found, absent = search(roots, config)
    named = {file.path for file in found}
    left_out = [each for each in sealed if each.path not in named]
    return Listing(roots, found, closed_by, True, collectors, left_out, records, absent)


def _folder_of(path: str) -> str:
    return os.path.dirname(path) or "."  # noqa: PTH120 (it may be a URL)
