"""Waits out a ledger outage on a worker, which is cheaper than restarting the job."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from hushtally.errors import LedgerUnavailableError

# Seconds. After that the bundle fails, and the runner or the next run tries again.
BATCH_RETRY_SECONDS = 0
STREAM_RETRY_SECONDS = 240

In = TypeVar("In")
Out = TypeVar("Out")
_log = logging.getLogger(__name__)


def retry_if_unavailable(seconds: float, action: Callable[[In], Out], argument: In) -> Out:
    """Calls `action`, and tries again for up to `seconds` while the ledger is unavailable."""
    deadline, pause = time.monotonic() + seconds, 0.5
    while True:
        try:
            return action(argument)
        except LedgerUnavailableError as error:
            if time.monotonic() + pause > deadline:
                raise
            _log.warning("waiting for the ledger: %s", error)
        time.sleep(pause)
        pause = min(2 * pause, 5)
