"""Exact counts of what a run read. They reach the operator only."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from hushtally.base.windows import WindowKey


class Content(NamedTuple):
    """A cheap digest of a file, unpacked. It guards against slips, and not against forgery."""

    length: int
    head: str  # a digest of the first batch
    tail: str  # a digest of the bytes just before `length`


@dataclass
class ReadCounts:
    """How many reports were accepted and rejected, and which windows each file holds.

    Counts from different workers can be merged. They have no noise, so never publish them.
    """

    accepted: Counter[WindowKey] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    examples: dict[str, str] = field(default_factory=dict)  # a message for each reason
    duplicate_batches: int = 0
    windows_in_file: dict[str, set[WindowKey]] = field(default_factory=dict)
    # Files with reports ahead of the clock, which a later run may accept.
    unsettled_files: set[str] = field(default_factory=set)
    skipped_files: dict[str, str] = field(default_factory=dict)  # damaged, and how
    contents: dict[str, Content] = field(default_factory=dict)  # by file
    duplicates_in_file: Counter[str] = field(default_factory=Counter)
    late: Counter[WindowKey] = field(default_factory=Counter)  # also in `rejected`
    # By reason, what an earlier run has already kept. It is not in `rejected`.
    rejected_before: Counter[str] = field(default_factory=Counter)
    # By metric and reason, new or not, without late reports. An unknown metric has no name.
    invalid: Counter[tuple[str, str]] = field(default_factory=Counter)

    @classmethod
    def merged(cls, parts: Iterable["ReadCounts"]) -> "ReadCounts":
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole

    @classmethod
    def from_bytes(cls, packed: bytes) -> "ReadCounts":
        parts = msgspec.msgpack.decode(packed)
        return cls(
            Counter(parts["accepted"]),
            Counter(parts["rejected"]),
            parts["examples"],
            parts["duplicate_batches"],
            {path: set(map(tuple, keys)) for path, keys in parts["windows_in_file"].items()},
            set(parts["unsettled_files"]),
            parts["skipped_files"],
            {path: Content(*each) for path, each in parts["contents"].items()},
            Counter(parts["duplicates_in_file"]),
            Counter(parts["late"]),
            Counter(parts["rejected_before"]),
            Counter(parts["invalid"]),
        )

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def add(self, other: "ReadCounts") -> None:
        self.accepted.update(other.accepted)
        self.rejected.update(other.rejected)
        self.examples.update(other.examples)
        self.duplicate_batches += other.duplicate_batches
        for path, windows in other.windows_in_file.items():
            self.windows_in_file.setdefault(path, set()).update(windows)
        self.unsettled_files |= other.unsettled_files
        self.skipped_files |= other.skipped_files
        self.contents |= other.contents
        self.duplicates_in_file.update(other.duplicates_in_file)
        self.late.update(other.late)
        self.rejected_before.update(other.rejected_before)
        self.invalid.update(other.invalid)
