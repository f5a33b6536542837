"""One project of a running relay. It shares no database, thread or limit with another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from hushtally.intake.storing import gather
from hushtally.relay.crowds import Crowds
from hushtally.relay.deliveries import Deliveries
from hushtally.relay.posts import Arrival, Posts
from hushtally.relay.sealing import seal_some
from hushtally.relay.store import Store
from hushtally.relay.terms import Limits
from hushtally.relay.uptime import Uptime

Result = TypeVar("Result")


class Project:
    def __init__(self, folder: Path, limits: Limits, uptime: Uptime) -> None:
        self.store, self._uptime = Store(folder), uptime
        self.crowds = Crowds(self.store, limits)
        self.posts = Posts(self.store, self.crowds, limits)
        self.deliveries = Deliveries(self.store, self.crowds)
        self._thread = ThreadPoolExecutor(1)
        self._queue: list[tuple[Arrival, asyncio.Future[None]]] = []
        self._committing: asyncio.Task[None] | None = None
        self._is_busy = False

    async def in_turn(self, work: Callable[[int], Result]) -> Result:
        """Runs it on the project's thread, with the time at which its turn comes."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, lambda: work(self._uptime.now()))

    def take(self, arrival: Arrival) -> asyncio.Future[None]:
        """Ends once the parts that were taken are durable."""
        stored: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._queue.append((arrival, stored))
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._commit_all())
        return stored

    async def _commit_all(self) -> None:
        while self._queue:
            if self._is_busy:
                await gather(self._queue)
            queue, self._queue = self._queue, []
            self._is_busy = len(queue) > 1
            await self._commit(queue)

    async def _commit(self, queue: list[tuple[Arrival, asyncio.Future[None]]]) -> None:
        failure = None
        try:
            await self.in_turn(lambda now: self.posts.take([each for each, _ in queue], now))
        except Exception as error:
            failure = error
        for _, stored in queue:
            if stored.done():  # its request was cancelled
                continue
            if failure:
                stored.set_exception(failure)
            else:
                stored.set_result(None)

    def tick(self, now: int) -> None:
        self.posts.forget_addresses()
        self.crowds.close_due(now)
        self.crowds.open_due(now)

    def work(self) -> bool:
        """Does a piece of the slow work, and returns False if there was none."""
        now = self._uptime.now()
        self.deliveries.delete_expired(now)
        return self.deliveries.make_one(now, self._uptime.down) or seal_some(
            self.store, self.crowds
        )

    def close(self) -> None:
        self._thread.shutdown()
        self.store.close()
