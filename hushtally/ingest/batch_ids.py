"""Hashes the ids of many batches at once, to find the few that may be copies of each other."""

from collections.abc import Sequence

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.ingest.places import read_trailer
from hushtally.ingest.wire_bytes import Cursor, WireBytes, sizes_of
from hushtally.wire import ReportBatch
from hushtally.wire.batches import id_of

_SMALL_BATCH_BYTES = 2 << 10  # on average; for larger ones a call to protobuf each is quicker
_MOST_REPORTS_SKIPPED = 64
_HASHED_BYTES = 64
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def id_hashes(payloads: Sequence[bytes]) -> tuple[Ints, Ints]:
    """Returns a quick hash of each id alone, and the positions of the batches that have an id.

    Copies always share it, so only batches whose hashes collide need their digests compared.
    """
    hashes, sizes = np.zeros(len(payloads), np.int64), np.zeros(len(payloads), np.int64)
    others = np.arange(len(payloads))
    if sizes_of(payloads).sum() < _SMALL_BATCH_BYTES * len(payloads):
        source = WireBytes.of(payloads)
        cursor = Cursor(source, source.starts, source.ends)
        cursor.skip_repeated(ReportBatch.REPORTS_FIELD_NUMBER, _MOST_REPORTS_SKIPPED)
        starts, sizes[:], _ = read_trailer(cursor)
        is_read = cursor.finished
        hashes[:], others = _hashes(source, starts * is_read, sizes * is_read), others[~is_read]
    if len(others):
        ids = WireBytes.of([id_of(payloads[each]) for each in others.tolist()])
        sizes[others] = sizes_of(ids)
        hashes[others] = _hashes(ids, ids.starts, sizes[others])
    present = np.flatnonzero(sizes)
    return hashes[present], present


def _hashes(source: WireBytes, starts: Ints, sizes: Ints) -> Ints:
    """Each depends only on the bytes of its own part."""
    hashes = sizes.astype(np.uint64)
    for at in range(0, min(sizes.max(initial=0), _HASHED_BYTES), 8):
        words = source.rows(starts + np.minimum(sizes, at), 8).view("<u8")
        foreign_bits = 8 * (at + 8 - sizes).clip(0, 7).astype(np.uint64)
        mixed = (hashes ^ words << foreign_bits) * _ODD_MULTIPLIER
        hashes = np.where(sizes > at, mixed ^ mixed >> 32, hashes)
    return hashes.view(np.int64)
