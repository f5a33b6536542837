"""What was not counted, with the reason."""

from collections.abc import Sequence
from dataclasses import dataclass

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
