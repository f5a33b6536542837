"""What every request meets before its route: methods, CORS, and the limits on its body."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from aiohttp import web

from hushtally.base.listening import listen
from hushtally.errors import HushtallyError
from hushtally.intake.addresses import Senders
from hushtally.intake.aiohttp_internals import Server
from hushtally.intake.capacity import SMALL_BYTES, BusyError, Capacity
from hushtally.intake.cors import Origins
from hushtally.intake.error_log import SENDER_ERRORS, ErrorLog
from hushtally.intake.manifest_check import MalformedCheckError
from hushtally.intake.overload import Overload

# A status, with a line of text, a protobuf message's bytes, or JSON.
Answer = tuple[int, str | bytes | dict[str, Any]]
_RETRY_AFTER_SECONDS = 5


class Door(ABC):
    """Answers the requests of one port."""

    usage: str  # what to do instead of a request that has no route
    posted: str  # what a device's body is called

    def __init__(
        self, origins: Origins, max_body: int, timeout: float, overload: Overload, errors: ErrorLog
    ) -> None:
        self._origins, self._max_body, self._timeout = origins, max_body, timeout
        self._overload, self._errors = overload, errors
        self._capacity, self._senders = Capacity(overload), Senders()

    @abstractmethod
    def methods_of(self, path: str) -> tuple[str, ...]:
        """Empty for a path that does not exist."""

    @abstractmethod
    async def route(self, request: web.BaseRequest) -> Answer:
        """Gets only requests whose path, method and origin are allowed."""

    def failure(self, error: Exception) -> Answer:
        again = "send the same bytes again later"
        if isinstance(error, MalformedCheckError):
            return 400, str(error)
        if isinstance(error, BusyError):
            self._overload.note_refusal()
            return 503, f"the {self._overload.server} is busy; {again}"
        if isinstance(error, HushtallyError):
            return 503, f"the {self.posted} could not be stored; {again}"
        self._errors.add(error)
        return 500, f"the {self._overload.server} failed; {again}"

    async def answer(self, request: web.BaseRequest) -> web.Response:
        origin = request.headers.get("Origin")
        try:
            status, content = self._early_answer(request, origin) or await self.route(request)
        except Exception as error:
            status, content = self.failure(error)
        headers = self._origins.headers(origin, preflight=request.method == "OPTIONS")
        if status in (429, 503):
            headers["Retry-After"] = str(_RETRY_AFTER_SECONDS)
        elif status in (204, 405):
            headers["Allow"] = ", ".join(self.methods_of(request.path))
        if isinstance(content, bytes):
            headers["Content-Type"] = "application/x-protobuf"
            return web.Response(status=status, body=content, headers=headers)
        if isinstance(content, dict):
            headers |= {"Content-Type": "application/json", "Cache-Control": "no-store"}
            content = json.dumps(content)
        text = content + "\n" if content else None
        return web.Response(status=status, text=text, headers=headers)

    def _early_answer(self, request: web.BaseRequest, origin: str | None) -> Answer | None:
        if not (methods := self.methods_of(request.path)):
            return 404, f"there is no such path; {self.usage}"
        if request.method not in methods:
            return 405, f"this method is not allowed; {self.usage}"
        # A browser sends an untyped post without asking first, so headers alone would not stop it.
        if not self._origins.allows(origin):
            return 403, "pages on this origin may not post; name it with --allow-origin"
        return (204, "") if request.method == "OPTIONS" else None

    def address_of(self, request: web.BaseRequest) -> bytes | None:
        forwarded_for = request.headers.getall("X-Forwarded-For", ())
        return self._senders.address_of(request.remote, forwarded_for)

    def capacity_for(self, request: web.BaseRequest) -> Capacity:
        return self._capacity

    async def receive(
        self, request: web.BaseRequest, use: Callable[[web.BaseRequest, bytes], Awaitable[Answer]]
    ) -> Answer:
        """Reads the body within the limits, and gives it to `use` once there is room."""
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            return 415, f"compression is not supported; send the {self.posted} uncompressed"
        capacity = self.capacity_for(request)
        with capacity.holding(request.content) as grow_to:
            try:
                async with asyncio.timeout(self._timeout):
                    body = await self._read(request, grow_to)
            except TimeoutError:
                late = f"took over {self._timeout:g} s to arrive"
                return 408, f"the body was cut off or malformed, or {late}"
            except SENDER_ERRORS:
                return 400, "the body was cut off or malformed"
            if body is None:
                return 413, f"the body is too large: the limit is {self._max_body} bytes"
            if len(body) <= SMALL_BYTES:
                with capacity.small_batch():
                    return await use(request, body)
            async with capacity.parsing(len(body), self._timeout):
                return await use(request, body)

    async def _read(self, request: web.BaseRequest, grow_to: Callable[[int], None]) -> bytes | None:
        """Returns the body, or None as soon as it is known to be over the limit."""
        if (request.content_length or 0) > self._max_body:
            return None
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        async for piece in request.content.iter_any():
            body += piece
            if len(body) > self._max_body:
                return None
            grow_to(len(body))
        return bytes(body)


async def open_port(server: Server, host: str, port: int, listeners: AsyncExitStack) -> str:
    """Listens until `listeners` is closed, and returns the URL without a path."""
    runner = web.ServerRunner(server, shutdown_timeout=5)
    await runner.setup()
    listeners.push_async_callback(runner.cleanup)
    return await listen(runner, host, port)
