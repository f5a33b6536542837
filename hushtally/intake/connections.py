"""Keeps a server's connections below its limit of open files."""

import asyncio
import logging
import time
from collections import OrderedDict

from hushtally.intake.overload import Overload

_REPEAT_SECONDS = 60
_log = logging.getLogger(__name__)


class Connections:
    """Makes room for a new connection by dropping the one that has kept us waiting longest.

    The wait is for a whole request, so a sender gains nothing by trickling bytes.
    """

    def __init__(self, most: int, overload: Overload) -> None:
        self._most, self._overload = most, overload
        self._since: OrderedDict[asyncio.Transport, float] = OrderedDict()  # the longest first
        self._quiet_until = 0.0

    def add(self, transport: asyncio.Transport) -> None:
        now = time.monotonic()
        if len(self._since) >= self._most:
            oldest, since = self._since.popitem(last=False)
            oldest.abort()  # `close` would wait for a sender that does not read
            self._overload.note_dropped(now - since)
            if now >= self._quiet_until:
                self._quiet_until = now + _REPEAT_SECONDS
                _log.warning(
                    "%d connections are open, which is all that there is room for, so the longest "
                    "idle or stalled ones are dropped. The limit of open files (ulimit -n) sets "
                    "this bound",
                    self._most,
                )
        self._since[transport] = now

    def renew(self, transport: asyncio.Transport) -> None:
        """Its sender has made real progress, so it goes to the back of the line."""
        if transport in self._since:
            self._since[transport] = time.monotonic()
            self._since.move_to_end(transport)

    def remove(self, transport: asyncio.Transport) -> None:
        self._since.pop(transport, None)
