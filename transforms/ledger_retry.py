"""Waits out an outage of the ledger or a broker, which is cheaper than restarting the job."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from hushtally.errors import LedgerUnavailableError
from hushtally.storage.kafka import BrokerUnavailableError

# After that the bundle fails, and the runner tries again. A batch leaves that to the next run.
STREAM_RETRY_SECONDS = 240

In = TypeVar("In")
Out = TypeVar("Out")
_log = logging.getLogger(__name__)


def retry_if_unavailable(seconds: float, action: Callable[[In], Out], argument: In) -> Out:
    """Calls `action`, and tries again for up to `seconds` while its server is unavailable."""
    deadline, pause = time.monotonic() + seconds, 0.5
    while True:
        try:
            return action(argument)
        except (LedgerUnavailableError, BrokerUnavailableError) as error:
            if time.monotonic() + pause > deadline:
                raise
            server = "ledger" if isinstance(error, LedgerUnavailableError) else "broker"
            _log.warning("waiting for the %s: %s", server, error)
        time.sleep(pause)
        pause = min(2 * pause, 5)
