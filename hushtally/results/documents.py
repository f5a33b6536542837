"""The published JSON of each release, as the ledger keeps it so that it never changes."""

import zlib
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, bindparam, select, update

from hushtally.errors import LedgerError
from hushtally.privacy.ledger.ledger import Ledger, ReleaseKey
from hushtally.privacy.ledger.schema import BY_KEY, is_current, key_of, releases

_ROWS_PER_READ = 200


def read_documents(ledger: Ledger, keys: Sequence[ReleaseKey]) -> Iterator[bytes | None]:
    """The JSON kept for each release, or None where nothing has been decoded yet."""
    # Short reads, since a SQLite reader holds writers up.
    for first in range(0, len(keys), _ROWS_PER_READ):
        with ledger.transaction() as connection:
            kept = _documents(connection, keys[first : first + _ROWS_PER_READ])
        yield from kept


def keep_documents(ledger: Ledger, documents: dict[ReleaseKey, bytes]) -> dict[ReleaseKey, bytes]:
    """Stores the JSON of each release that has none, and returns what the ledger then holds."""
    unset = update(releases).where(BY_KEY, releases.c.result.is_(None), ~releases.c.withheld)
    rows = [key_of(*key) | {"packed": zlib.compress(each, 3)} for key, each in documents.items()]
    with ledger.transaction(write=True) as connection:
        connection.execute(unset.values(result=bindparam("packed")), rows)
        kept = dict(zip(documents, _documents(connection, list(documents)), strict=True))
        if None in kept.values():
            raise LedgerError("a result that the ledger did not release cannot be published")
    return {key: document for key, document in kept.items() if document}


def superseded(ledger: Ledger, keys: Sequence[ReleaseKey]) -> set[ReleaseKey]:
    """The releases whose window has been released again at a higher revision."""
    windows = [key[1] for key in keys]
    query = select(*releases.c["metric", "window_start", "revision"]).where(
        releases.c.metric.in_({key[0] for key in keys}),
        releases.c.window_start.between(min(windows), max(windows)),
        releases.c.revision > 0,
        is_current,
    )
    with ledger.transaction() as connection:
        highest = {(row[0], row[1]): row[2] for row in connection.execute(query)}
    return {key for key in keys if key[2] < highest.get(key[:2], 0)}


def mark_published(ledger: Ledger, keys: Sequence[ReleaseKey]) -> list[ReleaseKey]:
    """Records that these files were written. Returns newer revisions that they may have hidden."""
    current = select(releases.c.revision).where(
        releases.c.metric == bindparam("key_metric"),
        releases.c.window_start == bindparam("key_window"),
        is_current,
    )
    mark = update(releases).where(BY_KEY).values(published=bindparam("done"))
    with ledger.transaction(write=True) as connection:
        newest = [
            (*key[:2], connection.execute(current, key_of(*key)).scalar_one()) for key in keys
        ]
        newer = [key for key in newest if key not in keys]
        connection.execute(
            mark, [key_of(*key) | {"done": key not in newer} for key in (*keys, *newer)]
        )
    return newer


def _documents(connection: Connection, keys: Sequence[ReleaseKey]) -> list[bytes | None]:
    query = select(releases.c.result).where(BY_KEY)
    packed = [connection.scalar(query, key_of(*key)) for key in keys]
    return [each and zlib.decompress(each) for each in packed]
