"""Explains a client on standard error, under HUSHTALLY_DEBUG. It only reads the device's state."""

from __future__ import annotations

import atexit
import math
import os
import sys
import time
from contextlib import suppress

from . import check
from .address import Address
from .attempt import Attempt
from .device import Device, is_set
from .held import Held
from .manifest import JOINER, Metric
from .outbox import has_report, is_chosen
from .state import State
from .wording import Line, quoted, shown_time, text_of

_LONGEST_NAME = 64


class Debug:
    """No method raises."""

    def __init__(self, device: Device, address: Address) -> None:
        self._device, self._address = device, address
        self._why_off = ""
        self._check: Attempt | None = None
        self._check_deadline = 0.0
        atexit.register(self._await_check_at_exit)
        self.say("on", quoted(device.folder.path or None), address.url_of(address.reports))

    def say(self, *line: object) -> None:
        # Past Python's buffer, whose lock a fork, a signal or an exit could find taken.
        with suppress(OSError, ValueError):
            if stream := sys.__stderr__:
                os.write(stream.fileno(), f"hushtally: {text_of(*line)}\n".encode())

    def say_why_off(self) -> None:
        if is_set("DO_NOT_TRACK"):
            reason = "do_not_track"
        else:
            reason = self._device.consent if self._device.folder.is_usable else "no_folder"
        if reason not in (self._why_off, "given", "outdated"):  # another process may have agreed
            self._why_off = reason
            self.say(reason)

    def failed(self, error: Exception) -> None:
        if isinstance(error, OSError):
            self.say("trouble", error)

    def no_metric(self, name: object) -> None:
        typed = name[:_LONGEST_NAME].lower() if isinstance(name, str) else ""
        nearest = min(self._device.metrics, key=lambda each: _distance(typed, each.lower()))
        self.say("no_metric", quoted(name), quoted(nearest))

    def segment(self, metric: Metric, given: object, text: str | None) -> None:
        if text is None:
            self.say("bad_value", metric.name, quoted(given), "a string")
        else:
            self.say("segment", metric.name, quoted(text))

    def value(self, metric: Metric, given: object, valid: object, *, is_whole: bool) -> None:
        if not is_whole:
            self.say("bad_value", metric.name, quoted(given), _wanted(metric))
        elif self._device.is_enabled:
            self.say("recorded", metric.name, quoted(valid))
        else:
            self.say("not_stored", metric.name, quoted(valid))
            self.say_why_off()

    def plan(self, now: float, state: State, held: Held) -> None:
        """What a flush that finds this state does with each metric. The caller holds the lock."""
        allowed = self._device.allowed()
        for name, metric in self._device.metrics.items():
            key, *rest = _prospect(metric, now, state, held) if name in allowed else ("outdated",)
            self.say(key, name, *rest)

    def backing_off(self, until: float) -> None:
        self.say("backing_off", shown_time(until))

    def start_check(self) -> None:
        """Once, and beside the delivery, which it must neither delay nor fail."""
        with suppress(OSError):  # the flush reports it
            if self._check:
                return
            if not self._device.may_use_route():
                self.say("other_route")
                return
            self._check_deadline = time.monotonic() + check.SECONDS
            self._check = Attempt(self._run_check)
            self._check.start(check.SECONDS, awaited_at_exit=False)

    def _run_check(self, _: Attempt) -> None:
        lines = check.check(self._device.manifest, self._address, self._device.clock())
        self._conclude(lines)

    def await_check(self) -> None:
        """A socket's timeout does not bound the look-up of a name, or an answer that trickles."""
        if self._check and not self._check.wait(math.inf, self._check_deadline):
            self._conclude([check.failure(self._address, TimeoutError("timed out"))])

    def _await_check_at_exit(self) -> None:
        with suppress(KeyboardInterrupt):
            self.await_check()

    def _conclude(self, lines: list[Line]) -> None:
        """Only the first outcome is printed."""
        deadline, self._check_deadline = self._check_deadline, 0.0
        for line in lines if deadline else ():
            self.say(*line)


def _prospect(metric: Metric, now: float, state: State, held: Held) -> Line:
    if now < metric.start:
        return "early", shown_time(metric.start)
    if metric.has_ended(now) or state.is_ended(metric.name, metric.fingerprint):
        return ("over",)
    if state.sent_segment(metric) is None and not state.waiting_for(metric):
        return "no_segment", quoted(metric.segments.listed)
    window = metric.window_at(now)
    has_turn = is_chosen(metric, window, state.secret)
    is_first = has_turn and state.used.get(metric.name) == [(window, window)]
    if not metric.lasting and (metric.name not in state.periods or is_first):
        reason = "begun"
    elif not has_turn:
        reason = "not_chosen"
    elif state.has_used(metric, window):
        reason = "used"
    else:
        return ("due" if has_report(metric, state, held) else "empty",)
    window += metric.window
    while not is_chosen(metric, window, state.secret):
        window += metric.window
    return ("over",) if metric.has_ended(window) else (reason, shown_time(window))


def _wanted(metric: Metric) -> str:
    listed = metric.values.listed
    if metric.kind == "table":
        return f"fields of {quoted({name: each.listed for name, each in metric.fields.items()})}"
    if metric.kind == "set":
        return f"items of {quoted(listed)}" if listed else f"strings without {JOINER}"
    if metric.kind == "number":
        return "a number"
    return f"one of {quoted(listed)}" if listed else "a string"


def _distance(typed: str, name: str) -> int:
    """Levenshtein's, which `difflib` lacks, so that every library suggests the same name."""
    row = list(range(len(name) + 1))
    for letter in typed:
        above, row = row, [row[0] + 1]
        for at, other in enumerate(name):
            row.append(min(row[at] + 1, above[at + 1] + 1, above[at] + (letter != other)))
    return row[-1]
