"""What aiohttp has no public way to do: a deadline for headers, and answering a half-closed socket.

Check this module when upgrading aiohttp. tests/collect/test_aiohttp_internals.py covers each use.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, cast

from aiohttp import StreamReader, web

from hushtally.intake.connections import Connections


class Connection(web.RequestHandler):
    """Gives a sender `server.timeout` seconds for its headers, and answers one that hangs up."""

    def __init__(self, server: "Server", **settings: Any) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **settings)
        self._server = server
        self._deadline: asyncio.TimerHandle | None = None
        self._body: StreamReader | None = None
        self._sender_hung_up = self._has_sent_data = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._counted = cast(asyncio.Transport, transport)  # aiohttp forgets it before it is closed
        self._server.line.add(self._counted)
        self._await_headers()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._end_deadline()
        self._server.line.remove(self._counted)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if data and self._body is None:
            self._has_sent_data = True
            if self._deadline is None:
                self._await_headers()
        super().data_received(data)

    def eof_received(self) -> bool:  # type: ignore[override]
        self._sender_hung_up = True
        self._end_if_hung_up()
        return True  # it may still be listening

    def handle_error(self, *args: Any, **kw: Any) -> web.StreamResponse:
        """Counts aiohttp's own answer to a request that is not HTTP."""
        response = super().handle_error(*args, **kw)
        self._server.answered[response.status] += 1
        return response

    def set_request(self, body: StreamReader | None) -> None:
        """Call it with the body once the headers have arrived, and with None once answered."""
        self._body, self._has_sent_data = body, False
        self._server.line.renew(self._counted)
        self._end_deadline()
        self._end_if_hung_up()

    def _end_if_hung_up(self) -> None:
        if self._sender_hung_up and self._body is None:  # a whole request may be about to begin
            self._close_after(0.05, HTTPStatus.BAD_REQUEST, "the headers were cut off")
        elif self._sender_hung_up and self._body and not self._body.is_eof():
            self._body.set_exception(ConnectionResetError())

    def _await_headers(self) -> None:
        late = f"the headers took over {self._server.timeout:g} s to arrive"
        self._close_after(self._server.timeout, HTTPStatus.REQUEST_TIMEOUT, late)

    def _close_after(self, seconds: float, status: HTTPStatus, cause: str) -> None:
        self._end_deadline()
        loop = asyncio.get_running_loop()
        self._deadline = loop.call_later(seconds, self._answer_and_close, status, cause)

    def _end_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _answer_and_close(self, status: HTTPStatus, cause: str) -> None:
        if self._has_sent_data and self.transport:  # an idle connection has asked nothing
            self._server.answered[status.value] += 1
            self.transport.write(
                f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\n"
                f"Content-Type: text/plain\r\nContent-Length: {len(cause) + 1}\r\n\r\n"
                f"{cause}\n".encode()
            )
        self.force_close()


class Server(web.Server):
    """A server that never logs a request, and closes a connection after any error status.

    A sender has `timeout` seconds for its headers, and `idle_timeout` seconds to begin another
    request. `logger` gets aiohttp's own messages. `answered` counts the answers by status.
    Servers of one process share a `line`.
    """

    def __init__(
        self,
        answer: Callable[[web.BaseRequest], Awaitable[web.Response]],
        timeout: float,
        idle_timeout: float,
        logger: logging.Logger,
        line: Connections,
    ) -> None:
        super().__init__(self._handle)
        self._answer, self.timeout, self.line = answer, timeout, line
        self._settings = {"keepalive_timeout": idle_timeout, "logger": logger, "access_log": None}
        self.answered: Counter[int] = Counter()

    def __call__(self) -> Connection:
        return Connection(self, auto_decompress=False, lingering_time=2, **self._settings)

    async def _handle(self, request: Any) -> web.Response:
        request.protocol.set_request(request.content)
        response = await self._answer(request)
        self.answered[response.status] += 1
        if response.status >= 400:
            response.force_close()
        else:
            request.protocol.set_request(None)
        return response
