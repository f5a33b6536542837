"""Records findings in the ledger, and sends each to every recipient that has not had it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hushtally.base.times import DAY
from hushtally.database import notifications
from hushtally.database.connection import Database
from hushtally.database.migrations import format_of
from hushtally.errors import HushtallyError
from hushtally.notify import recipients
from hushtally.notify.recipients import Recipient
from hushtally.privacy.ledger import lock

NEWS_SECONDS = 7 * DAY  # what is older is neither looked for nor sent
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 600
_log = logging.getLogger(__name__)


@contextmanager
def writing(database: Database) -> Iterator[Any]:
    """As `Ledger.transaction`, but it works while the ledger refuses the configuration."""
    with lock.transaction(database, write=True) as connection:
        format_of(connection, database.location)
        yield connection


class Outbox:
    """A process's deliveries. It pauses ever longer for a recipient that keeps failing."""

    def __init__(self) -> None:
        self._sent_to_all: set[notifications.Finding] = set()
        self._hung: dict[Recipient, threading.Thread] = {}
        self._pauses: dict[Recipient, tuple[int, float]] = {}  # its length, and when it ends

    def deliver(self, database: Database, reference: str, *, at_once: bool = False) -> bool:
        """Says whether everything has been sent."""
        since = time.time() - NEWS_SECONDS
        with lock.transaction(database) as connection:
            wanted = set(notifications.unsent(connection, since))
            if wanted <= self._sent_to_all:
                return True
            salt = notifications.ledger_id(connection)
        keys = {each: each.key(salt) for each in recipients.recipients_of(reference)}

        def owed() -> dict[Recipient, list[notifications.Finding]]:
            with writing(database) as connection:
                notifications.admit(connection, keys.values())
                found = {e: notifications.unsent(connection, since, key) for e, key in keys.items()}
            return {each: own for each, own in found.items() if own}

        def send_all(recipient: Recipient) -> None:
            failure = None
            for finding in queues[recipient]:
                if time.monotonic() > deadline:
                    break
                try:  # one message that is refused must not block the others
                    recipient.send(finding.sentence)
                    with writing(database) as connection:
                        notifications.mark_sent(connection, keys[recipient], finding.name)
                    _log.info("told %s: %s", recipient, finding.sentence)
                except HushtallyError as error:
                    failure = error
            self._note(recipient, failure)

        give_up = time.monotonic() + recipients.WAIT_SECONDS
        while ready := [each for each in owed() if self._is_ready(each, at_once)]:
            with notifications.turn_to_send(database) as is_ours:
                if is_ours:
                    queues = owed()  # the last one to have the turn may have sent some
                    deadline = time.monotonic() + recipients.WAIT_SECONDS / 2
                    hung = recipients.in_parallel(send_all, [e for e in ready if e in queues])
                    for each in hung:
                        self._note(each, f"{each} gave no answer")
                    self._hung |= hung
            if is_ours or time.monotonic() > give_up:
                break
            time.sleep(0.5)
        if is_done := not owed():
            self._sent_to_all = wanted
        return is_done

    def _is_ready(self, recipient: Recipient, at_once: bool) -> bool:
        if recipient in self._hung and self._hung[recipient].is_alive():
            return False
        return at_once or time.monotonic() >= self._pauses.get(recipient, (0, 0))[1]

    def _note(self, recipient: Recipient, failure: object) -> None:
        last, _ = self._pauses.pop(recipient, (0, 0))
        if failure:
            _log.warning("warning: a notification will be tried again later: %s", failure)
            pause = min(max(2 * last, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            self._pauses[recipient] = pause, time.monotonic() + pause
