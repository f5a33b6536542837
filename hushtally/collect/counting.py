"""Judges stored reports for the log and the operator port. The counts must stay private."""

import asyncio
from collections import Counter
from collections.abc import Callable

from hushtally.base.arrays import Ints
from hushtally.collect.announcements import Announcements
from hushtally.collect.live_config import LiveConfig
from hushtally.ingest.columns import to_columns
from hushtally.ingest.rejected import UNPARSABLE
from hushtally.ingest.rejection_wording import reason_for
from hushtally.ingest.screening import judge
from hushtally.privacy.validation import Verdict

_MOST_WAITING_BYTES = 1 << 20
_PAUSE_SECONDS = 0.5

Rejections = Counter[tuple[str, str]]  # by metric and reason; "" stands for every unknown metric


class ReportCounter:
    """Validates stored batches many at a time, in a thread, so that requests need not wait.

    Its keys come from the configuration, never from a device.
    """

    def __init__(
        self,
        config: LiveConfig,
        announce: Announcements,
        log_error: Callable[[BaseException], None],
    ) -> None:
        self.accepted: Counter[str] = Counter()
        self.rejected: Rejections = Counter()
        self._config, self._announce, self._log_error = config, announce, log_error
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        self._turn = asyncio.Lock()

    async def add(self, payload: bytes) -> None:
        """Takes a stored batch, with its `received`. It waits only if a backlog has built up."""
        self._waiting.append(payload)
        self._waiting_bytes += len(payload)
        if self._waiting_bytes >= _MOST_WAITING_BYTES:
            await self.catch_up()

    async def catch_up(self) -> None:
        """Returns once every batch that was added before the call is in the counts."""
        async with self._turn:
            payloads, self._waiting, self._waiting_bytes = self._waiting, [], 0
            if not payloads:
                return
            try:
                self._count(*await asyncio.to_thread(self._judge, payloads))
            except Exception as error:  # the batches are stored, and devices must be served
                self._log_error(error)

    async def run_in_background(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            await self.catch_up()

    def _judge(self, payloads: list[bytes]) -> tuple[Verdict, Ints, int]:
        columns = to_columns(payloads)
        verdict = judge(self._config.current, columns, columns.received)
        return verdict, columns.received[columns.batch], len(columns.unparsable)

    def _count(self, verdict: Verdict, arrivals: Ints, unparsable: int) -> None:
        for valid_metric, rows, windows in verdict.windows:
            self.accepted[valid_metric.name] += len(rows)
            is_late = arrivals[rows] >= valid_metric.windows.closes(windows)
            if not is_late.all():
                self._announce.in_time(valid_metric.name)
            if is_late.any():
                self._announce.late(valid_metric.name)
        for metric, check, rows in verdict.failed:
            kind = metric.name if metric else "", reason_for(check)
            self.rejected[kind] += len(rows)
            self._announce.rejected(*kind)
        self.rejected["", UNPARSABLE] += unparsable
