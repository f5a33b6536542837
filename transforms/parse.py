"""From serialized batches to valid reports."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from hushtally.config.history import RecordedConfig
from hushtally.config.model import Config
from hushtally.errors import UsageError
from hushtally.ingest.rejected import LATE
from hushtally.ingest.screening import screen
from hushtally.privacy.tally import Reports
from hushtally.privacy.validation import Deadlines
from hushtally.rejections.keeping import keep_rejected
from hushtally.runs.own_pipeline import with_history
from hushtally.transforms.archive import archived
from hushtally.transforms.arrivals import gather_arrivals
from hushtally.transforms.buffering import BufferingDoFn, count
from hushtally.transforms.deduplicate import deduplicate_bounded, deduplicate_unbounded
from hushtally.transforms.keep_rejected import KeepRejected
from hushtally.wire.batches import Batches

_PROGRESS_SECONDS = 10
_log = logging.getLogger(__name__)


class ParseReports(beam.PTransform[PCollection[Any], PCollection[Reports]]):
    """Validates serialized ReportBatch messages, or the output of ReadBatches.

    A batch that was delivered twice counts once. Bad reports are written to the configuration's
    `rejected` folder, unless `keep_rejected` is false; `keep_late` overrides that for late reports.
    In unbounded input an element's timestamp must be its arrival time, and a report that arrives
    after its window's close is late. With `archive`, a stream's batches are written to that folder
    as by ArchiveBatches, and a batch goes on to be counted only once it is written.
    """

    def __init__(
        self,
        config: Config,
        *,
        keep_rejected: bool = True,
        archive: str | None = None,
        deadlines: Deadlines | None = None,
        keep_late: bool | None = None,
    ) -> None:
        super().__init__()
        self.config = with_history(config)
        self._keep_rejected = keep_rejected
        self._keep_late = keep_rejected if keep_late is None else keep_late
        self._archive, self._deadlines = archive, deadlines
        self.read_counts: Any = None  # once applied, exact counts as a PCollection of ReadCounts
        self.stream: Any = None  # once applied, the input that it gathers, for TallyReports

    def expand(self, batches: PCollection[Any]) -> PCollection[Reports]:
        bounded = batches.is_bounded
        if self._archive and bounded:
            raise UsageError("`archive` is for unbounded input; use ArchiveBatches instead")
        deadlines = self._deadlines or Deadlines(at_close=not bounded)
        if batches.element_type is not Batches:
            if not batches.windowing.is_default():
                batches |= beam.WindowInto(GlobalWindows())
            if bounded:
                batches = deduplicate_bounded(batches)
            else:
                self.stream = batches
                arrivals = gather_arrivals(batches, self.config)
                if self._archive:
                    arrivals |= "Archive" >> beam.Map(archived, self._archive)
                batches = deduplicate_unbounded(arrivals, self.config)
        screening = _Screen(self.config, deadlines, self._keep_rejected, self._keep_late, bounded)
        tags = ("read_counts",) if bounded else ("read_counts", "rejections")
        outputs = batches | beam.ParDo(screening).with_outputs(*tags, main="reports")
        if not bounded:
            outputs.rejections | KeepRejected(self.config)
        self.read_counts = outputs.read_counts
        reports: PCollection[Reports] = outputs.reports
        reports.element_type = Reports
        reports.is_bounded = bounded
        return reports


class _Screen(BufferingDoFn):
    """Runs `screen` on many batches at once, and writes its rejections. A stream emits them."""

    def __init__(
        self,
        config: RecordedConfig,
        deadlines: Deadlines,
        keep: bool,
        keep_late: bool,
        bounded: bool,
    ) -> None:
        self._config, self._deadlines, self._bounded = config, deadlines, bounded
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
        if self._bounded:
            keep_rejected(self._config.rejected, kept)
        else:
            yield from (TaggedOutput("rejections", each) for each in kept)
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
