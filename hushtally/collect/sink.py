"""What the collector needs from the place where it stores batches."""

import time
from collections.abc import Awaitable
from typing import Protocol

from hushtally.collect.completion import CompleteFile
from hushtally.errors import HushtallyError
from hushtally.intake.overload import Overload
from hushtally.wire import ReportBatch

_STALL_SECONDS = 2


class TooLargeError(HushtallyError):
    """A batch that the sink will never take, though it takes smaller ones."""


class Sink(Protocol):
    """Where the collector stores batches: a folder or a Kafka topic."""

    def store(self, batch: ReportBatch) -> Awaitable[bool]:
        """Sets `received`, and ends once the batch is durable, or else with HushtallyError.

        It gives False for a copy of a batch that it remembers storing.
        """

    async def run_in_background(self) -> None:
        """Does the sink's background work until it is cancelled."""

    @property
    def complete_file(self) -> CompleteFile | None: ...

    @property
    def overload(self) -> Overload: ...

    @property
    def problem(self) -> str | None: ...

    @property
    def busy_since(self) -> float | None:
        """When the oldest unfinished work began, by `time.monotonic`."""

    def close(self) -> None: ...


def problem_of(sink: Sink) -> str | None:
    """Says why the sink cannot store batches promptly, or returns None if it can."""
    if problem := sink.problem:
        return problem
    since = sink.busy_since
    if since is not None and (waited := time.monotonic() - since) > _STALL_SECONDS:
        return f"storing batches has been stalled for {waited:.0f} s"
    return sink.overload.problem
