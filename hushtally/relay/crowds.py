"""One project's crowds: opens them under its terms, with their cover drawn, and closes them."""

from dataclasses import dataclass, field, replace
from sqlite3 import Connection
from typing import NamedTuple

from hushtally.relay.cover import draw_cover
from hushtally.relay.store import Stage, Store, name_of, prefix_of
from hushtally.relay.terms import (
    MAX_CROWDS,
    MAX_DRAWS,
    Limits,
    TermsError,
    check_terms,
    cover_charge,
    due_crowds,
    segments_of,
)
from hushtally.wire.relay_pb2 import Crowd, GenerationTerms, Terms

CrowdKey = tuple[bytes, str, int, int, int]  # the public key, metric, fingerprint, cells and window


class Segment(NamedTuple):
    position: int
    sigma: float  # of its largest draw. Smaller draws never add up to a larger one.


@dataclass(frozen=True)
class WaitingCrowd:
    """A crowd that is open, or closed and not yet delivered. Only its segments ever change."""

    number: int
    prefix: bytes
    crowd: Crowd
    terms: GenerationTerms  # as they were when it opened, without the segments
    opened: int
    closes: int
    segments: dict[str, Segment] = field(default_factory=dict)


def key_of(crowd: Crowd) -> CrowdKey:
    return crowd.public_key, crowd.metric, crowd.fingerprint, crowd.cells, crowd.window


class Crowds:
    """Mirrors the waiting crowds in memory. A crowd is in `open` only once its draws are stored."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self.open: dict[CrowdKey, WaitingCrowd] = {}
        self.closed: dict[CrowdKey, WaitingCrowd] = {}
        with store.transaction() as db:
            found = db.execute("SELECT terms, since, closed_through FROM project").fetchone()
            terms, since, through = found or (b"", 0, 0)
            self.terms: Terms = Terms.FromString(terms)
            self.since: int = since
            self.closed_through: int = through
            self.delivered_bytes = int(db.execute("SELECT total(size) FROM crowds").fetchone()[0])
            self._load(db)

    def _load(self, db: Connection) -> None:
        columns = "number, crowd, terms, opened, closes, stage"
        rows = db.execute(f"SELECT {columns} FROM crowds WHERE stage < ?", [Stage.READY])
        for number, named, terms, opened, closes, stage in rows.fetchall():
            crowd, terms = Crowd.FromString(named), GenerationTerms.FromString(terms)
            each = WaitingCrowd(number, prefix_of(number), crowd, terms, opened, closes)
            draws = "SELECT segment, position, sigma FROM draws WHERE crowd = ? ORDER BY sigma"
            for segment, position, sigma in db.execute(draws, [number]):
                each.segments[segment] = Segment(position, sigma)
            (self.open if stage == Stage.OPEN else self.closed)[key_of(crowd)] = each

    @property
    def has_room_for_deliveries(self) -> bool:
        """It shows nothing new, since the operator knows the size of each delivery."""
        return self.delivered_bytes < self._limits.delivered_bytes

    def set_terms(self, terms: Terms, now: int) -> int:
        """Returns when the project first had terms. Refused terms change nothing."""
        check_terms(terms, self._limits, now)
        with self._store.lock:
            self.close_due(now)
            with self._store.transaction() as db:
                db.execute(
                    "INSERT INTO project VALUES (1, ?, ?, 0) "
                    "ON CONFLICT (only) DO UPDATE SET terms = excluded.terms",
                    [terms.SerializeToString(), now],
                )
                changed = self._follow(db, terms, now)
            self.open |= changed
            self.terms, self.since = terms, self.since or now
            return self.since

    def open_due(self, now: int) -> None:
        """Raises TermsError if the project has no room for them."""
        with self._store.lock:
            with self._store.transaction() as db:
                changed = self._follow(db, self.terms, now, only_new=True)
            self.open |= changed

    def close_due(self, now: int, *, always_record: bool = False) -> None:
        """Nothing that closes by this time is ever opened afterwards, whatever the clock does."""
        with self._store.lock:
            due = [key for key, each in self.open.items() if each.closes <= now]
            if not due and not (always_record and now > self.closed_through):
                return
            through = max(now, self.closed_through)
            with self._store.transaction() as db:
                rows = [(Stage.CLOSED, self.open[key].number) for key in due]
                db.executemany("UPDATE crowds SET stage = ? WHERE number = ?", rows)
                db.execute("UPDATE project SET closed_through = ?", [through])
            self.closed_through = through
            self.closed |= {key: self.open.pop(key) for key in due}

    def _follow(
        self, db: Connection, terms: Terms, now: int, *, only_new: bool = False
    ) -> dict[CrowdKey, WaitingCrowd]:
        """Returns the crowds that it opened or added to, for once the transaction has ended."""
        changed: dict[CrowdKey, WaitingCrowd] = {}
        draws: list[tuple[WaitingCrowd, str, Segment]] = []
        for asked, window, closes in due_crowds(terms, now):
            key = asked.public_key, asked.metric, asked.fingerprint, asked.cells, window
            if only_new and key in self.open:
                continue
            each = changed.get(key) or self.open.get(key)
            if each is None and closes > self.closed_through:
                each = _open(db, asked, window, now, closes)
            if each is None:
                continue
            each = changed[key] = replace(each, segments=dict(each.segments))
            for name in dict.fromkeys([*each.segments, *segments_of(asked)]):
                position, sigma = each.segments.get(name, (len(each.segments), 0.0))
                if sigma < asked.sigma:
                    each.segments[name] = Segment(position, asked.sigma)
                    draws.append((each, name, each.segments[name]))
            # New terms also add to segments that they do not list, so check before the list grows.
            if len(draws) > MAX_DRAWS:
                break
        if draws:
            cover = sum(cover_charge(each.crowd.cells, new.sigma) for each, _, new in draws)
            self._check_room(db, len(self.open | changed) + len(self.closed), len(draws), cover)
        for each, name, segment in draws:
            _draw(db, each, name, segment)
        return changed

    def _check_room(self, db: Connection, crowds: int, draws: int, cover: int) -> None:
        if draws + db.execute("SELECT count(*) FROM draws").fetchone()[0] > MAX_DRAWS:
            raise TermsError(
                f"the project would have over {MAX_DRAWS:,} draws of cover waiting; use fewer "
                "segments, or wait for open windows to close",
                413,
            )
        for each in [*self.open.values(), *self.closed.values()]:
            sigmas = db.execute("SELECT sigma FROM draws WHERE crowd = ?", [each.number])
            cover += sum(cover_charge(each.crowd.cells, sigma) for (sigma,) in sigmas)
        if crowds > MAX_CROWDS or cover > self._limits.envelopes:
            raise TermsError(
                f"the project would have {crowds:,} windows waiting over all its metrics, with "
                f"{cover:,} envelopes of cover, and the relay allows {MAX_CROWDS:,} and "
                f"{self._limits.envelopes:,}; longer windows or fewer metrics need less of both, "
                "and a larger `relay serve --disk` allows more cover",
                413,
            )
        if not self.has_room_for_deliveries:
            raise TermsError(
                "the project's deliveries fill its share of the disk; ask the relay's owner for "
                "more",
                413,
            )


def _open(
    db: Connection, asked: GenerationTerms, window: int, now: int, closes: int
) -> WaitingCrowd | None:
    """Returns None for a crowd that has been open before."""
    crowd = Crowd(
        public_key=asked.public_key,
        metric=asked.metric,
        fingerprint=asked.fingerprint,
        cells=asked.cells,
        window=window,
    )
    if db.execute("SELECT 1 FROM crowds WHERE name = ?", [name_of(crowd)]).fetchone():
        return None
    terms = GenerationTerms.FromString(asked.SerializeToString())
    terms.ClearField("segments")
    added = db.execute(
        "INSERT INTO crowds (name, stage, crowd, terms, opened, closes) VALUES (?, 0, ?, ?, ?, ?)",
        [name_of(crowd), crowd.SerializeToString(), terms.SerializeToString(), now, closes],
    )
    number = added.lastrowid or 0
    return WaitingCrowd(number, prefix_of(number), crowd, terms, now, closes)


def _draw(db: Connection, each: WaitingCrowd, name: str, segment: Segment) -> None:
    counts = draw_cover(each.crowd.cells, segment.sigma)
    # Sealing takes `width` steps for each cell. A count is above twice the mean once in 1e23.
    width = max(cover_charge(1, segment.sigma), int(counts.max()))
    db.execute(
        "INSERT INTO draws VALUES (?, ?, ?, ?, ?, ?, ?)",
        [each.number, name, *segment, width * len(counts), width, counts.astype("<i4").tobytes()],
    )
