"""What was not counted, with the reason."""

from collections.abc import Sequence
from dataclasses import dataclass

LATE = "late"
UNPARSABLE = "unparsable_batch"
EXAMPLES = 5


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
    mark: int = 0  # tells apart equal reports from different batches, and shows nothing of them

    @property
    def message(self) -> str:
        subject = f"{self.metric}: " if self.metric else ""
        return f"{subject}expected {self.expected}, got {', '.join(self.got)}"


def unparsable_rejection(payloads: Sequence[bytes], sources: Sequence[str]) -> Rejection:
    kept, expected = sorted(payloads), "a ReportBatch within the limits on size"
    got = tuple(f"{len(each)} bytes from {each[:8].hex()}" for each in kept[:EXAMPLES])
    named = tuple(sorted(sources))[:EXAMPLES]
    return Rejection(UNPARSABLE, "", expected, got, len(kept), named, kept)
