"""Logs a server's unexpected errors without anything that a device sent."""

import asyncio
import logging
import os
import time
import traceback
from typing import Any

from aiohttp import ClientPayloadError, web
from aiohttp.http import HttpProcessingError

SENDER_ERRORS = (ConnectionError, ClientPayloadError, HttpProcessingError, web.RequestPayloadError)
_REPEAT_SECONDS = 60
_log = logging.getLogger(__name__)


class ErrorLog:
    """Logs an error's type and place, but not its message, which may quote the request."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}
        # aiohttp's own messages name the sender's address and quote its headers.
        self.for_aiohttp = logging.Logger("aiohttp", logging.ERROR)
        self.for_aiohttp.addFilter(self._add_from_aiohttp)

    def add(self, error: BaseException) -> None:
        trace = "".join(traceback.format_tb(error.__traceback__)) + type(error).__qualname__
        if isinstance(error, OSError) and isinstance(error.errno, int):
            trace += f": {os.strerror(error.errno)}"
        if (now := time.monotonic()) >= self._quiet_until.get(trace, now):
            self._quiet_until[trace] = now + _REPEAT_SECONDS
            _log.error(
                "an unexpected error occurred; its message is withheld for privacy:\n%s", trace
            )

    def _add_from_aiohttp(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if error and not isinstance(error, SENDER_ERRORS):
            self.add(error)
        return False

    def add_from_loop(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if error := context.get("exception"):
            self.add(error)
