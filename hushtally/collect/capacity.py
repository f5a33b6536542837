"""Bounds the memory that requests in flight take, without making small posts wait for large ones.

Parsed reports take up to 50 times the memory of their bytes, so many bodies may wait as bytes,
but only a few are parsed at a time.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

SMALL_BYTES = 2 << 10
MAX_SMALL_BATCHES = 2048
MAX_HELD_BYTES = 64 << 20
MAX_PARSED_BYTES = 1 << 20


class BusyError(Exception):
    """The collector has no room for this request at the moment."""


class Capacity:
    """Counts what the requests of one event loop hold, and raises BusyError past a limit."""

    def __init__(self) -> None:
        self._held = self._parsed = self._small_batches = 0
        self._first_in_line, self._freed = asyncio.Lock(), asyncio.Event()

    @contextmanager
    def holding(self) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with a body's size as it grows. A small body takes no room.

        Only bytes that have arrived count, so a mere `Content-Length` reserves nothing.
        """
        held = 0

        def grow_to(size: int) -> None:
            nonlocal held
            if size > SMALL_BYTES:
                if self._held + size - held > MAX_HELD_BYTES:
                    raise BusyError
                self._held += size - held
                held = size

        try:
            yield grow_to
        finally:
            self._held -= held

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
