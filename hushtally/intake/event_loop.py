"""Runs a server on the fastest event loop that the platform has."""

import asyncio
import gc
from collections.abc import Coroutine
from typing import Any

try:
    from uvloop import new_event_loop
except ImportError:  # there is none for Windows
    from asyncio import new_event_loop  # type: ignore[assignment]

_OBJECTS_PER_COLLECTION = 20_000


def run_server(main: Coroutine[Any, Any, None]) -> None:
    """Like `asyncio.run`, for a process that does nothing else."""
    # By default, the objects of a few requests in flight set off a search for cycles.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(main)
