"""The collector's HTTP routes. A batch is acknowledged only once it is stored durably."""

import asyncio
import logging
import os
import signal
import time
import traceback
from collections.abc import Callable
from typing import Any, Protocol

from aiohttp import web

from hushtally.collect.aiohttp_internals import SENDER_ERRORS, Server, invite_body
from hushtally.errors import HushtallyError, UsageError
from hushtally.wire import ReportBatch
from hushtally.wire.batches import parse_batch

_REPEAT_SECONDS = 60
_log = logging.getLogger(__name__)


class TooLargeError(HushtallyError):
    """A batch that the sink will never take, though it takes smaller ones."""


class Sink(Protocol):
    """Where the collector stores batches: a folder or a Kafka topic."""

    async def store(self, batch: ReportBatch) -> None:
        """Sets `received`, and returns once the batch is durable. Raises HushtallyError if not."""

    async def run_in_background(self) -> None:
        """Does the sink's background work until it is cancelled."""

    @property
    def problem(self) -> str | None: ...

    def close(self) -> None: ...


class _ErrorLog:
    """Logs an error's type and place, but not its message, which may quote the request."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def add(self, error: BaseException) -> None:
        trace = "".join(traceback.format_tb(error.__traceback__)) + type(error).__qualname__
        if isinstance(error, OSError) and isinstance(error.errno, int):
            trace += f": {os.strerror(error.errno)}"
        if (now := time.monotonic()) >= self._quiet_until.get(trace, now):
            self._quiet_until[trace] = now + _REPEAT_SECONDS
            _log.error(
                "an unexpected error occurred; its message is withheld for privacy:\n%s", trace
            )

    def add_from_loop(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if error := context.get("exception"):
            self.add(error)


class _Routes:
    """Answers requests. The status is 200 only once the sink has stored the batch durably."""

    def __init__(self, sink: Sink, max_body: int, timeout: float, errors: _ErrorLog) -> None:
        self._sink, self._max_body, self._timeout, self._errors = sink, max_body, timeout, errors

    async def answer(self, request: web.BaseRequest) -> web.Response:
        try:
            status, text = await self._route(request)
        except Exception as error:
            self._errors.add(error)
            status, text = 500, "the collector failed; send the same bytes again later"
        return web.Response(status=status, text=text + "\n")

    async def _route(self, request: web.BaseRequest) -> tuple[int, str]:
        if request.path == "/health" and request.method in ("GET", "HEAD"):
            return (503, self._sink.problem) if self._sink.problem else (200, "ok")
        if request.path not in ("/", "/v1/reports"):
            return 404, "there is no such path; POST a ReportBatch to /v1/reports"
        if request.method != "POST":
            return 405, "this method is not allowed; POST a ReportBatch"
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            return 415, "compression is not supported; send the batch uncompressed"
        try:
            async with asyncio.timeout(self._timeout):
                body = await self._read(request)
        except TimeoutError:
            return (
                408,
                f"the body was cut off or malformed, or took over {self._timeout:g} s to arrive",
            )
        except SENDER_ERRORS:
            return 400, "the body was cut off or malformed"
        if body is None:
            return 413, f"the body is too large: the limit is {self._max_body} bytes"
        batch = parse_batch(body)
        if batch is None:
            return 400, "the body is unparsable: it is not a ReportBatch, or was cut off"
        if not batch.reports:
            return 400, "the batch holds no reports"
        try:
            await self._sink.store(batch)
        except TooLargeError as error:
            return 413, str(error)
        except HushtallyError:
            return 503, "the batch could not be stored; send the same bytes again later"
        return 200, "stored"

    async def _read(self, request: web.BaseRequest) -> bytes | None:
        """Returns the body, or None as soon as it is known to be over the limit."""
        if (request.content_length or 0) > self._max_body:
            return None
        invite_body(request)
        body = bytearray()
        async for piece in request.content.iter_any():
            body += piece
            if len(body) > self._max_body:
                return None
        return bytes(body)


async def serve(
    sink: Sink, host: str, port: int, max_body: int, timeout: float, ready: Callable[[str], None]
) -> None:
    """Serves until SIGINT or SIGTERM, or until the sink's background work ends.

    It calls `ready` with its URL once it listens. A sender has `timeout` seconds for its headers,
    and as long again for its body.
    """
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    errors = _ErrorLog()
    server = Server(_Routes(sink, max_body, timeout, errors).answer, timeout, errors.add)
    asyncio.get_running_loop().set_exception_handler(errors.add_from_loop)
    runner = web.ServerRunner(server, shutdown_timeout=5)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    background = asyncio.create_task(sink.run_in_background())
    background.add_done_callback(lambda _: stopping.set())
    ready(f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}/v1/reports")
    await stopping.wait()
    await runner.cleanup()
    if not background.cancel():
        background.result()
