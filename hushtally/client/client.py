"""The device's side: randomizes values and keeps the cap on reports. It imports no Beam."""

import logging
import secrets
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from os import PathLike

import msgspec
import numpy as np

from hushtally.base.times import LATEST, format_time
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Config, Metric
from hushtally.errors import CapReachedError, UsageError
from hushtally.mechanisms.parts.domains import text_of
from hushtally.mechanisms.parts.randomness import DeviceCoins
from hushtally.wire import Report, ReportBatch

_WINDOWS_REMEMBERED = 32
_SPANS_REMEMBERED = 8
_log = logging.getLogger("hushtally.client")


class DamagedStateError(UsageError):
    """A saved state that no version of hushtally wrote."""


class _ReportCounts(msgspec.Struct, omit_defaults=True):
    """How many reports one metric has sent in each window. A forgotten window counts as full."""

    counts: dict[int, int] = {}  # by window, the last used last
    # Ranges, each given by its first and last window. With a single cut-off instead, a clock that
    # ran ahead would move it into the future, and the device could send nothing until then.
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


class _Versioned(msgspec.Struct):
    format_version: int


class _State(_Versioned):
    secret: bytes  # the cohort and all remembered noise derive from it
    sent: dict[str, _ReportCounts]


class Client:
    """Randomizes one device's values, and enforces `max_reports_per_client`.

    Save `state` after making reports and before sending them, and pass it back after a restart.
    Otherwise the device loses its count of reports and its remembered noise. Threads may share a
    client.
    """

    def __init__(self, config: Config, state: str | bytes | None = None) -> None:
        check_config(config)
        self.config = config
        self._state = _State(1, secrets.token_bytes(32), {}) if state is None else _load(state)
        self._lock = threading.Lock()

    @property
    def state(self) -> str:
        """The client's secret and report counts as JSON. It must never leave the device."""
        with self._lock:
            return msgspec.json.encode(self._state).decode()

    def report(
        self, metric: str, value: object, *, segment: str = "", now: float | None = None
    ) -> Report:
        """Randomizes a value and stamps the report, so that it is ready to send.

        Raises CapReachedError if the metric allows no more reports in this window.
        """
        return self.stamp(self.randomize(metric, value, segment=segment), now=now)

    def randomize(self, metric: str, value: object, *, segment: str = "") -> Report:
        """Randomizes a value into a report that has no time yet.

        The report does not count against the cap, and may wait on the device until `stamp`.
        """
        settings = metric_named(self.config, metric)
        segment = (settings.segments or ("",))[settings.segment_position(segment)]
        mechanism = settings.mechanism
        coins = DeviceCoins(self._state.secret, f"{metric}\0{mechanism.fingerprint}")
        payloads = mechanism.encode([_as_text(settings, value)], np.zeros(1, np.int64), coins)
        return Report(
            metric=metric,
            cohort=int(payloads.cohort[0]),
            index=int(payloads.index[0]),
            bits=payloads.bits[0].tobytes(),
            fingerprint=mechanism.fingerprint,
            segment=segment,
            indexes=payloads.sent_indexes()[0].tolist(),
        )

    def stamp(self, report: Report, *, now: float | None = None) -> Report:
        """Counts a report against the cap, and returns a copy dated at the window's start.

        Raises CapReachedError if the cap is reached, and UsageError if the report was made with
        other parameters.
        """
        _check_is_report(report)
        metric = self.config.metric(report.metric)
        check_settings(metric, report)
        window = metric.windows.containing(_seconds(now))
        with self._lock:
            sent = self._state.sent.setdefault(metric.name, _ReportCounts())
            if sent.is_full(window, metric):
                raise CapReachedError(
                    f"{metric.name} allows {metric.max_reports_per_client} report(s) in the "
                    f"window from {format_time(window)}, and this client has used them; wait for "
                    "the next window"
                )
            sent.add(window)
        stamped = Report()
        stamped.CopyFrom(report)
        stamped.time = window
        return stamped


def use_up_window(client: Client, moment: int) -> None:
    """Makes each metric's window at this time count as full, after the counts were lost."""
    for name in client.config.metrics:
        spans = client._state.sent.setdefault(name, _ReportCounts()).forgotten
        if not any(first <= moment <= last for first, last in spans):
            spans.append((moment, moment))
            spans.sort()


def check_config(config: object) -> None:
    """Raises UsageError unless this is a loaded configuration."""
    if not isinstance(config, Config):
        raise UsageError(
            f"config must be the result of load_config(path), not a {type(config).__name__}"
        )


def metric_named(config: Config, name: object) -> Metric:
    """The metric with this name. Raises UsageError for anything else, whatever its type."""
    return config.metric(name if isinstance(name, str) else repr(name))


def _as_text(metric: Metric, value: object) -> str:
    """The text that is randomized. No message quotes it, since it is private."""
    domain = metric.mechanism.domain
    if not metric.refuses_bad_values:
        if value is not None and domain.read(value) is None:
            _log.warning("%s was given a bad value, and reports a valid one instead", metric.name)
        return domain.mended(value, metric.default, secrets.SystemRandom())
    if (text := text_of(value)) is not None:
        return text
    if isinstance(value, str | PathLike):
        raise UsageError(
            "the value cannot be written as UTF-8 text; if it comes from a file name or an "
            "argument, pass value.encode(errors='replace').decode()"
        )
    raise UsageError(
        f"a value must be one string or number, not {type(value).__name__}; convert it, or "
        "report each item separately"
    )


def _seconds(now: float | None) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (seconds := int(time.time() if now is None else now)) <= LATEST:
            return seconds
    raise UsageError(f"now must be a time in Unix seconds, as time.time() gives, not {now!r}")


def _check_is_report(report: object) -> None:
    if not isinstance(report, Report):
        raise UsageError(f"expected a Report from a Client, not a {type(report).__name__}")


def check_settings(metric: Metric, report: Report) -> None:
    """Raises UsageError if the report does not match the metric's parameters and segments.

    A report may have waited through an upgrade. Sending it would use up the cap, and the server
    would reject it.
    """
    if report.fingerprint not in (
        0,
        *RecordedMetric.assumed(metric).at(int(time.time())).generations,
    ):
        raise UsageError(f"the parameters of {metric.name} have changed since the report was made")
    metric.segment_position(report.segment)


def make_batch(reports: Iterable[Report]) -> bytes:
    """Serializes reports as a ReportBatch with a new random id.

    To retry, send the same bytes: the server counts each id once.
    """
    try:
        return ReportBatch(reports=reports, id=secrets.token_bytes(16)).SerializeToString()
    except (TypeError, ValueError):
        raise UsageError("make_batch takes a list of reports, as in make_batch([report])") from None


def _load(saved: str | bytes) -> _State:
    try:
        if msgspec.json.decode(saved, type=_Versioned).format_version > 1:
            raise UsageError(
                "the client's saved state is damaged, or from a later version of hushtally; pass "
                "the text of `Client.state` unchanged, or upgrade"
            )
        state = msgspec.json.decode(saved, type=_State)
        if state.format_version != 1 or len(state.secret) != 32:
            raise ValueError("its version or its secret is invalid")
    except (msgspec.DecodeError, TypeError, ValueError) as error:
        raise DamagedStateError(
            f"the client's saved state is damaged: {error}; pass the text of `Client.state` "
            "unchanged"
        ) from None
    return state
