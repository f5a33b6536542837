"""The collector's HTTP routes. A batch is acknowledged only once it is stored durably."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiohttp import web

from hushtally.base.limits import IDLE_SECONDS
from hushtally.base.times import LATEST
from hushtally.collect.admission import Admission, OverLimitError
from hushtally.collect.ended import ended_fingerprints
from hushtally.collect.live_config import LiveConfig
from hushtally.collect.sink import Sink, TooLargeError, problem_of
from hushtally.errors import HushtallyError
from hushtally.ingest.excess import may_have_marks, remove_marks
from hushtally.intake.addresses import Senders
from hushtally.intake.capacity import SMALL_BYTES, BusyError, Capacity
from hushtally.intake.cors import Origins
from hushtally.intake.error_log import SENDER_ERRORS, ErrorLog
from hushtally.wire.batches import parse_batch

if TYPE_CHECKING:
    from hushtally.collect.counting import ReportCounter

_RETRY_AFTER_SECONDS = 5
_METHODS = {
    "/health": ("GET", "HEAD", "OPTIONS"),
    "/v1/ended": ("GET", "HEAD", "OPTIONS"),
    "/v1/reports": ("POST", "OPTIONS"),
    "/": ("POST", "OPTIONS"),
}


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Which requests the collector takes."""

    config: LiveConfig
    origins: Origins
    max_body: int
    timeout: float  # seconds for the headers, again for the body, and again for its turn
    idle_timeout: float = IDLE_SECONDS  # between two requests on one connection


class Routes:
    """Answers requests. The status is 200 only once the sink has stored the batch durably."""

    def __init__(self, sink: Sink, rules: Rules, errors: ErrorLog) -> None:
        self._sink, self._rules, self._errors = sink, rules, errors
        self._capacity = Capacity(sink.overload)
        self._senders, self._admission = Senders(), Admission(rules.config.current)
        self.counter: ReportCounter | None = None  # gets each new batch

    def _failure(self, error: Exception) -> tuple[int, str]:
        if isinstance(error, BusyError):
            self._sink.overload.note_refusal()
            return 503, "the collector is busy; send the same bytes again later"
        if isinstance(error, OverLimitError):
            return 429, "this address has sent too many excess or invalid reports; try again later"
        if isinstance(error, TooLargeError):
            return 413, str(error)
        if isinstance(error, HushtallyError):
            return 503, "the batch could not be stored; send the same bytes again later"
        self._errors.add(error)
        return 500, "the collector failed; send the same bytes again later"

    async def answer(self, request: web.BaseRequest) -> web.Response:
        try:
            status, text = await self._route(request)
        except Exception as error:
            status, text = self._failure(error)
        origin = request.headers.get("Origin")
        headers = self._rules.origins.headers(origin, preflight=request.method == "OPTIONS")
        if status in (429, 503):
            headers["Retry-After"] = str(_RETRY_AFTER_SECONDS)
        elif status in (204, 405):
            headers["Allow"] = ", ".join(_METHODS[request.path])
        elif (status, request.path) == (200, "/v1/ended"):
            headers |= {"Content-Type": "application/json", "Cache-Control": "no-store"}
        return web.Response(status=status, text=text + "\n" if text else None, headers=headers)

    async def _route(self, request: web.BaseRequest) -> tuple[int, str]:
        if request.path not in _METHODS:
            return 404, "there is no such path; POST a ReportBatch to /v1/reports"
        if request.method not in _METHODS[request.path]:
            return 405, "this method is not allowed; POST a ReportBatch to /v1/reports"
        # A browser sends an untyped post without asking first, so headers alone would not stop it.
        if not self._rules.origins.allows(request.headers.get("Origin")):
            return 403, "pages on this origin may not post; name it with --allow-origin"
        if request.method == "OPTIONS":
            return 204, ""
        if request.path == "/health":
            problem = problem_of(self._sink)
            return (503, problem) if problem else (200, "ok")
        if request.path == "/v1/ended":
            ended = ended_fingerprints(self._rules.config.current, int(time.time()))
            return 200, json.dumps({"ended": ended})
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            return 415, "compression is not supported; send the batch uncompressed"
        with self._capacity.holding(request.content) as grow_to:
            return await self._receive(request, grow_to)

    async def _receive(
        self, request: web.BaseRequest, grow_to: Callable[[int], None]
    ) -> tuple[int, str]:
        timeout = self._rules.timeout
        try:
            async with asyncio.timeout(timeout):
                body = await self._read(request, grow_to)
        except TimeoutError:
            return 408, f"the body was cut off or malformed, or took over {timeout:g} s to arrive"
        except SENDER_ERRORS:
            return 400, "the body was cut off or malformed"
        if body is None:
            return 413, f"the body is too large: the limit is {self._rules.max_body} bytes"
        if len(body) <= SMALL_BYTES:
            with self._capacity.small_batch():
                return await self._store(request, body)
        async with self._capacity.parsing(len(body), timeout):
            return await self._store(request, body)

    async def _read(self, request: web.BaseRequest, grow_to: Callable[[int], None]) -> bytes | None:
        """Returns the body, or None as soon as it is known to be over the limit."""
        if (request.content_length or 0) > self._rules.max_body:
            return None
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        async for piece in request.content.iter_any():
            body += piece
            if len(body) > self._rules.max_body:
                return None
            grow_to(len(body))
        return bytes(body)

    async def _store(self, request: web.BaseRequest, body: bytes) -> tuple[int, str]:
        batch, config = parse_batch(body), self._rules.config.current
        if batch is None:
            return 400, "the body is unparsable: it is not a ReportBatch, or was cut off"
        if not batch.reports:
            return 400, "the batch holds no reports"
        if may_have_marks(body):
            remove_marks(batch)  # only the collector may set them
        forwarded_for = request.headers.getall("X-Forwarded-For", ())
        address = self._senders.address_of(request.remote, forwarded_for)
        through = complete.through if (complete := self._sink.complete_file) else LATEST
        charges = self._admission.admit(config, batch, address, int(time.time()), through)
        try:
            is_new = await self._sink.store(batch)
        except HushtallyError:
            charges.give_back()
            raise
        if not is_new:
            charges.give_back()
        elif self.counter:
            await self.counter.add(batch.SerializeToString())
        return 200, "stored"
