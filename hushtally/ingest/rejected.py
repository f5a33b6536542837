"""Keeps what was not counted, with the reason, for the operator."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hushtally import storage
from hushtally.base.json_text import to_json
from hushtally.ingest.report_files import to_record

LATE = "late"
UNPARSABLE = "unparsable_batch"


@dataclass(frozen=True)
class Rejection:
    """Reports refused for one reason, or whole batches if they were unparsable."""

    reason: str
    metric: str
    expected: str
    got: tuple[str, ...]  # some of the distinct things that came
    count: int
    sources: tuple[str, ...]  # some of the files
    batches: Sequence[bytes]

    @property
    def message(self) -> str:
        subject = f"{self.metric}: " if self.metric else ""
        return f"{subject}expected {self.expected}, got {', '.join(self.got)}"


def is_rejected_file(path: str) -> bool:
    """Says whether the path has a name that `keep_rejected` gives to its files."""
    return bool(re.search(r"[/\\][0-9a-f]{24}\.(rejected|json)$", path))


def keep_rejected(folder: str, rejections: Sequence[Rejection]) -> None:
    """Writes the reports to NAME.rejected and the reasons to NAME.json.

    The name is a digest of the content, so a retry writes the same files again.
    """
    if not rejections:
        return
    records = [to_record(batch) for each in rejections for batch in each.batches]
    reasons = to_json(
        [
            {
                "reason": each.reason,
                "message": each.message,
                "count": each.count,
                "sources": each.sources,
                "records": len(each.batches),
            }
            for each in rejections
        ]
    )
    digest = hashlib.sha256(reasons)
    for record in records:
        digest.update(record)
    path = storage.join(folder, digest.hexdigest()[:24])
    # No run reads this ending, so kept reports cannot be counted by accident.
    storage.write(path + ".rejected", records)
    storage.write(path + ".json", reasons)
