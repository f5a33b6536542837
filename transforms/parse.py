"""From serialized batches to valid reports."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from hushtally.config.model import Config
from hushtally.ingest.rejected import LATE, keep_rejected
from hushtally.ingest.screening import screen
from hushtally.privacy.tally import Reports
from hushtally.privacy.validation import Deadlines
from hushtally.runs.own_pipeline import with_history
from hushtally.transforms.buffering import BufferingDoFn, count
from hushtally.transforms.deduplicate import deduplicate_bounded, deduplicate_unbounded
from hushtally.wire.batches import Batches

_PROGRESS_SECONDS = 10
_log = logging.getLogger(__name__)


class ParseReports(beam.PTransform[PCollection[Any], PCollection[Reports]]):
    """Validates serialized ReportBatch messages, or the output of ReadBatches.

    A batch that was delivered twice counts once. Bad reports are written to the configuration's
    `rejected` folder, unless `keep_rejected` is false; `keep_late` overrides that for late reports.
    In unbounded input an element's timestamp must be its arrival time, and a report that arrives
    after its window's close is late.
    """

    def __init__(
        self,
        config: Config,
        *,
        keep_rejected: bool = True,
        deadlines: Deadlines | None = None,
        keep_late: bool | None = None,
    ) -> None:
        super().__init__()
        self.config = with_history(config)
        self._keep_rejected = keep_rejected
        self._keep_late = keep_rejected if keep_late is None else keep_late
        self._deadlines = deadlines
        self.read_counts: Any = None  # once applied, exact counts as a PCollection of ReadCounts

    def expand(self, batches: PCollection[Any]) -> PCollection[Reports]:
        deadlines = self._deadlines or Deadlines(at_close=not batches.is_bounded)
        if batches.element_type is not Batches:
            if not batches.windowing.is_default():
                batches |= beam.WindowInto(GlobalWindows())
            if batches.is_bounded:
                batches = deduplicate_bounded(batches)
            else:
                batches = deduplicate_unbounded(batches, self.config)
        screening = _Screen(self.config, deadlines, self._keep_rejected, self._keep_late)
        outputs = batches | beam.ParDo(screening).with_outputs("read_counts", main="reports")
        self.read_counts = outputs.read_counts
        reports: PCollection[Reports] = outputs.reports
        reports.element_type = Reports
        reports.is_bounded = batches.is_bounded
        return reports


class _Screen(BufferingDoFn):
    """Runs `screen` on many batches at once, keeps its rejections, and emits the rest."""

    def __init__(self, config: Config, deadlines: Deadlines, keep: bool, keep_late: bool) -> None:
        self._config, self._deadlines = config, deadlines
        self._keep, self._keep_late = keep, keep_late

    def setup(self) -> None:
        self._read, self._last_progress = 0, time.monotonic()

    def reset(self) -> None:
        self._batches = Batches()

    def buffer(self, element: Batches) -> bool:
        self._batches.extend(element)
        return self._batches.is_full

    def flush(self) -> Iterator[Any]:
        screened = screen(self._config, self._batches, self._deadlines)
        read_counts = screened.read_counts
        kept = [
            each
            for each in screened.rejections
            if (self._keep_late if each.reason == LATE else self._keep)
        ]
        keep_rejected(self._config.rejected, kept)
        count("reports_accepted", read_counts.accepted.total())
        count("batches_duplicate", read_counts.duplicate_batches)
        for reason, amount in read_counts.rejected.items():
            count("reports_late" if reason == LATE else f"rejected_{reason}", amount)
        self._read += read_counts.accepted.total() + read_counts.rejected.total()
        if time.monotonic() > self._last_progress + _PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            _log.info("%s reports read by this worker", f"{self._read:,}")
        yield TaggedOutput("read_counts", read_counts)
        yield from screened.accepted
