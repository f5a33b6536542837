"""What a device must never forget: its secret, used windows, segments and unsent batches."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress

from . import log
from .folder import SECRET, STATE, Folder
from .manifest import Metric

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SECRET_BYTES = 32
_MOST_SPANS = 32
# The clock may have been set back since the lost reports. With no limit, damage under a clock
# that is years ahead would silence the device for years.
_DOUBTED_SECONDS = 30 * 86_400


class Batch:
    """A batch that has been counted. Every attempt sends the same bytes.

    With a `route`, which is a relay's URL and key, it is a post for that relay alone.
    """

    def __init__(
        self,
        body: bytes,
        fingerprints: dict[str, int],
        expires: int,
        route: tuple[str, str] | None = None,
    ) -> None:
        self.body, self.fingerprints, self.expires, self.route = body, fingerprints, expires, route

    @classmethod
    def of(cls, saved: dict[str, Any], route: tuple[str, str] | None = None) -> Batch:
        body = bytes.fromhex(saved["body"])
        return cls(body, dict(saved["fingerprints"]), int(saved["expires"]), route)

    def saved(self) -> dict[str, Any]:
        saved = dict(zip(("url", "public_key"), self.route or ()), body=self.body.hex())
        return {**saved, "fingerprints": self.fingerprints, "expires": self.expires}


class Waiting:
    """A report that was carried over: randomized already, but not yet dated or counted."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self.saved = saved
        self.fingerprint, self.segment = int(saved["fingerprint"]), str(saved["segment"])
        self.cohort, self.position = int(saved["cohort"]), int(saved["index"])
        self.bits, self.indexes = bytes.fromhex(saved["bits"]), list(map(int, saved["indexes"]))


class State:
    """Load, change and save it under the folder's lock."""

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        # By metric, spans of report times in ascending order, each as its first and last.
        self.used: dict[str, list[tuple[int, int]]] = {}
        # By metric, the segment that its next report carries, and the one in force.
        self.segments: dict[str, tuple[str, str]] = {}
        self.periods: set[str] = set()  # the metrics whose period has begun
        self.apart_until = 0  # until then, a shared batch would show an earlier answer
        self.lost_at: int | None = None  # when damage was found
        self.queue: list[Batch] = []
        self.waiting: dict[str, Waiting] = {}  # by metric
        self.ended: dict[str, list[int]] = {}
        self.asked_at: int | None = None
        self.is_answered = False  # whether `ended` answers the last question
        self.failures = 0
        self.failed_at = self.retry_at = 0.0

    @classmethod
    def create(cls, folder: Folder, state: State | None = None) -> None:
        """Stores a new device, or one that was carried over."""
        state = state or cls(os.urandom(SECRET_BYTES))
        # The secret goes first: a crash in between then looks like lost counts, which is safe.
        folder.write(SECRET, state.secret.hex().encode(), durable=True)
        state.save(folder)

    @classmethod
    def load(cls, folder: Folder, now: float, metrics: Collection[Metric]) -> State:
        """Mends damage, after which the present window counts as full.

        That has to wait while the clock is before every metric's start, and so cannot be right.
        """
        saved, secret = folder.read_json(STATE) or {}, _read_secret(folder)
        state = cls(secret or os.urandom(SECRET_BYTES))
        try:
            is_format_1 = saved["format_version"] == 1
            state._fill(_from_format_1(saved, metrics) if is_format_1 else saved)
            if secret:
                if is_format_1:  # so that an earlier library, which knows no bounds, keeps off
                    state.save(folder)
                return state
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            state = cls(state.secret)
        if now < min(metric.start for metric in metrics):
            raise OSError(f"the state in {folder.path} is damaged, and the clock is not set")
        log.info(f"the state in {folder.path} was damaged; reports wait for the next window")
        state.lost_at = state.lost_at or int(now)
        state.save(folder)
        if not secret:
            folder.write(SECRET, state.secret.hex().encode(), durable=True)
        return state

    def _fill(self, saved: dict[str, Any]) -> None:
        self.used = {
            name: sorted((int(first), int(last)) for first, last in spans)
            for name, spans in saved["used"].items()
        }
        self.segments = {
            name: (str(period), str(current))
            for name, (period, current) in saved["segments"].items()
        }
        self.periods, self.apart_until = set(map(str, saved["periods"])), int(saved["apart_until"])
        self.queue = [Batch.of(each) for each in saved["queue"]] + [
            Batch.of(each, (each["url"], each["public_key"])) for each in saved.get("posts", ())
        ]
        self.waiting = {name: Waiting(each) for name, each in saved.get("waiting", {}).items()}
        self.ended = {name: list(map(int, listed)) for name, listed in saved["ended"].items()}
        self.lost_at = None if saved["lost_at"] is None else int(saved["lost_at"])
        self.asked_at = None if saved["asked_at"] is None else int(saved["asked_at"])
        self.is_answered = saved["is_answered"] is True
        self.failures = int(saved["failures"])
        self.failed_at, self.retry_at = float(saved["failed_at"]), float(saved["retry_at"])

    def save(self, folder: Folder) -> None:
        saved: dict[str, object] = {
            "used": self.used,
            "segments": self.segments,
            "periods": sorted(self.periods),
            "apart_until": self.apart_until,
            "lost_at": self.lost_at,
            "queue": [each.saved() for each in self.queue if not each.route],
            "ended": self.ended,
            "asked_at": self.asked_at,
            "is_answered": self.is_answered,
            "failures": self.failures,
            "failed_at": self.failed_at,
            "retry_at": self.retry_at,
        }
        # Apart from the queue, which a library that knows no relay would send to a collector.
        if posts := [each.saved() for each in self.queue if each.route]:
            saved["posts"] = posts
        if self.waiting:
            saved["waiting"] = {name: each.saved for name, each in self.waiting.items()}
        folder.write_json(STATE, saved, durable=True)

    def set_segment(self, name: str, segment: str) -> bool:
        """Returns whether anything changed."""
        before = self.segments.get(name)
        # The period keeps its segment, or "1.4" after an upgrade would mean "crashed".
        self.segments[name] = (before[0] if before else segment, segment)
        return self.segments[name] != before

    def sent_segment(self, metric: Metric) -> str | None:
        """What the next report carries. None if the server would take nothing."""
        period, current = self.segments.get(metric.name, ("", ""))
        return metric.segment_for(current if metric.lasting else period)

    def waiting_for(self, metric: Metric) -> Waiting | None:
        """The carried-over report, if it may be the metric's next one.

        That a report waited may itself depend on a value. So unless the metric is optional, it
        must look in the clear exactly like the report that would be sent without it.
        """
        waiting = self.waiting.get(metric.name)
        if waiting is None or metric.is_relayed or waiting.fingerprint != metric.fingerprint:
            return None
        segment = metric.segment_for(waiting.segment)
        fits = segment is not None and (metric.optional or segment == self.sent_segment(metric))
        return waiting if fits else None

    def begin_period(self, metric: Metric) -> None:
        self.periods.add(metric.name)
        if metric.name in self.segments:
            _, current = self.segments[metric.name]
            self.segments[metric.name] = (current, current)

    def is_ended(self, name: str, fingerprint: int) -> bool:
        return fingerprint in self.ended.get(name, ())

    def has_used(self, metric: Metric, window: int) -> bool:
        """By overlap, in case an earlier manifest laid its windows differently."""
        spans = list(self.used.get(metric.name, ()))
        if self.lost_at is not None:
            spans.append((self.lost_at - _DOUBTED_SECONDS, self.lost_at))
        return any(first < window + metric.window and window <= last for first, last in spans)

    def use(self, name: str, window: int) -> None:
        """Counts a report. To stay small, it joins the closest spans, and their gap counts as full.

        One cut-off would not do: a clock that ran ahead would move it into the future.
        """
        spans = self.used[name] = sorted([*self.used.get(name, ()), (window, window)])
        while len(spans) > _MOST_SPANS:
            gaps = ((spans[at + 1][0] - spans[at][1], at) for at in range(len(spans) - 1))
            # The gap after the present window holds the windows to come.
            _, at = min(each for each in gaps if spans[each[1]][1] != window)
            spans[at : at + 2] = [(spans[at][0], max(spans[at][1], spans[at + 1][1]))]


def _from_format_1(saved: dict[str, Any], metrics: Collection[Metric]) -> dict[str, Any]:
    """Format 1 has no periods. A metric counts as begun unless it is known to be new."""
    used = saved["used"]
    begun = [each for each in metrics if each.name in used or each.optional or not used]
    return {**saved, "periods": [each.name for each in begun if not each.lasting], "apart_until": 0}


def _read_secret(folder: Folder) -> bytes | None:
    text = folder.read(SECRET) or b""
    with suppress(ValueError):
        if len(secret := bytes.fromhex(text.decode())) == SECRET_BYTES:
            return secret
    return None
