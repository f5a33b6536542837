"""Whether a server turns devices away for lack of room."""

import logging
import math
import time

_PROMPT_SECONDS = 1
_LASTING_SECONDS = 2
_CALM_SECONDS = 5
_log = logging.getLogger(__name__)


class Overload:
    """A spell of refusals. It ends once there has been none for five seconds."""

    def __init__(self, server: str = "collector") -> None:
        self.server = server
        self._first = self._last = self._last_refusal = -math.inf  # on the monotonic clock

    def note_refusal(self) -> None:
        """A request was answered with 503."""
        self._last_refusal = time.monotonic()
        self._extend()

    def note_dropped(self, waited: float) -> None:
        """An unfinished request gave way to another. Only a recent one may be a device's."""
        if waited < _PROMPT_SECONDS:
            self._extend()

    @property
    def is_lasting(self) -> bool:
        """One request, or one burst, never makes this true."""
        is_current = time.monotonic() - self._last < _CALM_SECONDS
        return is_current and self._last - self._first >= _LASTING_SECONDS

    @property
    def problem(self) -> str | None:
        if self.is_lasting or time.monotonic() - self._last_refusal < _CALM_SECONDS:
            return f"the {self.server} is overloaded, and is turning requests away"
        return None

    def _extend(self) -> None:
        now, was_lasting = time.monotonic(), self.is_lasting
        if now - self._last >= _CALM_SECONDS:
            self._first = now
        self._last = now
        if self.is_lasting and not was_lasting:
            _log.error("%s; add capacity, or limit senders at the proxy", self.problem)
