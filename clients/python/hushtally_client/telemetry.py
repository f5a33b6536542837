"""The calls that an app makes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from . import forking, log, values
from .address import Address
from .attempt import DEFAULT_MAX_WAIT, Attempt
from .device import Device, NotEnabledError, is_set
from .folder import Folder
from .held import Held
from .location import folder_path
from .manifest import JOINER, Metric, read_manifest
from .notice import notice_of
from .state import State

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ssl import SSLContext
    from typing import Any

    from .debug import Debug
    from .sealing import Sealer


class Telemetry:
    """Holds an app's values, and sends one randomized report for each metric in each window.

    Nothing is stored or sent before `enable`. The constructor raises ValueError for a bad
    manifest or URL, and ImportError for a relayed manifest without the extra `relay`. It stores
    nothing. No method raises, unless `strict` is set. Threads may share one Telemetry, and
    processes may share one folder. With HUSHTALLY_DEBUG=1, it explains itself on standard error.

    Args:
        manifest: What `hushtally manifest` prints: its text or bytes, its Path, or its parsed JSON.
        url: The collector's, such as https://example.org/v1/reports. A relayed manifest takes none.
        folder: In place of `app`, an absolute path that lasts and belongs to this app alone.
        app: The app's name. The device keeps its state in this user's folder for that app.
        strict: For tests. A bad value raises ValueError, and a failure to store raises OSError.
        separate_metrics: Sends every direct report in a batch and a connection of its own.
        max_wait: The seconds for which `flush` waits on a network that gives no answer.
        ssl_context: For other root certificates than the system's. It must verify the server.
        sender_file: The file that a `hushtally.Sender` left. The first `enable` takes over its
            secret, its counts and its unsent reports.
        client_state: The saved `state` of a `hushtally.Client`, for its secret and its counts.
        clock: Gives Unix seconds, in place of `time.time`.
    """

    _debug: Debug | None = None
    _is_for_tests = False

    def __init__(
        self,
        manifest: str | bytes | os.PathLike[str] | Mapping[str, Any],
        url: str | None = None,
        folder: str | os.PathLike[str] | None = None,
        *,
        app: str | None = None,
        strict: bool = False,
        separate_metrics: bool = False,
        max_wait: float = DEFAULT_MAX_WAIT,
        ssl_context: SSLContext | None = None,
        sender_file: str | os.PathLike[str] | None = None,
        client_state: str | bytes | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        known = read_manifest(manifest)
        self._sealer: Sealer | None = None
        if known.relay:
            if url is not None:
                raise ValueError("a relayed manifest holds its relay's URL; pass no other")
            with forking.importing:
                from . import sealing
            url, self._sealer = known.relay.url, sealing.Sealer(known.relay)
        elif url is None:
            raise ValueError("this manifest has no relay; pass the collector's URL")
        self._address = Address(url, ssl_context, is_relay=bool(known.relay))
        path = folder_path(folder, app, strict=strict)
        self._device = Device(known, Folder(path), clock or _now)
        self._strict, self._separate_metrics, self._max_wait = strict, separate_metrics, max_wait
        self._sender_file = None if sender_file is None else _where_sender_keeps(sender_file)
        self._client_state = client_state
        self._attempt: Attempt | None = None
        if is_set("HUSHTALLY_DEBUG"):
            with forking.importing:
                from . import debug
            self._debug = debug.Debug(self._device, self._address)

    @classmethod
    def for_tests(
        cls, manifest: str | bytes | os.PathLike[str] | Mapping[str, Any], *, strict: bool = True
    ) -> Telemetry:
        """A client for an app's unit tests, which read its values with `recorded`.

        It has consent, and uses no disk, network or environment. A flush does nothing, and
        `sample` keeps the latest value.
        """
        from .memory import DeviceInMemory

        client = cls.__new__(cls)
        client._device = DeviceInMemory(read_manifest(manifest), Folder(None), _now)
        client._strict, client._is_for_tests = strict, True
        return client

    @property
    def enabled(self) -> bool:
        """Whether the person has agreed, and DO_NOT_TRACK is not set."""
        return self._device.is_enabled

    @property
    def consent(self) -> str:
        """One of "unasked", "given", "declined" and "outdated". Ask if it is the first or the last.

        It is "outdated" under a manifest that is looser than the one agreed to. It is "declined"
        also where nothing may be stored, such as under DO_NOT_TRACK.
        """
        return self._device.consent

    @property
    def notice(self) -> str:
        """The text to ask with: the questions, and the bounds that `enable` stores."""
        return notice_of(self._device.manifest)

    def enable(self) -> bool:
        """Remembers that the person has agreed to this manifest's bounds. Returns `enabled`."""
        with self._harmless():
            self._device.enable(self._earlier_state)
        return self.enabled

    def disable(self) -> bool:
        """Remembers the refusal, and forgets the values and the queue. The secret and counts stay.

        Returns False if the consent could not be removed from the folder. This object then sends
        nothing and keeps trying, but a later run would send again.
        """
        with self._harmless():
            self._device.disable()
        return not self._device.is_withdrawn

    def segment(self, metric: str, segment: object) -> None:
        """Sets what the metric's reports say in the clear, from its next period on.

        The first segment that is ever set applies at once. It may be set before `enable`.
        """
        with self._harmless():
            known = self._metric(metric)
            text = values.segment(known, segment)
            if not known.segments.listed:
                raise self._bad_call(known, "segment", "has no segments")
            if self._debug:
                self._debug.segment(known, segment, text)
            if text is None:
                self._complain(f"the segment of {known.name} is not a string")
            self._device.set_segment(known, text or "")

    def set(self, metric: str, value: object) -> None:
        """Holds the value for the next report, or for all later ones if the metric is lasting.

        The latest wins, for each field of a table that is not fixed.
        """
        with self._harmless():
            known = self._metric(metric)
            valid = self._read(known, value)
            self._device.record(known, lambda held: held.set(known, valid))

    def add(self, metric: str, item: object) -> None:
        """Adds an item to the set that the next report describes."""
        with self._harmless():
            known = self._metric(metric)
            if known.kind != "set":
                self._complain(str(self._bad_call(known, "add", "is no set")))
                self._device.record(known, lambda held: held.set(known, None))
            elif items := self._read(known, item, is_item=True):
                self._device.record(known, lambda held: held.add(known, items))

    def count(self, metric: str, amount: float = 1) -> None:
        """Adds to the number that the next report describes. It is 0 when a period begins."""
        with self._harmless():
            known = self._metric(metric)
            if known.kind != "number" or known.lasting:
                raise self._bad_call(known, "count", "is lasting or is no number")
            valid = None
            with suppress(Exception):  # from the app's own class
                valid = values.amount(amount)
            self._judge(known, amount, valid, is_whole=valid is not None)
            self._device.record(known, lambda held: held.count(known, valid or 0))

    def sample(self, metric: str, value: object) -> None:
        """Keeps one of the values given since the last report, each as likely as any other."""
        with self._harmless():
            known = self._metric(metric)
            valid = self._read(known, value)
            keep = Held.set if self._is_for_tests else Held.sample
            self._device.record(known, lambda held: keep(held, known, valid))

    def recorded(self, metric: str) -> Any:
        """The true value that is held for the metric's next report, or None."""
        with self._harmless():
            return self.pending()[self._metric(metric).name]["value"]
        return None

    def pending(self) -> dict[str, dict[str, Any]]:
        """For each metric, its `value`, `segment`, `epsilon` and `lifetime_epsilon`.

        The value is the true one that is held, or None. Show it only to the person.
        """
        held, state = Held({}), State(b"")
        with self._harmless(), self._device.locked():
            held, state = self._device.held(), self._device.state()
        return {
            name: {
                "value": held.of(metric).get("value"),
                "segment": state.sent_segment(metric) or None,
                "epsilon": metric.epsilon,
                "lifetime_epsilon": metric.lifetime_epsilon,
            }
            for name, metric in self._device.metrics.items()
        }

    def flush(self) -> int:
        """Sends what is due, and returns the number of reports delivered.

        If the network is silent for `max_wait`, it returns, and the work goes on in the
        background. Call it on a schedule, and never because of an event that is measured.
        """
        if not self._may_flush() or (self._attempt and not self._attempt.wait(self._max_wait)):
            return 0
        attempt = self._start(awaited_at_exit=False)
        attempt.wait(self._max_wait)
        if self._debug:
            self._debug.await_check()
        return attempt.delivered

    def flush_in_background(self) -> None:
        """Starts a flush and returns at once. An exit waits for it, for less than a second."""
        if not self._may_flush() or (self._attempt and self._attempt.is_running):
            return
        self._start(awaited_at_exit=True)

    def _may_flush(self) -> bool:
        if self.enabled:
            return not self._is_for_tests
        if self._debug:
            self._debug.say_why_off()
        return False

    def _start(self, *, awaited_at_exit: bool) -> Attempt:
        self._device.begin_flush()
        attempt = self._attempt = Attempt(self._deliver)
        attempt.start(self._max_wait, awaited_at_exit=awaited_at_exit)
        if self._debug:
            self._debug.start_check()
        return attempt

    def _deliver(self, attempt: Attempt) -> None:
        # The imports are late, since they would slow the app's start.
        try:
            with forking.importing:
                from .outbox import Outbox
            outbox = Outbox(self._device, self._sealer, separate_metrics=self._separate_metrics)
            if outbox.begin(self._debug):
                with forking.importing:
                    from .delivery import deliver
                deliver(outbox, self._address, attempt, self._debug)
        except Exception as error:
            if self._debug:
                self._debug.failed(error)
            _note(error)
        finally:
            if self._attempt is attempt:
                self._device.late = None

    def _earlier_state(self) -> State | None:
        if self._sender_file is None and self._client_state is None:
            return None
        from . import carry_over

        file, now = self._sender_file, self._device.clock()
        state = carry_over.from_sender(file, self._device.metrics, now) if file else None
        if state is None and self._client_state is not None:
            return carry_over.from_client(self._client_state, now)
        return state

    def _metric(self, name: object) -> Metric:
        if isinstance(name, str) and name in self._device.metrics:
            return self._device.metrics[name]
        if self._debug:
            self._debug.no_metric(name)
        # The name is not quoted: with the arguments swapped, it would be a value.
        raise _MisuseError(f"there is no such metric; use one of {', '.join(self._device.metrics)}")

    def _read(self, metric: Metric, value: object, *, is_item: bool = False) -> Any:
        try:
            valid, is_whole = values.read(metric, [value] if is_item else value)
        except Exception:  # from the app's own class
            valid, is_whole = None, False
        self._judge(metric, value, valid, is_whole=is_whole)
        return valid

    def _judge(self, metric: Metric, given: object, valid: object, *, is_whole: bool) -> None:
        if self._debug:
            self._debug.value(metric, given, valid, is_whole=is_whole)
        if not is_whole:
            self._complain(f"{metric.name} was given a bad value; it takes {_WANTED[metric.kind]}")

    def _bad_call(self, metric: Metric, call: str, reason: str) -> _MisuseError:
        if self._debug:
            self._debug.say("bad_call", metric.name, call)
        return _MisuseError(f"{metric.name} {reason}, so it takes no call of {call}")

    def _complain(self, message: str) -> None:
        if self._strict:
            raise _MisuseError(message)
        log.warning(message)

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._debug:
                self._debug.failed(error)
            if self._strict and not isinstance(error, NotEnabledError):
                raise
            _note(error)


class _MisuseError(ValueError):
    """A mistake in the app. Its message quotes no value."""


_WANTED = {
    "choice": "one of its listed strings",
    "text": "a string",
    "number": "a number",
    "table": "a mapping from its fields to their listed strings",
    "set": f"items that are strings, hold no {JOINER}, and are listed if it has a list",
}


def _where_sender_keeps(path: str | os.PathLike[str]) -> str:
    """A Sender's file may be in a folder that is really named ~."""
    return os.path.abspath(path if os.path.exists(path) else os.path.expanduser(path))


def _now() -> float:
    return time.time()  # looked up late, so that an app's tests can replace it


def _note(error: Exception) -> None:
    if isinstance(error, _MisuseError):
        log.warning(str(error))
    elif isinstance(error, OSError):
        log.info(f"telemetry has to wait: {error}")
    elif not isinstance(error, NotEnabledError):
        log.warning(f"telemetry failed with {type(error).__name__}")  # its text may hold a value
