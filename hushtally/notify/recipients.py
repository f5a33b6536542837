"""The URLs that `notify` refers to, and one message's way to one of them. URLs are secrets."""

import hashlib
import logging
import re
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from time import monotonic

from hushtally.config.secrets import resolve_secret
from hushtally.errors import HushtallyError, require
from hushtally.text.printable import printable_line

WAIT_SECONDS = 15  # for all that one look has to send
_THREAD = "hushtally-sender"
_BETWEEN_URLS = re.compile(r"[\s,;]+(?=[a-z0-9]+://)", re.IGNORECASE)
_LONGEST = 900  # escaped, it still fits Discord's 2,000 characters
_DISCORD_MARKUP = re.compile(r"[\\*_~`|<>\[\]#]")
_WITHOUT_MENTIONS = ("NotifyEmail", "NotifyForm", "NotifyJSON", "NotifyXML")


class DeliveryError(HushtallyError):
    """A service did not take a message."""


@dataclass(frozen=True)
class Recipient:
    number: int  # its place in the list, by which messages name it
    url: str = field(repr=False)

    def __str__(self) -> str:
        return f"URL {self.number} of `notify`"

    def key(self, ledger_id: str) -> str:
        """What the ledger stores in place of the URL."""
        return _digest(self.url, ledger_id)

    def send(self, sentence: str) -> None:
        """Call it within `in_parallel`, which keeps the libraries' messages out of the log."""
        try:
            problem = _send(self.url, printable_line(sentence[:_LONGEST])[:_LONGEST])
        except Exception as error:  # its text may quote the URL
            problem = f"failed with {type(error).__name__}"
        if problem:
            raise DeliveryError(f"{self} {problem}")


def recipients_of(reference: str) -> list[Recipient]:
    lines = map(str.strip, resolve_secret("notify", reference).splitlines())
    listed = (line.strip(",;") for line in lines if line and not line.startswith("#"))
    urls = dict.fromkeys(url for line in listed for url in _BETWEEN_URLS.split(line))
    require(bool(urls), "notify", f"{reference} holds no URL")
    return [Recipient(number, url) for number, url in enumerate(urls, 1)]


def in_parallel(
    work: Callable[[Recipient], None], recipients: Iterable[Recipient]
) -> dict[Recipient, threading.Thread]:
    """Returns the threads that outlast `WAIT_SECONDS`. They do not keep the process alive."""
    logging.getLogger("apprise").propagate = False
    for handler in logging.getLogger().handlers:
        handler.addFilter(_cannot_quote_a_url)
    threads = {e: threading.Thread(None, work, _THREAD, [e], daemon=True) for e in recipients}
    deadline = monotonic() + WAIT_SECONDS
    for thread in threads.values():
        thread.start()
    for thread in threads.values():
        thread.join(max(deadline - monotonic(), 0))
    return {recipient: thread for recipient, thread in threads.items() if thread.is_alive()}


def _cannot_quote_a_url(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD or record.name.startswith("hushtally")


@lru_cache(maxsize=64)
def _digest(url: str, salt: str) -> str:
    # Slow to compute, since a URL may hold a password that can be guessed.
    secret = url.encode(errors="surrogateescape")
    return hashlib.scrypt(secret, salt=salt.encode(), n=1 << 14, r=8, p=1, dklen=16).hex()


def _send(url: str, text: str) -> str:
    """Says what went wrong, if anything did."""
    import apprise
    from apprise.plugins.discord import NotifyDiscord

    # With a time limit of its own, Apprise would send from a thread that blocks the exit.
    asset = apprise.AppriseAsset(async_mode=False, service_timeout=0, interpret_emojis=False)
    service, plain = apprise.Apprise.instantiate(url, asset), apprise.NotifyFormat.TEXT
    if service is None:
        return "is not a URL that Apprise can use"
    # Apprise escapes plain text for a service that takes HTML or Markdown, and for Slack. But it
    # leaves @everyone alone, and Discord reads Markdown in what Apprise takes for plain text.
    if isinstance(service, NotifyDiscord) and service.resolve_format(plain) == plain:
        text = _DISCORD_MARKUP.sub(r"\\\g<0>", text)
    if type(service).__name__ not in _WITHOUT_MENTIONS:
        text = text.replace("@", "@\N{ZERO WIDTH SPACE}")
    is_sent = apprise.Apprise(service, asset).notify(text, "hushtally", body_format=plain)
    return "" if is_sent else "could not be reached, or refused the message"
