"""Recognises a report file by its content, after it was moved, copied, gzipped or added to."""

import hashlib

from hushtally.ingest import report_files
from hushtally.ingest.read_counts import Content

_TAIL_BYTES = 16 << 10


def content_of(path: str, length: int) -> Content:
    """Describes the first `length` bytes. The tail is empty if the file is shorter than that."""
    first = next(report_files.read_batches(path), b"")[:length]
    start = max(length - _TAIL_BYTES, 0)
    last = report_files.read_range(path, start, length)
    return Content(length, _digest(first), _digest(last) if len(last) == length - start else "")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
