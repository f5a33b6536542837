"""Takes or refuses each part of a post, and stores many posts in one commit."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import NamedTuple

from hushtally.intake.addresses import Account, AddressCounts
from hushtally.intake.storing import in_bulk
from hushtally.relay.crowds import Crowds, WaitingCrowd
from hushtally.relay.store import Stage, Store
from hushtally.relay.terms import Limits
from hushtally.wire.envelopes import ENVELOPE_BYTES
from hushtally.wire.relay_pb2 import Part, Post

LEAST_DEVICES_PER_ADDRESS = 20


def _secret_share() -> float:
    """An operator sees when its own addresses are forgotten, and could count others by that."""
    return min(max(secrets.SystemRandom().gauss(0.8, 0.03), 0.5), 1)


@dataclass
class Arrival:
    """A post, and what became of its parts."""

    post: Post
    address: bytes | None
    taken: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)


class _Match(NamedTuple):
    crowd: WaitingCrowd
    position: int
    keys: list[bytes]


class Posts:
    """Applies the limits on addresses and on the project. Neither knows of the cover."""

    def __init__(self, store: Store, crowds: Crowds, limits: Limits) -> None:
        self._store, self._crowds, self._limits = store, crowds, limits
        self._addresses = AddressCounts(_secret_share)

    def take(self, arrivals: Sequence[Arrival], now: int) -> None:
        """What it says is taken is durable. After an error, no allowance has been used."""
        charged: list[Account] = []
        with self._store.lock:
            self._addresses.tidy()
            matches = []
            for arrival in arrivals:
                public_key = arrival.post.public_key
                for part in arrival.post.parts:
                    if isinstance(match := self._match(public_key, part, now), str):
                        arrival.refused[part.metric] = match
                    else:
                        matches.append((arrival, part.metric, match))
            try:
                with self._store.transaction() as db:
                    self._store_new(db, matches, now, charged)
            except BaseException:
                for account in charged:
                    account.add(-1)
                raise

    def forget_addresses(self) -> None:
        with self._store.lock:
            self._addresses.tidy()

    def _match(self, public_key: bytes, part: Part, now: int) -> _Match | str:
        """Where the part belongs, or the reason for refusing it."""
        key = public_key, part.metric, part.fingerprint, part.cells, part.window
        if (crowd := self._crowds.open.get(key)) is None or now >= crowd.closes:
            return "no_crowd"
        prefix, envelopes = crowd.prefix, part.envelopes[:]
        keys = [prefix + each for each in envelopes if len(each) == ENVELOPE_BYTES]
        if not len(set(keys)) == len(envelopes) == crowd.terms.envelopes_per_device:
            return "malformed"
        if not part.sigma > 0:
            return "malformed"
        segment = crowd.segments.get(part.segment)
        if segment is None and crowd.terms.other_segment:
            segment = crowd.segments[crowd.terms.other_segment]
        if segment is None:
            return "unknown_segment"
        if segment.sigma < part.sigma:
            return "too_little_cover"
        return _Match(crowd, segment.position, keys)

    def _store_new(
        self,
        db: Connection,
        matches: Sequence[tuple[Arrival, str, _Match]],
        now: int,
        charged: list[Account],
    ) -> None:
        known: set[bytes] = set()
        for values, keys in in_bulk([(key,) for _, _, match in matches for key in match.keys]):
            found = db.execute(f"SELECT key FROM envelopes WHERE key IN (VALUES {values})", keys)
            known.update(key for (key,) in found)
        room, is_full = self._room(db), False
        rows: list[tuple[bytes, int]] = []
        added: Counter[int] = Counter()
        for arrival, metric, (crowd, position, keys) in matches:
            if new := [key for key in keys if key not in known]:
                if len(rows) + len(new) > room:
                    arrival.refused[metric], is_full = "project_limit", True
                    continue
                if not self._take_allowance(crowd, arrival.address, now, charged):
                    arrival.refused[metric] = "address_limit"
                    continue
                known.update(new)
                rows += [(key, position) for key in new]
                added[crowd.number] += len(new)
            arrival.taken.append(metric)
        for values, parameters in in_bulk(sorted(rows)):
            db.execute(f"INSERT INTO envelopes VALUES {values}", parameters)
        for values, parameters in in_bulk(list(added.items())):
            more = "ON CONFLICT (crowd) DO UPDATE SET envelopes = envelopes + excluded.envelopes"
            db.execute(f"INSERT INTO posted VALUES {values} {more}", parameters)
        if is_full:  # every crowd that counted towards the limit is marked
            unmarked = "stage < ? AND full_since IS NULL"
            db.execute(f"UPDATE crowds SET full_since = ? WHERE {unmarked}", [now, Stage.WRITTEN])

    def _room(self, db: Connection) -> int:
        if not self._crowds.has_room_for_deliveries:
            return 0
        waiting = db.execute("SELECT total(envelopes) FROM posted").fetchone()[0]
        return self._limits.envelopes - int(waiting)

    def _take_allowance(
        self, crowd: WaitingCrowd, address: bytes | None, now: int, charged: list[Account]
    ) -> bool:
        if address is None or not (limit := crowd.terms.devices_per_address):
            return True
        account = self._addresses.account(None, crowd.number, address, crowd.closes - now)
        if account.used >= max(limit, LEAST_DEVICES_PER_ADDRESS):
            return False
        account.add(1)
        charged.append(account)
        return True
