"""From tallies to estimates. It needs no ledger and spends nothing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.utils.windowed_value import WindowedValue

from hushtally.base.progress import advance
from hushtally.config.history import RecordedConfig
from hushtally.config.model import Config
from hushtally.errors import UsageError
from hushtally.privacy.release import Release
from hushtally.privacy.tally import Tally
from hushtally.results.model import Result
from hushtally.results.publishing import Failures
from hushtally.runs.own_pipeline import with_history

if TYPE_CHECKING:
    from hushtally.results.rows import Outline

_RESULTS_HELD = 5000
_ROWS_HELD = 20_000


class DecodeTallies(beam.PTransform[PCollection[Tally | Release], PCollection[Result]]):
    """Decodes each Release, or exact Tally, with its metric's estimator.

    A result from an exact tally has no `guarantee`, and is for the operator only. With
    `keep_going`, a tally that cannot be decoded is logged and passed over, and the job goes on.
    """

    _mechanism: ClassVar[str | None] = None

    def __init__(self, config: Config, *, keep_going: bool = False) -> None:
        super().__init__()
        self._config, self._keep_going = with_history(config), keep_going
        names = {metric.mechanism.name for metric in config.metrics.values()}
        if self._mechanism not in (None, *names):
            raise UsageError(f"no metric in the configuration uses {self._mechanism}")

    def expand(self, tallies: PCollection[Tally | Release]) -> PCollection[Result]:
        results: PCollection[Result]
        results = tallies | beam.ParDo(
            _Decode(self._config, self._mechanism, self._keep_going)
        ).with_output_types(Result)
        return results


class UnbiasRandomizedResponse(DecodeTallies):
    """Decodes the metrics that use randomized response, and passes over the others."""

    _mechanism = "randomized_response"


class DecodeRappor(DecodeTallies):
    """Decodes the metrics that use RAPPOR, and passes over the others."""

    _mechanism = "rappor"


class _Decode(beam.DoFn):
    """Completes a metric's small results together. Each keeps its tally's timestamp and window."""

    def __init__(self, config: RecordedConfig, mechanism: str | None, keep_going: bool) -> None:
        self._config, self._mechanism, self._keep_going = config, mechanism, keep_going

    def start_bundle(self) -> None:
        self._failures = Failures(keep_going=self._keep_going)
        self._held: dict[str, list[tuple[Outline, Any]]] = {}
        self._results = self._rows = 0

    def process(
        self,
        tally: Tally | Release,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Iterator[Any]:
        from hushtally.results.decode import outline_of  # a run with nothing due never loads SciPy

        metric = self._config.metric(tally.metric)
        if self._mechanism not in (None, metric.mechanism.name):
            return
        with self._failures.of(metric.name):
            outline = outline_of(metric, tally)
            self._held.setdefault(metric.name, []).append((outline, (timestamp, [window], pane)))
            self._results, self._rows = self._results + 1, self._rows + outline.rows
        advance("releasing")
        if self._results >= _RESULTS_HELD or self._rows >= _ROWS_HELD:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        outputs: list[WindowedValue] = []
        for metric, held in self._held.items():
            from hushtally.results.rows import complete

            outlines, stamps = zip(*held, strict=True)
            with self._failures.of(metric):
                results = zip(complete(outlines), stamps, strict=True)
                outputs += (WindowedValue(result, *stamp) for result, stamp in results)
        self._failures.log()
        self.start_bundle()
        yield from outputs
