"""A device's consent and its files, behind one lock."""

from __future__ import annotations

import atexit
import json
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from . import consent
from .folder import CONSENT, FORMAT_VERSION, REFUSAL, SECRET, STATE, VALUES, Folder
from .held import Held, Late
from .manifest import Manifest, Metric
from .state import State

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOCK_SECONDS = 2
_RECORDING_LOCK_SECONDS = 0.25
_MOST_UNSAVED = 1000


class NotEnabledError(Exception):
    """The person has not agreed, or has withdrawn, perhaps in another process."""


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false")


class Device:
    """Every method but the properties may raise OSError, and then has sent and counted nothing."""

    def __init__(self, manifest: Manifest, folder: Folder, clock: Callable[[], float]) -> None:
        self.manifest, self.metrics = manifest, manifest.metrics
        self.folder, self.clock = folder, clock
        self._segments: dict[str, str] = {}  # as this process set them, also before consent
        self._saved_segments: dict[str, str] = {}
        self._settings: dict[str, dict[str, Any]] = {}  # likewise, as entries of `Held`
        self._unsaved: deque[Callable[[Held], None]] = deque(maxlen=_MOST_UNSAVED)
        self.late: Late | None = None  # while a flush of this process runs
        self._is_failing = self._saves_at_exit = False
        self.is_withdrawn = False  # while the consent cannot be removed from the folder
        self._process = os.getpid()
        self._thread = threading.local()

    @property
    def is_enabled(self) -> bool:
        if self.is_withdrawn:
            with suppress(OSError):
                self.disable()
            return False
        return self._may_store and self.folder.has(CONSENT)

    @property
    def _may_store(self) -> bool:
        return not is_set("DO_NOT_TRACK") and self.folder.is_usable

    @property
    def consent(self) -> str:
        if not self.is_enabled:
            was_asked = self.is_withdrawn or self.folder.has(REFUSAL) or self.folder.has(SECRET)
            return "unasked" if self._may_store and not was_asked else "declined"
        with suppress(OSError, NotEnabledError):
            if not self._binds_consent():
                return "given" if consent.covers(self._agreed(), self.manifest) else "outdated"
            with self.locked(_RECORDING_LOCK_SECONDS):
                pass  # which binds it
        return "given"

    def allowed(self) -> set[str]:
        """The metrics that the consent covers. The caller holds the lock."""
        return consent.allowed(self._agreed(), self.manifest)

    def may_use_route(self) -> bool:
        """Whether the consent is for this manifest's way of sending."""
        return consent.has_route(self._agreed(), self.manifest)

    def _binds_consent(self) -> bool:
        """An empty file is from a library that stored no bounds, and that knew no relay."""
        return not self.manifest.relay and self.folder.read(CONSENT) == b""

    def _agreed(self) -> dict[str, Any]:
        """The stored bounds. There are none in a file that is damaged or from a later version."""
        with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):
            agreed: dict[str, Any] = json.loads(self.folder.read(CONSENT) or b"")
            if agreed.pop("format_version") == FORMAT_VERSION:
                return agreed
        return {}

    def _agree(self) -> None:
        self._stored_state()  # which fails in a later library's folder
        if self._agreed() != (bounds := consent.bounds_of(self.manifest)):
            self.folder.write_json(CONSENT, bounds, durable=True)

    def enable(self, earlier_state: Callable[[], State | None]) -> None:
        if not self._may_store:
            return
        self.folder.create()
        is_new = not (self.folder.has(SECRET) or self.folder.has(STATE))
        carried = earlier_state() if is_new else None
        with self.folder.locked(_LOCK_SECONDS):
            if self.is_withdrawn or not self.folder.has(CONSENT):
                if self.folder.read(SECRET) is None and self.folder.read(STATE) is None:
                    State.create(self.folder, carried)
                else:
                    self._forget()  # a `disable` may have been cut short
                self._unsaved.clear()
            self._agree()
            self.is_withdrawn = False
            self.folder.remove(REFUSAL)
            self.state()
            if self._settings:
                held = self.held()
                held.save(self.folder)
                self._settle(held)

    def disable(self) -> None:
        self.late = None
        self._unsaved.clear()
        if not self.folder.is_usable:
            self.is_withdrawn = self.folder.has(CONSENT)
            return
        self.is_withdrawn = True
        was_used = self.folder.has(CONSENT) or self.folder.has(SECRET)
        # Removing a file needs no lock and no free space.
        self.folder.remove(CONSENT)
        self.is_withdrawn = False
        self.folder.remove(VALUES)
        with suppress(OSError):  # a secret without consent also shows the refusal
            if not is_set("DO_NOT_TRACK"):
                self.folder.create()
            self.folder.write(REFUSAL, b"", durable=False)
        if was_used:
            self.folder.sync()
            with self.folder.locked(_LOCK_SECONDS):
                # Again, since a process that held the lock may have been storing its bounds.
                self.folder.remove(CONSENT)
                self._forget()

    def _forget(self) -> None:
        self.folder.remove(VALUES)
        state = self._stored_state()
        if state.queue or state.waiting or state.segments or state.periods:
            state.queue, state.waiting, state.segments, state.periods = [], {}, {}, set()
            state.save(self.folder)

    def set_segment(self, metric: Metric, segment: str) -> None:
        """If it cannot be saved now, the next `state` saves it."""
        self._segments[metric.name] = segment
        self._saved_segments.pop(metric.name, None)
        self._save_soon(self.state)

    def record(self, metric: Metric, change: Callable[[Held], None]) -> None:
        """If the change cannot be saved now, it waits in memory and is saved with the next one.

        It must never save a segment, or the segment would show that something was recorded.
        """
        if metric.lasting or metric.fixed:
            self._note_setting(metric, change)
        self._check_enabled()
        late = None if metric.lasting else self.late
        self._unsaved.append(late.noting(metric.name, change) if late else change)
        self._save_soon(self._save_values)

    def _note_setting(self, metric: Metric, change: Callable[[Held], None]) -> None:
        """An app sets these at its start, and the person may agree later, or withdraw and agree.

        The default would then be reported, and a later change would show that it was not true.
        """
        noted = Held({metric.name: dict(self._settings.get(metric.name, {}))})
        change(noted)
        if not metric.lasting:
            noted.begin_period(metric)
        self._settings.update(noted.entries)

    def begin_flush(self) -> None:
        with suppress(NotEnabledError):
            self._check_enabled()
            self.late = Late()

    def _save_soon(self, save: Callable[[], object]) -> None:
        # A signal handler may record in the middle of its own thread's work on the files.
        if getattr(self._thread, "has_lock", False):
            self._retry_at_exit()
            return
        try:
            with self.locked(0 if self._is_failing else _RECORDING_LOCK_SECONDS):
                save()
        except OSError:
            self._retry_at_exit()
            self._is_failing = True
            raise
        self._is_failing = False

    def _retry_at_exit(self) -> None:
        if not self._saves_at_exit:
            self._saves_at_exit = True
            atexit.register(self._save_at_exit)

    def _save_at_exit(self) -> None:
        with suppress(Exception, KeyboardInterrupt), self.locked(0.1):
            self._save_values()

    def _save_values(self) -> None:
        while self._unsaved:
            held = self.held()
            held.save(self.folder)
            self._settle(held)

    @contextmanager
    def locked(self, patience: float | None = None) -> Iterator[None]:
        """Raises NotEnabledError unless the person agrees at this moment."""
        self._check_enabled()
        with self.folder.locked(_LOCK_SECONDS if patience is None else patience):
            self._check_enabled()
            self._thread.has_lock = True
            try:
                if self._binds_consent():
                    self._agree()
                yield
            finally:
                self._thread.has_lock = False

    def state(self) -> State:
        """The state, with this process's segments saved in it. The caller holds the lock."""
        state = self._stored_state()
        unsaved = {
            name: segment
            for name, segment in self._segments.copy().items()
            if self._saved_segments.get(name) != segment or name not in state.segments
        }
        changes = [state.set_segment(*each) for each in unsaved.items()]
        if any(changes):
            state.save(self.folder)
        self._saved_segments.update(unsaved)
        return state

    def _stored_state(self) -> State:
        return State.load(self.folder, self.clock(), self.metrics.values())

    def held(self) -> Held:
        """The values, with this process's unsaved changes. The caller holds the lock."""
        held = Held.load(self.folder)
        held.changes, held.late = list(self._unsaved.copy()), self.late or Late()
        for change in held.changes:
            change(held)
        for name, entry in self._settings.copy().items():
            held.entries.setdefault(name, dict(entry))
        return held

    def keep_only(self, held: Held) -> None:
        """Stores these values, or else none: their size must not decide whether a report leaves.

        What cannot be stored waits in memory, or a lasting value would give way to the default.
        """
        try:
            held.save(self.folder, durable=True)
        except OSError:
            self.folder.remove(VALUES)
            self.folder.sync()
            self._settle(held)
            self._unsaved.appendleft(held.restoring())
            self._retry_at_exit()
        else:
            self._settle(held)

    def _settle(self, held: Held) -> None:
        for change in held.changes:
            if self._unsaved and self._unsaved[0] is change:
                self._unsaved.popleft()

    def _check_enabled(self) -> None:
        if self._process != os.getpid():  # the parent saves its own changes
            self._process, self.late = os.getpid(), None
            self._unsaved.clear()
        if not self.is_enabled:
            self._unsaved.clear()
            raise NotEnabledError
