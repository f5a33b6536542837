"""Serialized batches, where they came from, and parsing within the limits on size."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from hushtally.base.arrays import Ints
from hushtally.base.limits import MAX_BATCH_BYTES, MAX_BATCH_REPORTS, MAX_REPORT_TAGS
from hushtally.wire import ReportBatch

SURELY_SMALL = 2 * MAX_BATCH_REPORTS  # bytes, since a report takes at least two
_PIECE_BYTES = 1 << 20


@dataclass(frozen=True)
class Origin:
    """Where and when a batch arrived, which decides whether it is late or already counted."""

    name: str = ""  # of the file, if any
    appended: float = 0  # the broker's append time, if any
    available: float = -math.inf  # when the batch could first have been read
    seen_before: bool = False  # an earlier run has already kept and counted its bad reports
    duplicate: bool = False
    sealed_size: int | None = None  # of the file, unpacked, as its collector recorded it
    # How much of the file, unpacked, an earlier run has read. If that is known, `seen_before`
    # applies only to this part, and `available` only to the rest.
    seen_bytes: int = 0
    ids_only: bool = False  # the file only shows which batches of other files are copies


class Origins(NamedTuple):
    """The origins of many batches, without neighbouring repeats."""

    distinct: list[Origin]
    positions: Ints  # among them, for each batch

    def column(self, name: str, dtype: type) -> Any:
        """One attribute, for each batch."""
        return np.array([getattr(each, name) for each in self.distinct], dtype)[self.positions]


@dataclass
class Batches:
    """Many serialized batches, to be turned into columns together."""

    payloads: Sequence[bytes] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    size: int = 0  # in bytes, with some for each batch

    def add(self, payload: bytes, origin: Origin) -> None:
        self._payload_list().append(payload)
        self.origins.append(origin)
        self.size += len(payload) + 16

    def _payload_list(self) -> list[bytes]:
        if not isinstance(self.payloads, list):
            self.payloads = list(self.payloads)
        return self.payloads

    def distinct_origins(self) -> Origins:
        origins, count = self.origins, len(self.origins)
        if count and origins[0] is origins[-1] and origins.count(origins[0]) == count:
            return Origins(origins[:1], np.zeros(count, np.int64))
        is_new = np.diff(np.fromiter(map(id, origins), np.int64, count), prepend=0) != 0
        return Origins([origins[at] for at in np.flatnonzero(is_new).tolist()], is_new.cumsum() - 1)

    def extend(self, other: "Batches") -> None:
        if self.payloads or isinstance(other.payloads, list):
            self._payload_list().extend(other.payloads)
        else:  # a block of a file is read fastest as it lies, and never changes
            self.payloads = other.payloads
        self.origins += other.origins
        self.size += other.size

    @property
    def is_full(self) -> bool:
        """Whether these are enough to hide the cost of a call. More would not fit the cache."""
        return self.size >= 2 << 20


def in_pieces(payloads: Iterable[bytes], name: str = "") -> Iterator[Batches]:
    """Groups the batches of the file `name`, so that parsing them takes bounded memory."""
    piece, origin = Batches(), Origin(name)
    for payload in payloads:
        if piece.size and piece.size + len(payload) > _PIECE_BYTES:
            yield piece
            piece = Batches()
        piece.add(payload, origin)
    if piece.size:
        yield piece


def _shallow_class(*, keep_reports: bool) -> Any:
    """Builds a ReportBatch class that leaves the reports as bytes, or skips them."""
    file = descriptor_pb2.FileDescriptorProto()
    ReportBatch.DESCRIPTOR.file.CopyToProto(file)
    (batch,) = (each for each in file.message_type if each.name == "ReportBatch")
    if not keep_reports:
        del batch.field[0]
    else:
        batch.field[0].type = descriptor_pb2.FieldDescriptorProto.TYPE_BYTES
        batch.field[0].ClearField("type_name")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(ReportBatch.DESCRIPTOR.full_name)
    )


_Header = _shallow_class(keep_reports=False)
Outline = _shallow_class(keep_reports=True)


def is_too_large(payload: bytes) -> bool:
    """Counts the reports before parsing, since parsed reports take far more memory than bytes."""
    if len(payload) <= SURELY_SMALL:
        return False
    if len(payload) > MAX_BATCH_BYTES:
        return True
    # Each report starts with one of these bytes, which bounds the memory of an exact count.
    tags = sum(map(payload.count, b"\x0a\x8a"))
    if tags <= MAX_BATCH_REPORTS:
        return False
    try:
        return (
            tags > MAX_REPORT_TAGS or len(Outline.FromString(payload).reports) > MAX_BATCH_REPORTS
        )
    except DecodeError:
        return True


def _parse(message: Any, payload: bytes) -> Any:
    try:
        return None if is_too_large(payload) else message.FromString(payload)
    except DecodeError:
        return None


def is_batch(payload: bytes) -> bool:
    """Says whether the bytes are a whole ReportBatch within the limits on size."""
    return _parse(ReportBatch, payload) is not None


def id_of(payload: bytes) -> bytes:
    """Returns the batch's id, or no bytes. The reports are not parsed, and may be damaged."""
    header = _parse(_Header, payload)
    return b"" if header is None else bytes(header.id)


def parse_batch(payload: bytes) -> ReportBatch | None:
    """Returns the batch without unknown fields, or None if it is unparsable or too large."""
    batch: ReportBatch | None = _parse(ReportBatch, payload)
    if batch is not None:
        batch.DiscardUnknownFields()
    return batch
