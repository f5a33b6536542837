"""Decides what is sent and when. Each method is one step under the lock, with no network work."""

from __future__ import annotations

import os
from contextlib import suppress

from . import log, randomizers, wire
from .coins import FRESH
from .device import Device
from .hashing import Memory
from .held import Held
from .manifest import Metric
from .state import Batch, State

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from .sealing import Sealer

    class Explainer(Protocol):
        """Is told what a flush will do, for HUSHTALLY_DEBUG."""

        def plan(self, now: float, state: State, held: Held) -> None: ...

        def backing_off(self, until: float) -> None: ...


_FULL_BATCH_BYTES = 16 << 10
_LONGEST_BACKOFF = 3600
_LONGEST_RETRY_AFTER = 86_400


class Outbox:
    """Makes at most one report for each metric and window, and counts it before it can leave."""

    def __init__(self, device: Device, sealer: Sealer | None, *, separate_metrics: bool) -> None:
        self._device, self._sealer, self._separate_metrics = device, sealer, separate_metrics
        self._shortest = min(device.metrics.values(), key=lambda metric: metric.window)
        self._began_at = device.clock()

    def begin(self, debug: Explainer | None) -> bool:
        """Whether to use the network now. The attempt counts as failed until it succeeds."""
        with self._device.locked():
            now, state, held = self._load()
            if debug:
                debug.plan(now, state, held)
            for name, metric in self._device.metrics.items():
                if state.sent_segment(metric) is None:
                    log.warning(f"{name} is not sent, because it lacks a listed segment")
            self._tidy(now, state, held)
            if state.failed_at <= now < state.retry_at:
                if debug:
                    debug.backing_off(state.retry_at)
                return False
            if not (self._should_ask(now, state, held) or self._has_work(now, state, held)):
                return False
            # An app that exits in mid-attempt records no failure, and must still back off.
            self._back_off(now, state, state.failures, 0)
            state.failures += 1
            state.save(self._device.folder)
        return True

    def should_ask(self, *, claim: bool = False) -> bool:
        """Whether to ask which metrics have ended. A claim uses up this window's question."""
        with self._device.locked():
            now, state, held = self._load()
            should_ask = self._should_ask(now, state, held)
            if should_ask and claim:
                state.asked_at, state.is_answered = int(now), False
                state.save(self._device.folder)
        return should_ask

    def note_ended(self, ended: dict[str, list[int]]) -> None:
        with self._device.locked():
            now, state, held = self._load()
            before, state.is_answered = state.ended, True
            state.ended = {
                name: [metric.fingerprint]
                for name, metric in self._device.metrics.items()
                if metric.fingerprint in ended.get(name, ())
            }
            for name in before.keys() - state.ended.keys():
                # It comes back with a new period, and so is missing from this window's batch.
                if (metric := self._device.metrics.get(name)) and not metric.lasting:
                    over = metric.window_at(now) + metric.window
                    state.apart_until = max(state.apart_until, over)
            state.save(self._device.folder)
            self._tidy(now, state, held)

    def has_work(self) -> bool:
        with self._device.locked():
            return self._has_work(*self._load())

    def next_batch(self) -> Batch | None:
        """A batch to retry, or else a new one. Call it only once connected."""
        with self._device.locked():
            now, state, held = self._load()
            if queued := self._queued(state):
                return queued[0]
            self._tidy(now, state, held)  # another process may have changed the files
            held = self._device.held()
            before = Held(held.entries.copy())
            if self._sealer:
                batch = self._new_post(now, state, held, self._sealer)
            else:
                batch = self._new_batch(now, state, held)
            # The values go first: a crash in between loses a value, but never reports it twice.
            self._device.keep_only(held)
            if batch:
                state.queue.append(batch)
                try:
                    state.save(self._device.folder)
                except OSError:
                    with suppress(OSError):
                        if not self._queued(self._device.state()):
                            before.save(self._device.folder)
                    raise
        return batch

    def remove(self, batch: Batch) -> bool:
        """Returns False if another process has removed the batch already."""
        with self._device.locked():
            state = self._device.state()
            queued, state.failures, state.retry_at = state.queue, 0, 0
            state.queue = [each for each in queued if each.body != batch.body]
            state.save(self._device.folder)
        return len(state.queue) < len(queued)

    def end(self, *, failed: bool, retry_after: float = 0) -> None:
        with self._device.locked():
            now, state = self._device.clock(), self._device.state()
            if failed:
                state.failures = max(state.failures, 1)
                self._back_off(now, state, state.failures, retry_after)
            elif state.failures:
                state.failures, state.retry_at = 0, 0
            else:
                return
            state.save(self._device.folder)

    def _load(self) -> tuple[float, State, Held]:
        return self._device.clock(), self._device.state(), self._device.held()

    def _tidy(self, now: float, state: State, held: Held) -> None:
        """Drops the batches and the events that will never be sent, and begins periods."""
        entries, before = held.entries, _changing_part(state)
        state.queue = [
            batch
            for batch in state.queue
            if now < batch.expires
            and not all(state.is_ended(*each) for each in batch.fingerprints.items())
        ]
        metrics, live = self._device.metrics, self._live(now)
        # Another version of the app may share the folder, and still need its lasting values.
        held.entries = {
            name: each for name, each in entries.items() if name in metrics or each.get("lasting")
        }
        for metric in metrics.values():
            if metric.lasting:
                continue
            if metric not in live:
                held.begin_period(metric)
                state.begin_period(metric)
            elif self._is_in_time(metric, now):
                _turn_period(metric, metric.window_at(now), state, held)
        state.periods &= {metric.name for metric in live if not metric.lasting}
        if held.entries != entries:
            self._device.keep_only(held)
        if _changing_part(state) != before:
            state.save(self._device.folder)

    def _live(self, now: float) -> list[Metric]:
        allowed = self._device.allowed()
        return [
            metric
            for metric in self._device.metrics.values()
            if metric.name in allowed and now >= metric.start and not metric.has_ended(now)
        ]

    def _is_in_time(self, metric: Metric, now: float) -> bool:
        """A flush acts only in the window in which it began.

        Or the collector could stall it into the next one, and get a report of an empty period.
        """
        return metric.window_at(now) == metric.window_at(self._began_at)

    def _due(self, now: float, state: State, held: Held) -> list[Metric]:
        """The metrics that owe this window a report, unless the server has ended them."""
        return [
            metric
            for metric in self._live(now)
            if (metric.lasting or metric.name in state.periods)
            and self._is_in_time(metric, now)
            and not state.has_used(metric, metric.window_at(now))
            and is_chosen(metric, metric.window_at(now), state.secret)
            and has_report(metric, state, held)
        ]

    def _sendable(self, now: float, state: State, held: Held) -> list[Metric]:
        due = self._due(now, state, held)
        return [each for each in due if not state.is_ended(each.name, each.fingerprint)]

    def _has_work(self, now: float, state: State, held: Held) -> bool:
        return bool(self._queued(state) or self._sendable(now, state, held))

    def _queued(self, state: State) -> list[Batch]:
        """What was made for another relay or key, or for a collector, waits until it expires."""
        own = [each for each in state.queue if each.route == self._device.manifest.route]
        return own if own and self._device.may_use_route() else []

    def _should_ask(self, now: float, state: State, held: Held) -> bool:
        window_at = self._shortest.window_at
        has_asked = state.asked_at is not None and window_at(state.asked_at) == window_at(now)
        may_come_back = any(state.is_ended(each.name, each.fingerprint) for each in self._live(now))
        return not has_asked and (may_come_back or bool(self._due(now, state, held)))

    def _new_batch(self, now: float, state: State, held: Held) -> Batch | None:
        reports: list[bytes] = []
        metrics = []
        # An old answer may be this device's alone, and the gaps in a batch would then mark it.
        shows_old_answer = bool(state.ended and not state.is_answered) or now < state.apart_until
        for metric in self._sendable(now, state, held):
            goes_alone = self._separate_metrics or shows_old_answer or metric.goes_alone
            if goes_alone and reports:
                continue
            window, (sent, payload) = metric.window_at(now), _take_report(metric, state, held)
            reports.append(
                wire.report_bytes(metric.name, metric.fingerprint, window, sent, payload)
            )
            metrics.append(metric)
            if goes_alone or sum(map(len, reports)) >= _FULL_BATCH_BYTES:
                break
        if not reports:
            return None
        return self._counted(wire.batch_bytes(reports, os.urandom(16)), metrics, now, state)

    def _new_post(self, now: float, state: State, held: Held, sealer: Sealer) -> Batch | None:
        """All that is due. Nothing is stored yet, so a failure to seal uses up nothing."""
        metrics = self._sendable(now, state, held)
        parts = [
            sealer.part(each, each.window_at(now), *_take_report(each, state, held))
            for each in metrics
        ]
        return self._counted(sealer.post(parts), metrics, now, state) if parts else None

    def _counted(self, body: bytes, metrics: list[Metric], now: float, state: State) -> Batch:
        for metric in metrics:
            state.use(metric.name, metric.window_at(now))
            if not metric.lasting:
                state.begin_period(metric)
        fingerprints = {each.name: each.fingerprint for each in metrics}
        expires = max(each.window_at(now) + each.window + each.lateness for each in metrics)
        return Batch(body, fingerprints, expires, self._device.manifest.route)

    def _back_off(self, now: float, state: State, failures: int, retry_after: float) -> None:
        longest = min(2 ** min(failures - 1, 30), _LONGEST_BACKOFF, self._shortest.window)
        wait = longest * (1 + FRESH.uniforms(1)[0]) / 2 if failures > 0 else 0
        state.failed_at, state.retry_at = now, now + wait + min(retry_after, _LONGEST_RETRY_AFTER)


def _changing_part(state: State) -> object:
    return len(state.queue), state.segments.copy(), state.periods.copy(), state.used.copy()


def is_chosen(metric: Metric, window: int, secret: bytes) -> bool:
    """Whether this is the one window of its block in which the device answers."""
    block, place = divmod((window - metric.start) // metric.window, metric.one_in)
    # Without the fingerprint, so that an upgrade cannot add a second answer to a block.
    return Memory(secret, metric.name, 0).coins("one_in", block).below(metric.one_in) == place


def _turn_period(metric: Metric, window: int, state: State, held: Held) -> None:
    """Begins a period where no report will. No value decides that, unless the metric is optional.

    An ended metric goes through its periods like any other, so no answer can shorten one.
    """
    is_free = not state.has_used(metric, window)
    is_skipped = is_free and (
        not is_chosen(metric, window, state.secret)
        or state.is_ended(metric.name, metric.fingerprint)
        or (state.sent_segment(metric) is None and not state.waiting_for(metric))
    )
    if metric.name not in state.periods or is_skipped:
        if is_free:
            state.use(metric.name, window)
    elif not metric.optional or held.was_recorded(metric):
        return
    held.begin_period(metric)
    state.begin_period(metric)


def has_report(metric: Metric, state: State, held: Held) -> bool:
    has_value = not metric.optional or held.was_recorded(metric)
    return bool(state.waiting_for(metric)) or (has_value and state.sent_segment(metric) is not None)


def _take_report(metric: Metric, state: State, held: Held) -> tuple[str, wire.Payload]:
    """The segment and the randomized fields. Behind a carried-over report, a held value waits."""
    waiting = state.waiting_for(metric)
    state.waiting.pop(metric.name, None)
    if waiting:
        payload = wire.Payload(waiting.cohort, waiting.position, waiting.bits, waiting.indexes)
        return metric.segment_for(waiting.segment) or "", payload
    payload = randomizers.randomize(metric, held.value_of(metric), state.secret)
    if not metric.lasting:
        held.begin_period(metric)
    return state.sent_segment(metric) or "", payload
