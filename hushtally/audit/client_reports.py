"""Asks a driver for reports, and lets through only those that the server would count."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hushtally.audit.driver import Driver
from hushtally.base.windows import Windows
from hushtally.config.history import RecordedConfig
from hushtally.config.model import Config, Metric
from hushtally.ingest.columns import to_columns
from hushtally.ingest.rejection_wording import describe, reason_for
from hushtally.mechanisms.parts.payloads import NO_INDEX, Layout, Payloads
from hushtally.privacy.validation import Verdict, well_formed
from hushtally.wire import ReportBatch
from hushtally.wire.batches import parse_batch

_MOST_PER_REQUEST = 1000
_BITS_PER_REQUEST = 1 << 18


class InvalidReportsError(Exception):
    """A client's answer holds something other than the valid reports that were asked for."""


def width_of(layout: Layout) -> int:
    """About how many random numbers one report takes."""
    return max(layout.bits, layout.samples, 1)


class ClientReports:
    """One metric's reports from one driver. Asking for them may raise InvalidReportsError."""

    def __init__(self, driver: Driver, config: Config, metric: Metric) -> None:
        self._driver = driver
        # A driver's reports are of the current generation, and have no time or segment.
        self._metric = replace(
            metric,
            windows=Windows(start=0, length=1, lateness=0),
            segments=(),
            other_segment=None,
            earlier=(),
        )
        self._config = RecordedConfig.assumed(replace(config, metrics={metric.name: self._metric}))
        affordable = _BITS_PER_REQUEST // width_of(metric.mechanism.layout)
        self._step = min(max(affordable, 1), _MOST_PER_REQUEST)
        self.checked = 0

    def of_value(self, value: object, count: int, secret: bytes | None = None) -> list[Payloads]:
        """So many reports, in parts. Without a secret, each comes from a new device."""
        return [self._validated([batch]) for batch in self._batches(value, count, secret)]

    def of_devices(self, value: object, count: int, secrets: Sequence[bytes]) -> Payloads:
        """So many reports from each of the devices, one device after another."""
        return self._validated([each for s in secrets for each in self._batches(value, count, s)])

    def chosen(self, secret: bytes, times: list[int]) -> list[bool] | None:
        """Whether the device answers in each time's window, or None if the driver cannot say."""
        return self._driver.chosen(self._metric.name, secret, times)

    def _batches(self, value: object, count: int, secret: bytes | None) -> Iterator[bytes]:
        for first in range(0, count, self._step):
            wanted = min(self._step, count - first)
            payload = self._driver.randomize(self._metric.name, value, wanted, secret)
            if (batch := parse_batch(payload)) is None:
                raise InvalidReportsError("the answer is not a serialized ReportBatch")
            if len(batch.reports) != wanted:
                raise InvalidReportsError(f"asked for {wanted} reports, got {len(batch.reports)}")
            if batch.ByteSize() != ReportBatch.FromString(payload).ByteSize():
                raise InvalidReportsError("the batch has fields that report.proto does not define")
            yield payload

    def _validated(self, batches: list[bytes]) -> Payloads:
        """A relayed report is held to the same layout, although no server sees it unsealed."""
        reports, verdict = to_columns(batches).reports, Verdict([], [], [])
        self._check_header(reports)
        every = np.arange(len(reports))
        *_, accepted = well_formed(self._metric, reports, every, np.zeros_like(every), verdict)
        for metric, check, rows in verdict.failed:
            expected, got = describe(check, self._config, metric, reports.take(rows[:1]))
            raise InvalidReportsError(
                f"the server rejects reports as {reason_for(check)}: expected {expected}, "
                f"got {next(iter(got)):.200}"
            )
        cohort, index, indexes = (
            each.astype(np.int64) for each in (accepted.cohort, accepted.index, accepted.indexes)
        )
        # The server takes d_bit_flip's indexes in any order, but their order can show the value.
        if ((np.diff(indexes) < 0) & (indexes[:, 1:] != NO_INDEX)).any():
            raise InvalidReportsError("unsorted_indexes: expected indexes in ascending order")
        self.checked += len(accepted)
        return Payloads(cohort, index, accepted.bits, indexes)

    def _check_header(self, reports: pa.StructArray) -> None:
        """The server would take other times, and a missing fingerprint. The protocol does not."""
        own = self._metric
        header = {"metric": own.name, "time": 0, "fingerprint": own.mechanism.fingerprint}
        for name, expected in header.items():
            column = reports.field(name).to_numpy(zero_copy_only=False)
            if len(wrong := column[column != expected]):
                raise InvalidReportsError(f"expected the {name} {expected}, got {wrong[0]}")
