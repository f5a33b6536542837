"""One flush's talk with the collector or the relay: which metrics have ended, then each batch."""

from __future__ import annotations

import json
import re
from contextlib import closing, suppress
from http import HTTPStatus

from . import log
from .address import Address
from .attempt import Attempt
from .connection import Answer, Connection, NetworkError
from .outbox import Outbox
from .state import Batch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .debug import Debug


def deliver(outbox: Outbox, address: Address, attempt: Attempt, debug: Debug | None) -> None:
    """Sends until nothing is left or something fails, and counts the reports in `attempt`."""
    try:
        if outbox.should_ask():
            _ask(outbox, address, attempt)
        refusal = _post_all(outbox, address, attempt, debug)
    except NetworkError as error:
        log.info(f"reports wait for a later flush: {error}")
        if debug:
            debug.say("undelivered", error)
        outbox.end(failed=True)
        return
    if refusal:
        log.info(f"reports wait for a later flush: the server's answer was {refusal.status}")
        if debug:
            debug.say("undelivered", refusal.status)
    outbox.end(failed=bool(refusal), retry_after=refusal.retry_after if refusal else 0)


def _connect(address: Address, attempt: Attempt) -> closing[Connection]:
    with attempt.waiting_for_network():
        return closing(Connection(address, attempt.network_timeout))


def _ask(outbox: Outbox, address: Address, attempt: Attempt) -> None:
    with _connect(address, attempt) as connection, suppress(NetworkError):
        if outbox.should_ask(claim=True):
            with attempt.waiting_for_network():
                answer = connection.request(address.ended)
            if (ended := _ended_in(answer)) is not None:
                outbox.note_ended(ended)


def _ended_in(answer: Answer) -> dict[str, list[int]] | None:
    """None for anything but a valid 200."""
    with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):
        ended: dict[str, list[int]] = json.loads(answer.body)["ended"]
        are_lists = all(isinstance(listed, list) for listed in ended.values())
        are_whole = all(type(each) is int for listed in ended.values() for each in listed)
        if answer.status == HTTPStatus.OK and are_lists and are_whole:
            return ended
    return None


def _post_all(
    outbox: Outbox, address: Address, attempt: Attempt, debug: Debug | None
) -> Answer | None:
    """Returns the answer that stopped it, if one did."""
    while outbox.has_work():
        with _connect(address, attempt) as connection:
            # Only now can a report leave, so only now is it made and counted.
            if not (batch := outbox.next_batch()):
                break
            with attempt.waiting_for_network():
                answer = connection.request(address.reports, batch.body, reads=bool(batch.route))
        is_too_large = answer.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        if is_too_large:
            # Its parts cannot be sent apart: an earlier attempt may have been stored.
            log.warning("a batch is dropped, because the server refuses it as too large")
        elif answer.status // 100 != 2 or answer.is_web_page:  # such as a network's login page
            return answer
        if outbox.remove(batch):
            taken = [] if is_too_large else _taken(batch, answer)
            attempt.delivered += len(taken)
            if debug:
                for name in batch.fingerprints:
                    debug.say("delivered" if name in taken else "lost", name)
    return None


def _taken(post: Batch, answer: Answer) -> list[str]:
    """The metrics that arrived. A refused part is lost, or a relay could ask for more draws."""
    if not post.route:
        return list(post.fingerprints)
    with suppress(AttributeError, KeyError, RecursionError, TypeError, ValueError):
        said = json.loads(answer.body)
        for name in post.fingerprints:
            if (reason := said.get("refused", {}).get(name)) is not None:
                is_plain = isinstance(reason, str) and re.fullmatch("[a-z_]{1,40}", reason)
                log.warning(f"the relay refused {name}: {reason if is_plain else 'no reason'}")
        if isinstance(said["taken"], list):
            return [name for name in post.fingerprints if name in said["taken"]]
    return []
