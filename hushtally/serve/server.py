"""Routes each request to its cached or computed answer, and runs the server."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial

from aiohttp import web

from hushtally.base.listening import listen
from hushtally.base.open_files import room_for_connections
from hushtally.base.stopping import stop_event
from hushtally.serve import gauges
from hushtally.serve.access import Access
from hushtally.serve.answers import Answer, RefusalError, answer_of, json_answer
from hushtally.serve.endpoints import API, Endpoint, Health, page
from hushtally.serve.guards import IS_READER, STATE, add_safe_headers, guard
from hushtally.serve.openapi import description
from hushtally.serve.parameters import read_parameters
from hushtally.serve.watching import State, Watcher
from hushtally.serve.workers import DECODING, GAUGES, PAGE, Job, Workers, prepare_workers

_SCRAPE_WAIT_SECONDS = 5  # half of Prometheus's default timeout
_TRIM_SECONDS = 0.1
_PIECE_BYTES = 1 << 20
_PAGE_JOB = Job(page, {}, PAGE)
_GAUGES_JOB = Job(gauges.released_gauges, {}, GAUGES)


class _Routes:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._description = json_answer(description())

    async def page(self, request: web.Request) -> web.StreamResponse:
        state = request[STATE]
        version = state.version(), _clock(state, 3600)
        return await _send(request, await self._workers.answer(_PAGE_JOB, state.config, version))

    async def api(self, endpoint: Endpoint, request: web.Request) -> web.StreamResponse:
        arguments = read_parameters(request, endpoint.parameters)
        state, metric = request[STATE], arguments.get("metric")
        known = dict.fromkeys([*state.config.metrics, *state.versions.releases])
        for name in (metric, *arguments.get("metrics", ())):
            if name is not None and name not in known:
                cure = f"choose one of: {', '.join(known)}"
                raise RefusalError(404, f"no metric is named {name!r}; {cure}")
        decodes = any(each.decodes and each.argument in arguments for each in endpoint.parameters)
        job = Job(endpoint.compute, arguments, DECODING if decodes else endpoint.lane)
        version = state.version(metric), endpoint.seconds and _clock(state, endpoint.seconds)
        return await _send(request, await self._workers.answer(job, state.config, version))

    async def gauges(self, request: web.Request) -> web.StreamResponse:
        released = await self.released_gauges(request[STATE])
        body = released.body + gauges.overdue_gauges(released.due, time.time())
        return await _send(request, await asyncio.to_thread(answer_of, gauges.TEXT, body))

    async def released_gauges(self, state: State) -> Answer:
        """The previous ones stand in while new ones take so long that a scrape would fail."""
        version = state.version(), _clock(state, 3600)
        previous = self._workers.last_answer(_GAUGES_JOB)
        try:
            async with asyncio.timeout(_SCRAPE_WAIT_SECONDS if previous else None):
                return await self._workers.answer(_GAUGES_JOB, state.config, version)
        except TimeoutError:
            assert previous
            return previous

    async def health(self, request: web.Request) -> web.StreamResponse:
        if problem := request[STATE].early_releases:
            raise RefusalError(
                503, problem if request[IS_READER] else "give the password to see why"
            )
        return await _send(request, json_answer(Health("ok")))

    async def openapi(self, request: web.Request) -> web.StreamResponse:
        return await _send(request, self._description)


def _clock(state: State, seconds: int) -> Hashable:
    """Changes after this many seconds at most, and whenever a window starts or closes."""
    now = int(time.time())
    return now // seconds, *(
        metric.windows.containing(now - delay)
        for metric in state.config.metrics.values()
        for delay in (0, metric.windows.lateness)
    )


async def _send(request: web.Request, answer: Answer) -> web.StreamResponse:
    # The tag is weak because it stands for the plain and the compressed body alike.
    headers = {"ETag": f'W/"{answer.etag}"', "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    if any(each.value in (answer.etag, "*") for each in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    body = answer.body
    if _takes_gzip(request.headers.get("Accept-Encoding", "")):
        body, headers["Content-Encoding"] = answer.gzipped, "gzip"
    response = web.StreamResponse(headers={**headers, "Content-Type": answer.content_type})
    response.content_length = len(body)
    with suppress(ConnectionError):  # the reader left
        await response.prepare(request)
        # In pieces, so that a slow reader does not hold a copy of the whole body.
        for start in range(0, 0 if request.method == "HEAD" else len(body), _PIECE_BYTES):
            await response.write(memoryview(body)[start : start + _PIECE_BYTES])
    return response


def _takes_gzip(header: str) -> bool:
    offers = (each.partition(";q=") for each in header.lower().replace(" ", "").split(","))
    return any(name == "gzip" and (not q or q.strip("0.")) for name, _, q in offers)


async def _trim_connections(server: web.Server) -> None:
    """Drops the oldest connections, so that idle ones leave room for readers and for the ledger."""
    most = room_for_connections()
    while True:
        for each in server.connections[:-most]:
            if each.transport:
                each.transport.abort()
        await asyncio.sleep(_TRIM_SECONDS)


async def serve(
    watcher: Watcher, host: str, port: int, access: Access, ready: Callable[[str], None]
) -> None:
    """Serves until SIGINT or SIGTERM. It calls `ready` with its URL once it listens."""
    stopping = stop_event()
    workers = Workers()
    routes = _Routes(workers)
    app = web.Application(middlewares=[guard(access, watcher)])
    app.on_response_prepare.append(add_safe_headers)
    app.router.add_get("/", routes.page)
    app.router.add_get("/health", routes.health)
    app.router.add_get("/metrics", routes.gauges)
    app.router.add_get("/openapi.json", routes.openapi)
    for endpoint in API:
        app.router.add_get(endpoint.path, partial(routes.api, endpoint))
    # aiohttp's own log would give the address of whoever sent a malformed request.
    silent = logging.Logger("unused")
    silent.disabled = True
    runner = web.AppRunner(app, access_log=None, logger=silent, shutdown_timeout=2)
    await runner.setup()
    assert runner.server
    trimming = asyncio.create_task(_trim_connections(runner.server))
    try:
        url = await listen(runner, host, port)
        prepare_workers()
        ready(f"{url}/")
        await stopping.wait()
    finally:
        trimming.cancel()
        workers.close()
        await runner.cleanup()
