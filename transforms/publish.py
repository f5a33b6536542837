"""From results to files in `output`."""

from collections.abc import Iterator

import apache_beam as beam
from apache_beam.pvalue import PCollection

from hushtally.config.model import Config
from hushtally.errors import UsageError
from hushtally.privacy.ledger import Ledger
from hushtally.results.model import Result
from hushtally.results.publishing import Failures, publish
from hushtally.transforms.buffering import BufferingDoFn
from hushtally.transforms.ledger_retry import STREAM_RETRY_SECONDS, retry_if_unavailable

_RESULTS_HELD = 10_000  # each flush costs every metric two commits
_ROWS_HELD = 50_000


class PublishResults(beam.PTransform[PCollection[Result], PCollection[Result]]):
    """Keeps each result in the ledger and writes its CSV and JSON files, then passes it on.

    It refuses a result that was decoded from an exact tally. With `keep_going`, a metric whose
    results cannot be published is logged and passed over, and the job goes on.
    """

    def __init__(self, config: Config, *, keep_going: bool = False) -> None:
        super().__init__()
        self._config, self._keep_going = config, keep_going

    def expand(self, results: PCollection[Result]) -> PCollection[Result]:
        retry_seconds = 0 if results.is_bounded else STREAM_RETRY_SECONDS
        published: PCollection[Result]
        published = results | beam.ParDo(
            _Publish(self._config, retry_seconds, self._keep_going)
        ).with_output_types(Result)
        return published


class _Publish(BufferingDoFn):
    def __init__(self, config: Config, retry_seconds: float, keep_going: bool) -> None:
        self._keep_going = keep_going
        self._config, self._retry_seconds = config, retry_seconds

    def reset(self) -> None:
        self._results: list[Result] = []
        self._rows = 0

    def buffer(self, element: Result) -> bool:
        if element.guarantee is None:
            raise UsageError("a result of an exact tally cannot be published; use LaplaceRelease")
        self._results.append(element)
        self._rows += len(element.rows)
        return len(self._results) >= _RESULTS_HELD or self._rows >= _ROWS_HELD

    def flush(self) -> Iterator[Result]:
        yield from retry_if_unavailable(self._retry_seconds, self._publish, self._results)

    def _publish(self, results: list[Result]) -> list[Result]:
        failures, published = Failures(keep_going=self._keep_going), []
        by_metric: dict[str, list[Result]] = {}
        for each in results:
            by_metric.setdefault(each.metric, []).append(each)
        with Ledger(self._config) as ledger:
            for metric, own in by_metric.items():
                with failures.of(metric):
                    publish(ledger, own)
                    published += own
        failures.log()
        return published
