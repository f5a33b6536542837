"""Who sent a request, and how much each sender has used, without keeping any address.

It knows nothing of reports or of the configuration, so any server that devices post to can use it.
"""

import hashlib
import logging
import math
import secrets
import socket
import time
from collections.abc import Callable, Hashable, Sequence
from ipaddress import ip_network
from typing import NamedTuple

MAX_ENTRIES = 500_000
_ENTRIES_PER_TABLE = 4  # what a table takes in memory, beside its entries
_TRIAL_POSTS = 20  # so few without a proxy's header are someone trying the server out
_IPV4_MAPPED = bytes(10) + b"\xff\xff"
_IPV6_BYTES = 7  # a provider gives one customer up to a /56
_PRIVATE = (
    *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
    *("100.64.0.0/10", "::1/128", "fc00::/7", "fe80::/10"),
)
_PRIVATE_RANGES = [(net[0].packed, net[-1].packed) for net in map(ip_network, _PRIVATE)]
_log = logging.getLogger(__name__)


def _packed(text: str) -> bytes | None:
    """Some proxies add the port. `ipaddress` is slower, and caches the addresses that it checks."""
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        if ":" not in text:
            return socket.inet_pton(socket.AF_INET, text)
        return socket.inet_pton(socket.AF_INET6, text.partition("%")[0]).removeprefix(_IPV4_MAPPED)
    except (OSError, ValueError):
        return None


def _is_private(address: bytes) -> bool:
    return any(low <= address <= high and len(low) == len(address) for low, high in _PRIVATE_RANGES)


class Senders:
    """Finds the address that a request counts against."""

    def __init__(self) -> None:
        self._unlimited = 0

    def address_of(self, peer: str | None, forwarded_for: Sequence[str]) -> bytes | None:
        """Takes the `X-Forwarded-For` headers in order. None means that no limit can apply."""
        # All peers that cannot be named share one address, so that none of them escapes.
        address = _packed(peer or "") or b""
        if _is_private(address):
            if not forwarded_for:
                self._warn_once()
                return None
            # Only the last entry is the proxy's own. The sender may have written the others.
            address = _packed(forwarded_for[-1].rpartition(",")[2].strip()) or address
        return address[:_IPV6_BYTES]

    def _warn_once(self) -> None:
        self._unlimited += 1
        if self._unlimited == _TRIAL_POSTS + 1:
            _log.warning(
                "posts from this machine or a private network that have no X-Forwarded-For header "
                "are not limited by address; if they come through a proxy, have it set that header"
            )


class Account(NamedTuple):
    """What one address has used of one allowance."""

    counts: dict[bytes, int]
    name: bytes

    @property
    def used(self) -> int:
        return self.counts.get(self.name, 0)

    def add(self, amount: int) -> None:
        if self.name in self.counts:  # or it has been forgotten
            self.counts[self.name] += amount


class _Table(NamedTuple):
    key: bytes
    expires: float  # by the monotonic clock, so that a wrong date ends no table early
    counts: dict[bytes, int]

    def account(self, subject: bytes) -> Account:
        return Account(self.counts, hashlib.blake2b(subject, key=self.key, digest_size=12).digest())


class AddressCounts:
    """Counts by keyed hash of the address. Each scope and window has a random key, in memory only.

    When memory is full it forgets the smaller half of the counts, so that a crowd of other
    addresses does not give a heavy sender a new allowance. `share` is asked each time what
    part of the memory to use, and what part of the larger half to keep.
    """

    def __init__(self, share: Callable[[], float] = lambda: 1) -> None:
        self._share, self._usable = share, share()
        self._tables: dict[tuple[Hashable, int], _Table] = {}
        self._expired_through: dict[Hashable, int] = {}
        self._next_expiry = math.inf
        self.size = 0  # in entries

    def account(self, scope: Hashable, window: int, address: bytes, seconds: float) -> Account:
        """If the window is new, its key and its counts are kept for so many seconds."""
        if (table := self._tables.get((scope, window))) is None:
            table = _Table(secrets.token_bytes(16), time.monotonic() + seconds, {})
            self._tables[scope, window] = table
            self._next_expiry = min(self._next_expiry, table.expires)
            self.size += _ENTRIES_PER_TABLE
        account = table.account(address)
        if account.name not in table.counts:
            table.counts[account.name] = 0
            self.size += 1
        return account

    def used(self, scope: Hashable, window: int, address: bytes) -> int:
        table = self._tables.get((scope, window))
        return table.account(address).used if table else 0

    def has_expired(self, scope: Hashable, window: int) -> bool:
        """Says whether the window may have had counts that are gone."""
        is_old = window <= self._expired_through.get(scope, -math.inf)
        return is_old and (scope, window) not in self._tables

    def tidy(self) -> None:
        """Forgets what has expired or does not fit. Call it before each request."""
        now, is_full = time.monotonic(), self.size > MAX_ENTRIES * self._usable
        if now < self._next_expiry and not is_full:
            return
        for (scope, window), table in self._tables.items():
            if table.expires <= now:
                self._expired_through[scope] = max(window, self._expired_through.get(scope, window))
                table.counts.clear()
        if is_full:
            self._forget_smaller_half()
        self._tables = {name: table for name, table in self._tables.items() if table.counts}
        kept = self._tables.values()
        self._next_expiry = max(min((each.expires for each in kept), default=math.inf), now + 1)
        self.size = sum(len(each.counts) + _ENTRIES_PER_TABLE for each in kept)

    def _forget_smaller_half(self) -> None:
        tables = [each.counts for each in self._tables.values()]
        ranked = sorted([0, *(used for each in tables for used in each.values())])
        cut = ranked[int((len(ranked) - 1) * (1 - self._share() / 2))]
        self._usable = self._share()
        for counts in tables:
            larger = {name: used for name, used in counts.items() if used > cut}
            counts.clear()  # in place, since requests in flight hold accounts
            counts.update(larger)
