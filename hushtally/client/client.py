"""The device's side: randomizes values and keeps the cap on reports. It imports no Beam."""

import secrets
import threading
import time
from collections.abc import Iterable
from itertools import pairwise

import msgspec
import numpy as np

from hushtally.base.times import format_time
from hushtally.config.model import Config, Metric
from hushtally.errors import CapReachedError, UsageError
from hushtally.mechanisms.parts.randomness import DeviceCoins
from hushtally.wire import Report, ReportBatch

_WINDOWS_REMEMBERED = 32
_SPANS_REMEMBERED = 8


class _Sent(msgspec.Struct, omit_defaults=True):
    """Reports stamped for one metric. A window whose count is forgotten counts as full."""

    counts: dict[int, int] = {}  # by window, the last used last
    # First and last windows. One bound would not do: a clock that ran ahead would move it past
    # the present, and silence the device until that date.
    forgotten: list[tuple[int, int]] = []

    def is_full(self, window: int, metric: Metric) -> bool:
        # By range, in case an earlier configuration laid its windows differently.
        end = window + metric.windows.length
        count = sum(count for time, count in self.counts.items() if window <= time < end)
        return count >= metric.max_reports_per_client or any(
            first < end and window <= last for first, last in self.forgotten
        )

    def add(self, window: int) -> None:
        self.counts[window] = self.counts.pop(window, 0) + 1
        if len(self.counts) > _WINDOWS_REMEMBERED:
            self._forget(next(iter(self.counts)), present=window)

    def _forget(self, window: int, present: int) -> None:
        del self.counts[window]
        spans = self.forgotten
        if not any(first <= window <= last for first, last in spans):
            spans.append((window, window))
            spans.sort()
        if len(spans) > _SPANS_REMEMBERED:
            _, at = min(
                (after - before, at)
                for at, ((_, before), (after, _)) in enumerate(pairwise(spans))
                if not before < present < after
            )
            spans[at : at + 2] = [(spans[at][0], spans[at + 1][1])]


class _State(msgspec.Struct):
    format_version: int
    secret: bytes  # the cohort and all remembered noise derive from it
    sent: dict[str, _Sent]


class Client:
    """One device. Save `state` after making reports and before they leave."""

    def __init__(self, config: Config, state: str | bytes | None = None) -> None:
        self.config = config
        self._state = _State(1, secrets.token_bytes(32), {}) if state is None else _load(state)
        self._lock = threading.Lock()

    @property
    def state(self) -> str:
        """JSON that holds the secret. Keep it on the device."""
        with self._lock:
            return msgspec.json.encode(self._state).decode()

    def report(
        self, metric: str, value: str | float, *, segment: str = "", now: float | None = None
    ) -> Report:
        """A report that is ready to send, and counted against the cap."""
        return self.stamp(self.randomize(metric, value, segment=segment), now=now)

    def randomize(self, metric: str, value: str | float, *, segment: str = "") -> Report:
        """A report without a time, which may wait on the device until `stamp`."""
        settings = self.config.metric(metric)
        settings.segment_position(segment)
        mechanism = settings.mechanism
        coins = DeviceCoins(self._state.secret, f"{metric}\0{mechanism.fingerprint}")
        payloads = mechanism.encode([str(value)], np.zeros(1, np.int64), coins)
        return Report(
            metric=metric,
            cohort=int(payloads.cohort[0]),
            index=int(payloads.index[0]),
            bits=payloads.bits[0].tobytes(),
            fingerprint=mechanism.fingerprint,
            segment=segment,
            indexes=payloads.indexes[0].tolist(),
        )

    def stamp(self, report: Report, *, now: float | None = None) -> Report:
        """A copy with the window's start as its time.

        Raises CapReachedError past the cap, and UsageError for a report from other settings.
        """
        metric = self.config.metric(report.metric)
        check_settings(metric, report)
        window = metric.windows.containing(int(time.time() if now is None else now))
        with self._lock:
            sent = self._state.sent.setdefault(metric.name, _Sent())
            if sent.is_full(window, metric):
                raise CapReachedError(
                    f"{metric.name} allows {metric.max_reports_per_client} report(s) in the window "
                    f"from {format_time(window)}; wait for the next one"
                )
            sent.add(window)
        stamped = Report()
        stamped.CopyFrom(report)
        stamped.time = window
        return stamped


def check_settings(metric: Metric, report: Report) -> None:
    """A report may have waited through an upgrade, and would use up the cap to be rejected."""
    if report.fingerprint not in (0, metric.mechanism.fingerprint):
        raise UsageError(f"the parameters of {metric.name} have changed since the report was made")
    metric.segment_position(report.segment)


def make_batch(reports: Iterable[Report]) -> bytes:
    """A ReportBatch with a new id. To retry, send these same bytes."""
    return ReportBatch(reports=reports, id=secrets.token_bytes(16)).SerializeToString()


def _load(saved: str | bytes) -> _State:
    try:
        state = msgspec.json.decode(saved, type=_State)
    except msgspec.DecodeError as error:
        raise UsageError(f"the client's saved state is damaged: {error}") from None
    if state.format_version != 1 or len(state.secret) != 32:
        raise UsageError("the client's saved state is damaged, or from a later version")
    return state
