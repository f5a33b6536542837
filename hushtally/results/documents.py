"""The published JSON of each release, as the ledger keeps it so that it never changes."""

import zlib
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, bindparam, select, update

from hushtally.database.reader import ReleaseKey
from hushtally.database.schema import BY_KEY, is_current, key_of, releases
from hushtally.errors import LedgerError
from hushtally.privacy.ledger import Ledger

_ROWS_PER_READ = 200
_DOCUMENTS = select(releases.c.window_start, releases.c.result).where(
    releases.c.metric == bindparam("metric"),
    releases.c.window_start.in_(bindparam("windows", expanding=True)),
    releases.c.revision == bindparam("revision"),
)
_REVISED = select(*releases.c["metric", "window_start", "revision"]).where(
    releases.c.metric.in_(bindparam("metrics", expanding=True)),
    releases.c.window_start.between(bindparam("first"), bindparam("last")),
    releases.c.revision > 0,
    is_current,
)
_KEEP = (
    update(releases)
    .where(BY_KEY, releases.c.result.is_(None), ~releases.c.withheld)
    .values(result=bindparam("packed"))
)
_MARK = update(releases).where(BY_KEY).values(published=bindparam("done"))


def read_documents(ledger: Ledger, keys: Sequence[ReleaseKey]) -> Iterator[bytes | None]:
    """The JSON kept for each release, or None where nothing has been decoded yet."""
    # Short reads, since a SQLite reader holds writers up.
    for first in range(0, len(keys), _ROWS_PER_READ):
        with ledger.transaction() as connection:
            kept = _documents(connection, keys[first : first + _ROWS_PER_READ])
        yield from kept


def keep_documents(ledger: Ledger, documents: dict[ReleaseKey, bytes]) -> dict[ReleaseKey, bytes]:
    """Stores the JSON of each release that has none, and returns what the ledger then holds."""
    rows = [key_of(*key) | {"packed": zlib.compress(each, 3)} for key, each in documents.items()]
    with ledger.transaction(write=True) as connection:
        connection.execute(_KEEP, rows)
        kept = dict(zip(documents, _documents(connection, list(documents)), strict=True))
        if None in kept.values():
            raise LedgerError("a result that the ledger did not release cannot be published")
    return {key: document for key, document in kept.items() if document}


def superseded(ledger: Ledger, keys: Sequence[ReleaseKey]) -> set[ReleaseKey]:
    """The releases whose window has been released again at a higher revision."""
    with ledger.transaction() as connection:
        return set(_successors(connection, keys))


def mark_published(ledger: Ledger, keys: Sequence[ReleaseKey]) -> list[ReleaseKey]:
    """Records that these files were written. Returns newer revisions that they may have hidden."""
    with ledger.transaction(write=True) as connection:
        newer = sorted(set(_successors(connection, keys).values()) - set(keys))
        marks = dict.fromkeys(keys, True) | dict.fromkeys(newer, False)
        connection.execute(_MARK, [key_of(*key) | {"done": done} for key, done in marks.items()])
    return newer


def _successors(connection: Connection, keys: Sequence[ReleaseKey]) -> dict[ReleaseKey, ReleaseKey]:
    """For each of these releases that has been revised, its window's highest revision."""
    windows = [key[1] for key in keys]
    span = {"metrics": list({key[0] for key in keys}), "first": min(windows), "last": max(windows)}
    highest = {(row[0], row[1]): row[2] for row in connection.execute(_REVISED, span)}
    return {key: (*key[:2], highest[key[:2]]) for key in keys if key[2] < highest.get(key[:2], 0)}


def _documents(connection: Connection, keys: Sequence[ReleaseKey]) -> list[bytes | None]:
    groups: dict[tuple[str, int], list[int]] = {}
    for metric, window, revision in keys:
        groups.setdefault((metric, revision), []).append(window)
    packed = {}
    for (metric, revision), windows in groups.items():
        for first in range(0, len(windows), _ROWS_PER_READ):
            some = windows[first : first + _ROWS_PER_READ]
            wanted = {"metric": metric, "windows": some, "revision": revision}
            for window, each in connection.execute(_DOCUMENTS, wanted).all():
                packed[metric, window, revision] = each
    return [each and zlib.decompress(each) for each in map(packed.get, keys)]
