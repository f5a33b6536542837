"""The device of a client for an app's unit tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy

from . import forking
from .device import Device, NotEnabledError
from .folder import Folder
from .held import Held
from .manifest import Manifest, Metric
from .state import State


class DeviceInMemory(Device):
    """It begins with consent, and its one period never ends."""

    def __init__(self, manifest: Manifest, folder: Folder, clock: Callable[[], float]) -> None:
        super().__init__(manifest, folder, clock)
        self._has_agreed, self._held, self._state = True, Held({}), State(b"")

    @property
    def is_enabled(self) -> bool:
        return self._has_agreed

    @property
    def consent(self) -> str:
        return "given" if self._has_agreed else "declined"

    def enable(self, earlier_state: Callable[[], State | None]) -> None:
        self._has_agreed = True

    def disable(self) -> None:
        self._has_agreed, self._held = False, Held({})

    def set_segment(self, metric: Metric, segment: str) -> None:
        self._state.set_segment(metric.name, segment)

    def record(self, metric: Metric, change: Callable[[Held], None]) -> None:
        with self.locked():
            change(self._held)

    @contextmanager
    def locked(self, patience: float | None = None) -> Iterator[None]:
        with forking.locking:
            if not self._has_agreed:
                raise NotEnabledError
            yield

    def state(self) -> State:
        return self._state

    def held(self) -> Held:
        return Held(deepcopy(self._held.entries))
