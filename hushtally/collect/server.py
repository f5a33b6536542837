"""Starts and stops the collector: its ports and its background work."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NamedTuple

from hushtally.base.open_files import room_for_connections
from hushtally.base.stopping import stop_event
from hushtally.collect.routes import Routes, Rules
from hushtally.collect.sink import Sink
from hushtally.intake.aiohttp_internals import Server
from hushtally.intake.connections import Connections
from hushtally.intake.door import open_port
from hushtally.intake.error_log import ErrorLog


class OperatorPort(NamedTuple):
    """Where to serve the exact counters. `ready` gets their URL."""

    host: str
    port: int
    ready: Callable[[str], None]


async def serve(
    sink: Sink,
    host: str,
    port: int,
    rules: Rules,
    ready: Callable[[str], None],
    operator: OperatorPort | None = None,
) -> None:
    """Serves until SIGINT or SIGTERM, or until the background work ends.

    It calls `ready` with its URL once it listens on all of its ports.
    """
    stopping = stop_event()
    errors = ErrorLog()
    routes = Routes(sink, rules, errors)
    line = Connections(room_for_connections(), sink.overload)
    settings = rules.timeout, rules.idle_timeout, errors.for_aiohttp, line
    server = Server(routes.answer, *settings)
    asyncio.get_running_loop().set_exception_handler(errors.add_from_loop)
    work = [sink.run_in_background, rules.config.follow, routes.counter.run_in_background]
    async with AsyncExitStack() as listeners:
        if operator:
            # Imported here, so that a collector without the port loads none of it.
            from hushtally.collect.operator_port import OperatorPage

            page = OperatorPage(
                host=operator.host,
                config=rules.config,
                sink=sink,
                reports=routes.counter,
                requests=server.answered,
            )
            private = Server(page.answer, *settings)
            operator_url = await open_port(private, operator.host, operator.port, listeners)
        url = await open_port(server, host, port, listeners)
        background = [asyncio.create_task(each()) for each in work]
        for task in background:
            task.add_done_callback(lambda _: stopping.set())
        ready(f"{url}/v1/reports")
        if operator:
            operator.ready(f"{operator_url}/metrics")
        await stopping.wait()
    await routes.counter.catch_up()
    for task in background:
        if not task.cancel():
            task.result()
