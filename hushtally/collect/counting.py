"""Counts the stored reports for the operator port. The counts are exact, and must stay private."""

import asyncio
from collections import Counter
from collections.abc import Callable

from hushtally.collect.live_config import LiveConfig
from hushtally.config.history import RecordedConfig
from hushtally.ingest.columns import to_columns
from hushtally.ingest.rejected import UNPARSABLE
from hushtally.ingest.rejection_wording import reason_for
from hushtally.ingest.screening import judge

_MOST_WAITING_BYTES = 1 << 20
_PAUSE_SECONDS = 1

Rejections = Counter[tuple[str, str]]  # by metric and reason; "" stands for every unknown metric


class ReportCounter:
    """Validates stored batches many at a time, in a thread, so that requests need not wait.

    Its keys come from the configuration, never from a device.
    """

    def __init__(self, config: LiveConfig, log_error: Callable[[BaseException], None]) -> None:
        self.accepted: Counter[str] = Counter()
        self.rejected: Rejections = Counter()
        self._config, self._log_error = config, log_error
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
                counts = await asyncio.to_thread(self._count, self._config.current, payloads)
            except Exception as error:  # the batches are stored, and devices must be served
                self._log_error(error)
            else:
                self.accepted.update(counts[0])
                self.rejected.update(counts[1])

    async def run_in_background(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            await self.catch_up()

    def _count(
        self, config: RecordedConfig, payloads: list[bytes]
    ) -> tuple[Counter[str], Rejections]:
        accepted: Counter[str] = Counter()
        rejected: Rejections = Counter()
        columns = to_columns(payloads)
        verdict = judge(config, columns, columns.received)
        for valid_metric, rows, _ in verdict.windows:
            accepted[valid_metric.name] += len(rows)
        for metric, check, rows in verdict.failed:
            rejected[metric.name if metric else "", reason_for(check)] += len(rows)
        rejected["", UNPARSABLE] += len(columns.unparsable)
        return accepted, rejected
