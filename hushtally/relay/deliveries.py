"""Fixes a closed crowd's delivery in a file, hands it out, and deletes it in time."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator

from hushtally import storage
from hushtally.base.outages import Outages, Span, merged
from hushtally.base.times import LATEST
from hushtally.relay.cover import stated_cover
from hushtally.relay.crowds import Crowds, WaitingCrowd, key_of
from hushtally.relay.store import PREFIX_BYTES, Stage, Store, name_of, prefix_of
from hushtally.relay.terms import KEPT_SECONDS
from hushtally.wire.envelopes import ENVELOPES_PER_PAGE
from hushtally.wire.relay_pb2 import Crowd, Delivery, Page

_FILE_BYTES = 4096  # what a delivery takes on disk beside its content
_ROW_BYTES = 128  # what a deleted one still takes


class Deliveries:
    """One thread at a time may call `make_one` and `delete_expired`."""

    def __init__(self, store: Store, crowds: Crowds) -> None:
        self._store, self._crowds = store, crowds
        for leftover in store.folder.glob(".*.tmp"):  # from a kill in mid-write
            if ".pages." in leftover.name:
                leftover.unlink()

    def make_one(self, now: int, down: Callable[[], list[Span]]) -> bool:
        """Returns False if no closed crowd has all its cover. It resumes after a kill."""
        with self._store.transaction() as db:
            unsealed = "SELECT 1 FROM draws WHERE crowd = ? AND steps_left > 0"
            for each in self._crowds.closed.values():
                if not db.execute(unsealed, [each.number]).fetchone():
                    break
            else:
                return False
            found = db.execute("SELECT stage FROM crowds WHERE number = ?", [each.number])
            (stage,) = found.fetchone()
        if stage == Stage.CLOSED:
            self._write(each, down())
        self._erase_envelopes(each)
        with self._store.lock:
            with self._store.transaction() as db:
                db.execute(
                    "UPDATE crowds SET stage = ?, expires = ?, crowd = NULL, terms = NULL, "
                    "full_since = NULL WHERE number = ?",
                    [Stage.READY, now + KEPT_SECONDS, each.number],
                )
            del self._crowds.closed[key_of(each.crowd)]
        return True

    def _write(self, each: WaitingCrowd, down: list[Span]) -> None:
        delivery, ends = Delivery(state=Delivery.READY, crowd=each.crowd), [0]

        def measured_pages() -> Iterator[bytes]:
            for page in self._pages(each):
                delivery.page_digests.append(hashlib.sha256(page).digest())
                ends.append(ends[-1] + len(page))
                yield page

        storage.write(self._path(each.number), measured_pages(), make_folder=False, private=True)
        with self._store.lock:
            with self._store.transaction() as db:
                sigmas = defaultdict(list)
                draws = "SELECT segment, sigma FROM draws WHERE crowd = ? ORDER BY position, sigma"
                for segment, sigma in db.execute(draws, [each.number]):
                    sigmas[segment].append(sigma)
                delivery.covers.extend(stated_cover(name, *own) for name, own in sigmas.items())
                found = db.execute("SELECT full_since FROM crowds WHERE number = ?", [each.number])
                delivery.outage_seconds = _outage_seconds(each, down, *found.fetchone())
                size = ends[-1] + delivery.ByteSize() + _FILE_BYTES
                db.execute(
                    "UPDATE crowds SET stage = ?, delivery = ?, page_ends = ?, size = ? "
                    "WHERE number = ?",
                    [
                        Stage.WRITTEN,
                        delivery.SerializeToString(),
                        json.dumps(ends),
                        size,
                        each.number,
                    ],
                )
                for table in ("draws", "posted"):
                    db.execute(f"DELETE FROM {table} WHERE crowd = ?", [each.number])
            self._crowds.delivered_bytes += size

    def _pages(self, each: WaitingCrowd) -> Iterator[bytes]:
        after, end = each.prefix, prefix_of(each.number + 1)
        while True:
            with self._store.transaction() as db:
                rows = db.execute(
                    "SELECT key, position FROM envelopes WHERE key > ? AND key < ? "
                    "ORDER BY key LIMIT ?",
                    [after, end, ENVELOPES_PER_PAGE],
                ).fetchall()
            if not rows:
                return
            after = rows[-1][0]
            envelopes = b"".join(key[PREFIX_BYTES:] for key, _ in rows)
            yield Page(envelopes=envelopes, segments=[at for _, at in rows]).SerializeToString()

    def _erase_envelopes(self, each: WaitingCrowd) -> None:
        """A page at a time, so that posts need not wait."""
        some = "SELECT key FROM envelopes WHERE key > ? AND key < ? LIMIT ?"
        span = [each.prefix, prefix_of(each.number + 1), ENVELOPES_PER_PAGE]
        while True:
            with self._store.transaction() as db:
                if not db.execute(f"DELETE FROM envelopes WHERE key IN ({some})", span).rowcount:
                    break
        self._store.erase_log()

    def delete_expired(self, now: int) -> None:
        with self._store.transaction() as db:
            expired = "SELECT number, size FROM crowds WHERE stage = ? AND expires <= ?"
            rows = db.execute(expired, [Stage.READY, now]).fetchall()
        for number, size in rows:
            with self._store.lock:
                storage.delete(self._path(number))  # first, since it frees a full disk
                with self._store.transaction() as db:
                    db.execute(
                        "UPDATE crowds SET stage = ?, delivery = NULL, page_ends = NULL, size = ? "
                        "WHERE number = ?",
                        [Stage.DELETED, _ROW_BYTES, number],
                    )
                self._crowds.delivered_bytes -= size - _ROW_BYTES

    def delivery(self, crowd: Crowd, now: int) -> bytes:
        with self._store.transaction() as db:
            found = db.execute(
                "SELECT stage, delivery FROM crowds WHERE name = ?", [name_of(crowd)]
            )
            stage, ready = found.fetchone() or (None, b"")
            if stage == Stage.READY:
                return bytes(ready)
            self._crowds.close_due(now, always_record=True)
            states = {None: Delivery.NEVER_OPENED, Stage.DELETED: Delivery.DELETED}
            state, through = states.get(stage, Delivery.WAITING), self._crowds.closed_through
        return Delivery(state=state, crowd=crowd, closed_through=through).SerializeToString()

    def page(self, crowd: Crowd, index: int) -> bytes | None:
        with self._store.transaction() as db:
            ready = "SELECT number, page_ends FROM crowds WHERE name = ? AND stage = ?"
            number, ends = db.execute(ready, [name_of(crowd), Stage.READY]).fetchone() or (0, "[]")
            if index + 1 >= len(ends := json.loads(ends)):
                return None
            with storage.reading(self._path(number)) as file:
                file.seek(ends[index])
                return file.read(ends[index + 1] - ends[index])

    def _path(self, number: int) -> str:
        return str(self._store.folder / f"{number}.pages")


def _outage_seconds(each: WaitingCrowd, down: list[Span], full_since: int | None) -> int:
    start, length = each.crowd.window, each.terms.window
    spans = [*down, (0, each.opened)]
    if full_since is not None:  # it leaves a mark even if that was after the window's end
        spans.append((min(full_since, start + length - 1), LATEST))
    return Outages(merged(spans)).seconds_in(start, length)
