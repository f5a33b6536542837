"""Bounds the memory that requests in flight take, without making small posts wait for large ones.

Parsed reports take up to 50 times the memory of their bytes, so many bodies may wait as bytes,
but only a few are parsed at a time.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from aiohttp import StreamReader

from hushtally.intake.overload import Overload

SMALL_BYTES = 2 << 10
MAX_SMALL_BATCHES = 2048
MAX_HELD_BYTES = 64 << 20
MAX_PARSED_BYTES = 1 << 20


class BusyError(Exception):
    """The server has no room for this request at the moment."""


@dataclass
class _Held:
    since: float  # on the monotonic clock
    size: int = 0


class Capacity:
    """Counts what the requests of one event loop hold, and raises BusyError past a limit."""

    def __init__(self, overload: Overload) -> None:
        self._overload = overload
        self._held = self._parsed = self._small_batches = 0
        self._bodies: dict[StreamReader, _Held] = {}  # the oldest first
        self._first_in_line, self._freed = asyncio.Lock(), asyncio.Event()

    @contextmanager
    def holding(self, body: StreamReader) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with a body's size as it grows. A small body takes no room.

        Only bytes that have arrived count, so a mere `Content-Length` reserves nothing. Where room
        is short, the oldest unfinished uploads give way: reading them raises TimeoutError.
        """

        def grow_to(size: int) -> None:
            if size > SMALL_BYTES:
                held = self._bodies.setdefault(body, _Held(time.monotonic()))
                self._held += size - held.size
                held.size = size
                if self._held > MAX_HELD_BYTES:
                    self._make_room_for(body)

        try:
            yield grow_to
        finally:
            self._free(body)

    def _make_room_for(self, body: StreamReader) -> None:
        for other in [each for each in self._bodies if each is not body and not each.is_eof()]:
            self._overload.note_dropped(time.monotonic() - self._bodies[other].since)
            other.set_exception(TimeoutError())
            self._free(other)
            if self._held <= MAX_HELD_BYTES:
                return
        raise BusyError

    def _free(self, body: StreamReader) -> None:
        if held := self._bodies.pop(body, None):
            self._held -= held.size

    @contextmanager
    def small_batch(self) -> Iterator[None]:
        """Enter it for as long as a small body is parsed and stored."""
        if self._small_batches >= MAX_SMALL_BATCHES:
            raise BusyError
        self._small_batches += 1
        try:
            yield
        finally:
            self._small_batches -= 1

    @asynccontextmanager
    async def parsing(self, size: int, patience: float) -> AsyncIterator[None]:
        """Waits up to `patience` seconds for room to parse and store a body that is not small."""
        await self._wait_for_room(size, patience)
        try:
            yield
        finally:
            self._parsed -= size
            self._freed.set()

    async def _wait_for_room(self, size: int, patience: float) -> None:
        try:
            async with asyncio.timeout(patience), self._first_in_line:
                while self._parsed and self._parsed + size > MAX_PARSED_BYTES:
                    self._freed.clear()
                    await self._freed.wait()
                self._parsed += size
        except TimeoutError:
            raise BusyError from None
