"""The rule that makes a batch count once, however often it is delivered.

Two batches are the same when they have the same id and the same reports. `received`, unknown
fields and a collector's marks of excess make no difference. A batch without an id is the same as no
other. An id alone is not enough, so a device cannot suppress another's reports by reusing its id.

The earliest copy counts. Among stored batches that is the one with the smallest `received`
(`mark_repeats`). Among batches that arrive live it is the first to arrive (`is_repeat`).
Callers differ only in how they bring copies together: a shuffle, Beam's state or a SQLite table.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from hushtally.ingest.excess import may_have_marks, remove_marks
from hushtally.wire import ReportBatch
from hushtally.wire.batches import parse_batch

Place = TypeVar("Place", bytes, tuple[str, int])  # a batch itself, or its file and number


def digest_of(batch: ReportBatch) -> bytes | None:
    """Returns a digest that all copies share, or None for a batch without an id.

    The batch must come from `parse_batch`, which drops unknown fields. A collector's inbox stores
    these digests, so their computation must not change.
    """
    if not batch.id:
        return None
    received, batch.received = batch.received, 0
    payload = batch.SerializeToString()
    batch.received = received
    if may_have_marks(payload):
        payload = remove_marks(ReportBatch.FromString(payload)).SerializeToString()
    return hashlib.sha256(payload).digest()[:20]


def identify(payload: bytes) -> tuple[bytes, int] | None:
    """Returns the digest and `received` of a batch, or None if it has no id or is unparsable."""
    batch = parse_batch(payload)
    if batch is None or (digest := digest_of(batch)) is None:
        return None
    return digest, batch.received


def mark_repeats(copies: Iterable[tuple[bytes, int, Place]]) -> Iterator[tuple[Place, bool]]:
    """Takes stored batches as (digest, received, place), and says of each whether it is a repeat.

    The place breaks ties, so the answer does not depend on the order in which batches were read.
    """
    previous = None
    for digest, _, place in sorted(copies):
        yield place, digest == previous
        previous = digest


def is_repeat(digest: bytes | None, was_seen: Callable[[bytes], bool]) -> bool:
    """Says whether a batch that arrives live repeats an earlier one."""
    return bool(digest and was_seen(digest))
