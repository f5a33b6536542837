"""From results to files in `output`."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.pvalue import PCollection

from hushtally.config.model import Config
from hushtally.errors import UsageError
from hushtally.privacy.ledger import Ledger
from hushtally.results.model import Result
from hushtally.results.publishing import publish
from hushtally.transforms.buffering import BufferingDoFn
from hushtally.transforms.ledger_retry import (
    BATCH_RETRY_SECONDS,
    STREAM_RETRY_SECONDS,
    retry_if_unavailable,
)


class PublishResults(beam.PTransform[PCollection[Result], PCollection[Result]]):
    """Keeps each result in the ledger and writes its CSV and JSON files, then passes it on.

    It refuses a result that was decoded from an exact tally.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config

    def expand(self, results: PCollection[Result]) -> PCollection[Result]:
        retry_seconds = BATCH_RETRY_SECONDS if results.is_bounded else STREAM_RETRY_SECONDS
        published: PCollection[Result]
        published = results | beam.ParDo(_Publish(self._config, retry_seconds)).with_output_types(
            Result
        )
        return published


class _Publish(BufferingDoFn):
    def __init__(self, config: Config, retry_seconds: float) -> None:
        self._config, self._retry_seconds = config, retry_seconds

    def reset(self) -> None:
        self._results: list[Result] = []
        self._rows = 0

    def buffer(self, element: Result) -> bool:
        if element.guarantee is None:
            raise UsageError("a result of an exact tally cannot be published; use LaplaceRelease")
        self._results.append(element)
        self._rows += len(element.estimates)
        return len(self._results) >= 200 or self._rows >= 50_000

    def flush(self) -> Iterator[Result]:
        retry_if_unavailable(self._retry_seconds, self._publish, self._results)
        yield from self._results

    def _publish(self, results: list[Result]) -> None:
        with Ledger(self._config) as ledger:
            publish(ledger, results)
