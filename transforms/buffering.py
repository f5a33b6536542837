"""A DoFn that holds elements back within a bundle, to work on many at once."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics.metric import Metrics
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import MAX_TIMESTAMP, Timestamp


class BufferingDoFn(beam.DoFn):
    """Collects elements, and processes them together when it is full or the bundle ends.

    Its output takes the earliest timestamp collected, so it is never behind the watermark.
    """

    def buffer(self, element: Any) -> bool:
        """Takes the element, and says whether it is time to flush."""
        raise NotImplementedError

    def flush(self) -> Iterable[Any]:
        """Yields the output for all that was collected."""
        raise NotImplementedError

    def reset(self) -> None:
        """Empties the buffer, after a flush and before each bundle, since a bundle can fail."""
        raise NotImplementedError

    def start_bundle(self) -> None:
        self._earliest = MAX_TIMESTAMP
        self.reset()

    def process(self, element: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        self._earliest = min(self._earliest, timestamp)
        if self.buffer(element):
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        if self._earliest == MAX_TIMESTAMP:
            return
        for output in self.flush():
            if isinstance(output, TaggedOutput):
                yield TaggedOutput(output.tag, _at(output.value, self._earliest))
            else:
                yield _at(output, self._earliest)
        self.start_bundle()


def _at(value: object, timestamp: Timestamp) -> Any:
    return GlobalWindows.windowed_value(value, timestamp)


def count(name: str, amount: int = 1) -> None:
    """Adds to one of Beam's counters. They are exact, and for the operator only."""
    Metrics.counter("hushtally", name).inc(amount)
