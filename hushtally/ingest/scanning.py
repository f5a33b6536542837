"""Checks each report file from end to end before any of its reports is counted."""

import time
from array import array
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hushtally import storage
from hushtally.base.arrays import Ints
from hushtally.base.paths import is_url
from hushtally.ingest import report_files
from hushtally.ingest.duplicates import id_hash, identify
from hushtally.ingest.sealed import is_sealed
from hushtally.storage import FileInfo
from hushtally.wire.batches import Batches, Origin, is_batch

_PIECE_BYTES = 16 << 20
_SCANS_PER_FILE = 16
_WRITING_SECONDS = 300


@dataclass(frozen=True)
class Piece:
    """A run of whole batches in one file: the unit of work."""

    origin: Origin
    start: int = 0
    stop: int | None = None
    first_batch: int = 0


@dataclass(frozen=True)
class Scan:
    """What the first pass learned about a part of a file."""

    pieces: list[Piece]
    # A row for each batch that has an id: a hash of the id, and the batch's number in the file.
    ids: Ints


def split(origin: Origin) -> list[Piece]:
    """Divides a large local file into a few parts, so that workers can share its scan."""
    path = origin.name
    size = 0 if is_url(path) or not _is_splittable(path) else storage.walk(path)[0].size
    if size < 2 * _PIECE_BYTES:
        return [Piece(origin)]
    starts = [(0, 0), *report_files.record_starts(path, max(size // _SCANS_PER_FILE, _PIECE_BYTES))]
    stops = [*(start for start, _ in starts[1:]), None]
    return [
        Piece(origin, start, stop, first)
        for (start, first), stop in zip(starts, stops, strict=True)
    ]


def _is_splittable(path: str) -> bool:
    return not (report_files.is_compressed(path) or report_files.holds_one_batch(path))


def scan(part: Piece) -> Scan:
    """Divides a part into pieces and notes its ids. Raises DamagedFileError if it is damaged."""
    origin, path = part.origin, part.origin.name
    splittable, is_one_batch = _is_splittable(path), report_files.holds_one_batch(path)
    pieces, ids = [], array("q")
    start, offset, first = part.start, part.start, part.first_batch
    for number, payload in enumerate(report_files.read_batches(path, start, part.stop), first):
        if is_one_batch and not is_batch(payload):
            raise report_files.DamagedFileError(
                f"{path} is cut off or corrupt: it is not a ReportBatch, or has too many reports"
            )
        if (hashed := id_hash(payload)) is not None:
            ids.extend((hashed, number))
        offset += len(payload) + report_files.RECORD_OVERHEAD
        if splittable and offset - start >= _PIECE_BYTES:
            pieces.append(Piece(origin, start, offset, first))
            start, first = offset, number + 1
    if part.stop is None and origin.sealed_size not in (None, offset):
        raise report_files.DamagedFileError(
            f"{path} is cut off or corrupt: it holds {offset:,} bytes, but its collector wrote "
            f"{origin.sealed_size:,}"
        )
    pieces.append(Piece(origin, start, None if is_one_batch else offset, first))
    return Scan(pieces, np.array(ids, np.int64).reshape(-1, 2))


def is_being_written(file: FileInfo) -> bool:
    """Says whether a file is damaged and changed so recently that it may be unfinished."""
    if file.modified < time.time() - _WRITING_SECONDS or is_sealed(file.path):
        return False
    try:
        scan(Piece(Origin(file.path)))
    except report_files.DamagedFileError:
        return True
    return False


def identify_batches(
    path: str, numbers: Collection[int]
) -> Iterator[tuple[bytes, int, tuple[str, int]]]:
    """Yields the digest, `received` and place of each of these batches, for `mark_repeats`."""
    for number, payload in enumerate(report_files.read_batches(path)):
        if number in numbers and (identity := identify(payload)):
            yield *identity, (path, number)


def read_piece(piece: Piece, duplicates: Collection[int]) -> Iterator[Batches]:
    """Yields a piece's batches in groups, and marks those whose numbers are in `duplicates`."""
    again = replace(piece.origin, duplicate=True)
    batches = Batches()
    payloads = report_files.read_batches(piece.origin.name, piece.start, piece.stop)
    for number, payload in enumerate(payloads, piece.first_batch):
        batches.add(payload, again if number in duplicates else piece.origin)
        if batches.is_full:
            yield batches
            batches = Batches()
    batches.add(b"", piece.origin)  # so that even an empty file is accounted for
    yield batches
