"""What a server needs to store posts: its folder's lock, and many posts in one commit."""

import asyncio
from collections.abc import Iterator, Sequence, Sized
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

from filelock import lock_descriptor

from hushtally.errors import HushtallyError, OutputError

_PAUSE_SECONDS, _MOST_PAUSES = 0.001, 5
_ROWS_PER_STATEMENT = 256  # older versions of SQLite take 999 parameters


def in_bulk(rows: Sequence[tuple[Any, ...]]) -> Iterator[tuple[str, list[Any]]]:
    """Yields what follows VALUES in a statement, and its parameters, for many rows at a time.

    `executemany` would give up the interpreter's lock for each row, and wait to get it back.
    """
    for first in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[first : first + _ROWS_PER_STATEMENT]
        marks = f"({','.join('?' * len(some[0]))})"
        yield ",".join([marks] * len(some)), list(chain.from_iterable(some))


def hold_lock(path: Path, guarded: str, server: str = "collector") -> IO[str]:
    """Takes an exclusive lock, until the returned file is closed or the process ends."""
    with ExitStack() as on_failure:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = on_failure.enter_context(path.open("a"))
            # On Unix this is flock, so it also excludes collectors of earlier releases.
            is_ours = lock_descriptor(lock.fileno(), blocking=False)
        except OSError as error:
            raise OutputError(f"cannot lock {guarded}: {error.strerror}") from None
        if not is_ours:
            raise HushtallyError(
                f"another {server} holds the lock on {guarded}; stop it or use another path"
            )
        on_failure.pop_all()
    return lock


async def gather(queue: Sized) -> None:
    """Waits while more posts come, since a commit costs as much as ten of them."""
    for _ in range(_MOST_PAUSES):
        before = len(queue)
        await asyncio.sleep(_PAUSE_SECONDS)
        if len(queue) == before:
            return
