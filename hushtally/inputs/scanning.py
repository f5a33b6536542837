"""Checks each report file from end to end before any of its reports is counted."""

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hushtally import storage
from hushtally.base.arrays import Ints
from hushtally.base.paths import is_url
from hushtally.base.progress import advance
from hushtally.ingest import report_files
from hushtally.ingest.batch_ids import id_hashes
from hushtally.ingest.duplicates import identify, mark_repeats
from hushtally.ingest.read_counts import Content
from hushtally.ingest.records import RECORD_OVERHEAD, record_starts
from hushtally.ingest.wire_bytes import sizes_of
from hushtally.inputs.contents import content_of
from hushtally.inputs.sealed import is_sealed
from hushtally.inputs.shards import is_shard
from hushtally.storage import FileInfo
from hushtally.wire import ReportBatch
from hushtally.wire.batches import Batches, Origin, is_batch

_PIECE_BYTES = 16 << 20
_SCANS_PER_FILE = 16
_WRITING_SECONDS = 300
# A batch's digest, `received` and place, and then its `available`, `seen_before` and `ids_only`.
Copy = tuple[tuple[bytes, int, tuple[str, int]], tuple[float, bool, bool]]
Mark = tuple[float, bool] | None  # a batch's true `available` and `seen_before`; None for a repeat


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
    content: Content | None  # of the whole file, if this is its last part


def split(origin: Origin) -> list[Piece]:
    """Divides a large local file into a few parts, so that workers can share its scan."""
    path = origin.name
    size = 0 if is_url(path) or not _is_splittable(path) else storage.walk(path)[0].size
    if size < 2 * _PIECE_BYTES:
        return [Piece(origin)]
    with storage.reading(path) as file:
        starts = [(0, 0), *record_starts(file, max(size // _SCANS_PER_FILE, _PIECE_BYTES))]
    stops = [*(start for start, _ in starts[1:]), None]
    return [
        Piece(origin, start, stop, first)
        for (start, first), stop in zip(starts, stops, strict=True)
    ]


def _is_splittable(path: str) -> bool:
    return not (report_files.is_compressed(path) or report_files.holds_one_batch(path))


def scan(part: Piece, note_ids: Callable[[Ints, Ints], None] = lambda *_: None) -> Scan:
    """Divides a part into pieces. Raises DamagedFileError if it is damaged.

    As it reads, it gives `note_ids` the hashes of ids, and their batches' numbers in the file.
    """
    origin, path = part.origin, part.origin.name
    splittable, is_one_batch = _is_splittable(path), report_files.holds_one_batch(path)
    pieces = []
    start, offset, first, number = part.start, part.start, part.first_batch, part.first_batch
    for payloads, ends in report_files.read_blocks(path, start, part.stop):
        if is_one_batch and not is_batch(payloads[0]):
            raise report_files.DamagedFileError(
                f"{path} is cut off or corrupt: it is not a ReportBatch, or has too many reports"
            )
        hashes, positions = id_hashes(payloads)
        note_ids(hashes, positions + number)
        while splittable and (last := int(ends.searchsorted(start + _PIECE_BYTES))) < len(ends):
            pieces.append(Piece(origin, start, int(ends[last]), first))
            start, first = int(ends[last]), number + last + 1
        advance("checking files", int(ends[-1]) - offset)
        offset, number = int(ends[-1]), number + len(payloads)
    if part.stop is None and origin.sealed_size not in (None, offset):
        raise report_files.DamagedFileError(
            f"{path} is cut off or corrupt: it holds {offset:,} bytes, but its collector wrote "
            f"{origin.sealed_size:,}"
        )
    length = offset - is_one_batch * RECORD_OVERHEAD
    if part.stop is None and length < origin.seen_bytes:
        raise report_files.DamagedFileError(f"{path} is cut off: it has shrunk since it was listed")
    pieces.append(Piece(origin, start, None if is_one_batch else offset, first))
    content = content_of(path, length) if part.stop is None else None
    return Scan(pieces, content)


def is_being_written(file: FileInfo) -> bool:
    """Says whether a file is damaged and changed so recently that it may be unfinished."""
    # A window needs every sealed file and every shard, so a run does not go on without one.
    if (
        file.modified < time.time() - _WRITING_SECONDS
        or is_sealed(file.path)
        or is_shard(file.path)
    ):
        return False
    return is_damaged(Origin(file.path))


def is_damaged(origin: Origin) -> bool:
    try:
        scan(Piece(origin))
    except report_files.DamagedFileError:
        return True
    return False


def _seen_and_new(origin: Origin) -> tuple[Origin, Origin]:
    """The origins of the batches within and beyond the part that an earlier run has read."""
    if not origin.seen_bytes:
        return origin, origin
    return replace(origin, available=-math.inf), replace(origin, seen_before=False)


def _with_origins(piece: Piece) -> Iterator[tuple[int, Sequence[bytes], list[Origin]]]:
    """Yields many batches at a time, with the number that the first has in the file."""
    (seen, new), first = _seen_and_new(piece.origin), piece.first_batch
    for payloads, ends in report_files.read_blocks(piece.origin.name, piece.start, piece.stop):
        old = int(ends.searchsorted(seen.seen_bytes + RECORD_OVERHEAD, side="right"))
        yield first, payloads, [seen] * old + [new] * (len(payloads) - old)
        first += len(payloads)


def _among(numbers: Sequence[int], first: int, count: int) -> Sequence[int]:
    """Those of the sorted numbers that lie among `count` from `first` on."""
    return numbers[bisect_left(numbers, first) : bisect_left(numbers, first + count)]


def identify_batches(origin: Origin, numbers: Collection[int]) -> Iterator[Copy]:
    """Yields each of these batches of a file, for `settle_copies`."""
    wanted = sorted(numbers)
    for first, payloads, origins in _with_origins(Piece(origin)):
        for number in _among(wanted, first, len(payloads)):
            if identity := identify(payloads[number - first]):
                own = origins[number - first]
                arrival = own.available, own.seen_before, own.ids_only
                yield (*identity, (origin.name, number)), arrival


def settle_copies(copies: Iterable[Copy]) -> Iterator[tuple[str, int, Mark]]:
    """Marks the repeats. The copy that counts is as old as the oldest, and so is not late."""
    arrivals = dict(copies)
    groups = defaultdict(list)
    for (digest, _, _), arrival in arrivals.items():
        groups[digest].append(arrival)
    group_at = {place: groups[digest] for digest, _, place in arrivals}
    for place, repeated in mark_repeats(arrivals):
        if repeated:
            yield *place, None
        elif len(group := group_at[place]) > 1:
            available, seen_before, ids_only = zip(*group, strict=True)
            yield *place, None if any(ids_only) else (min(available), any(seen_before))


def read_piece(piece: Piece, marks: Mapping[int, Mark] | None = None) -> Iterator[Batches]:
    """Yields a piece's batches in groups, with the `marks` that their numbers have."""
    again, batches, marks = replace(piece.origin, duplicate=True), Batches(), marks or {}
    seen_bytes, marked = piece.origin.seen_bytes, sorted(marks)
    may_be_extended = seen_bytes and report_files.holds_one_batch(piece.origin.name)
    origins: list[Origin] = []
    for first, payloads, origins in _with_origins(piece):
        for number in _among(marked, first, len(payloads)):
            mark, own = marks[number], origins[number - first]
            own = replace(own, available=mark[0], seen_before=mark[1]) if mark else again
            origins[number - first] = own
        if may_be_extended and not marks and len(payloads[0]) > seen_bytes:
            _add_extended(batches, payloads[0], piece.origin)
        else:
            size = int(sizes_of(payloads).sum()) + RECORD_OVERHEAD * len(payloads)
            batches.extend(Batches(payloads, origins, size))
        if batches.is_full:
            yield batches
            batches = Batches()
    if not origins:  # so that even an empty file is accounted for
        batches.add(b"", piece.origin)
    if batches.payloads:
        yield batches


def _add_extended(batches: Batches, payload: bytes, origin: Origin) -> None:
    """Adds a .pb file that has grown as two batches, since only its new reports can be late."""
    seen, new = _seen_and_new(origin)
    old_part, new_part = payload[: origin.seen_bytes], payload[origin.seen_bytes :]
    if is_batch(old_part) and is_batch(new_part):
        header = ReportBatch(received=ReportBatch.FromString(payload).received).SerializeToString()
        batches.add(old_part + header, seen)
        batches.add(new_part + header, new)
    else:
        batches.add(payload, new)
