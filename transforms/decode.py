"""From tallies to estimates. It needs no ledger and spends nothing."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import ClassVar

import apache_beam as beam
from apache_beam.pvalue import PCollection

from hushtally.config.model import Config
from hushtally.errors import UsageError
from hushtally.privacy.release import Release
from hushtally.privacy.tally import Tally
from hushtally.results.model import Result
from hushtally.results.publishing import Failures
from hushtally.runs.own_pipeline import with_history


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
        results = tallies | beam.FlatMap(_decode, self._config, self._mechanism, self._keep_going)
        return results


class UnbiasRandomizedResponse(DecodeTallies):
    """Decodes the metrics that use randomized response, and passes over the others."""

    _mechanism = "randomized_response"


class DecodeRappor(DecodeTallies):
    """Decodes the metrics that use RAPPOR, and passes over the others."""

    _mechanism = "rappor"


def _decode(
    tally: Tally | Release, config: Config, mechanism: str | None, keep_going: bool
) -> Iterator[Result]:
    from hushtally.results.decode import decode  # a run with nothing due never loads SciPy

    metric = config.metric(tally.metric)
    if mechanism not in (None, metric.mechanism.name):
        return
    failures, results = Failures(), []
    with failures.of(metric.name) if keep_going else nullcontext():
        results.append(decode(metric, tally))
    failures.log()
    yield from results
