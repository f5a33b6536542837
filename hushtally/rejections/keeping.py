"""Writes what was not counted to `rejected`, with the reason, for the operator."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hushtally import storage
from hushtally.base.json_text import to_json
from hushtally.ingest.piles import combined
from hushtally.ingest.records import to_record
from hushtally.ingest.rejected import Rejection


def is_rejected_file(path: str) -> bool:
    """Says whether the path has a name that `keep_rejected` gives to its files."""
    return bool(re.search(r"[/\\][0-9a-f]{24}\.(rejected|json)$", path))


class RejectedFile(NamedTuple):
    """The contents of NAME.json and NAME.rejected."""

    reasons: bytes
    records: bytes

    def write(self, folder: str, mark: bytes = b"") -> None:
        """The name is a digest of the content, so a retry writes the same files again."""
        path = storage.join(folder, name_for(self.reasons, [self.records, mark]))
        # No run reads this ending, so kept reports cannot be counted by accident.
        storage.write(path + ".rejected", self.records, private=True)
        storage.write(path + ".json", self.reasons, private=True)


def name_for(reasons: bytes, records: Iterable[bytes]) -> str:
    digest = hashlib.sha256(reasons)
    for record in records:
        digest.update(record)
    return digest.hexdigest()[:24]


def to_rejected_file(rejections: Sequence[Rejection], seal: str = "") -> RejectedFile:
    """Only a collector gives `seal`, which makes the name unique whatever the reports are."""
    reasons = [
        {
            "reason": each.reason,
            "message": each.message,
            "count": each.count,
            "sources": each.sources,
            "records": len(each.batches),
            **({"seal": seal} if seal else {}),
        }
        for each in rejections
    ]
    records = b"".join(to_record(batch) for each in rejections for batch in each.batches)
    return RejectedFile(to_json(reasons), records)


def keep_rejected(folder: str, rejections: Sequence[Rejection]) -> None:
    """Writes the reports to NAME.rejected and the reasons to NAME.json."""
    if rejections:
        mark = sum(each.mark for each in rejections)
        to_rejected_file(list(combined(rejections))).write(folder, b"%d" % mark if mark else b"")
