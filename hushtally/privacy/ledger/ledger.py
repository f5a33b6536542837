"""The ledger's operations. Each is one transaction."""

import secrets
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple, Self

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    bindparam,
    func,
    insert,
    inspect,
    select,
    update,
)

from hushtally.base.times import LATEST
from hushtally.config.model import Config
from hushtally.errors import ConfigError, LedgerError
from hushtally.privacy.ledger import charging, schema, terms
from hushtally.privacy.ledger.account import Account
from hushtally.privacy.ledger.charging import BY_KEY, WITHOUT_RESULT, key_of
from hushtally.privacy.ledger.database import Database
from hushtally.privacy.ledger.schema import about, is_current, metrics, releases
from hushtally.privacy.release import Draft, Release, Withheld

ReleaseKey = tuple[str, int, int]  # metric, window and revision
_ROWS_PER_READ = 200


class Entry(NamedTuple):
    window: int
    revision: int
    withheld: bool
    published: bool
    read_at: float


class Books(NamedTuple):
    """The tables as they stood at one moment, without the tallies and results."""

    budgets: Sequence[Row[Any]]
    charges: Sequence[Row[Any]]
    releases: Sequence[Row[Any]]


class Ledger:
    """Opening checks the configuration against the ledger, and changes nothing."""

    def __init__(self, config: Config) -> None:
        self._database = Database(config)
        self._as_written = config  # `self.config` moves the start of a metric added later
        with self._database.transaction() as connection:
            if not inspect(connection).has_table(about.name):
                raise self._database.missing()
            row = connection.execute(select(about)).one()
            if row.format_version != schema.FORMAT_VERSION:
                raise LedgerError(
                    f"the ledger at {config.ledger} has format {row.format_version}, and this "
                    f"version of hushtally reads format {schema.FORMAT_VERSION}; upgrade hushtally"
                )
            self.id: str = row.id
            self.created: int = row.created
            self._adopt(terms.compare(connection, config))

    def _adopt(self, amendment: terms.Amendment) -> None:
        self.config = amendment.config
        self.loosenings = amendment.loosenings
        self._is_behind = bool(amendment.statements)

    @staticmethod
    def exists(config: Config) -> bool:
        with closing(Database(config)) as database:
            if not database.is_prepared():
                return False
            with database.transaction() as connection:
                return inspect(connection).has_table(about.name)

    @staticmethod
    def create(config: Config) -> bool:
        """Creates the ledger, unless there is one. Says whether it did."""
        database = Database(config)
        database.prepare()
        with database.transaction(write=True) as connection:
            is_new = not inspect(connection).has_table(about.name)
            if is_new:
                schema.metadata.create_all(connection, checkfirst=False)
                identity = {"id": secrets.token_hex(8), "created": int(time.time())}
                connection.execute(
                    insert(about).values(format_version=schema.FORMAT_VERSION, **identity)
                )
                _amend(connection, terms.compare(connection, config))
        database.close()
        return is_new

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def refuse_loosenings(self) -> None:
        if self.loosenings:
            raise ConfigError(
                f"the configuration allows more spending than the ledger does: "
                f"{'; '.join(self.loosenings)}. If that is meant, run "
                "`hushtally budget CONFIG --apply`"
            )

    def enroll(self, *, apply: bool = False) -> None:
        """Records new metrics and tighter budgets. Looser ones take `apply`."""
        if not self._is_behind:
            return
        with self._database.transaction(write=True) as connection:
            amendment = terms.compare(connection, self._as_written)
            self._adopt(amendment)
            if not apply:
                self.refuse_loosenings()
            _amend(connection, amendment)
        self._adopt(terms.Amendment(amendment.config))

    def charge(
        self, drafts: Sequence[Draft], read_at: float, *, retry_withheld: bool = False
    ) -> list[Release | Withheld]:
        """Stores each draft that fits its budget, in order. A known window gives its old row."""
        with self._database.transaction(write=True) as connection:
            return charging.charge(connection, self.config, drafts, read_at, retry_withheld)

    def account(self, budget: str, earliest: int, latest: int) -> Account:
        """A copy to try charges on, under the terms that the next run would find or record."""
        pending = None if self.loosenings else self.config.budgets.get(budget)
        with self._database.transaction() as connection:
            return Account.load(connection, budget, earliest, latest, pending)

    def books(self) -> Books:
        paid = select(*(each for each in releases.c if each.name not in ("cells", "result")))
        queries = (select(schema.budgets), select(schema.charges), paid.where(~releases.c.withheld))
        with self._database.transaction() as connection:
            return Books(*(connection.execute(query).all() for query in queries))

    def metric_names(self) -> list[str]:
        with self._database.transaction() as connection:
            return list(connection.scalars(select(metrics.c.name)))

    def budget_names(self) -> list[str]:
        with self._database.transaction() as connection:
            return list(connection.scalars(select(schema.budgets.c.name).order_by("name")))

    def history(self, metric: str, since: int = 0) -> list[Entry]:
        """In order of window, then revision."""
        columns = releases.c["window_start", "revision", "withheld", "published", "read_at"]
        query = select(*columns).where(_range(metric, since, LATEST))
        with self._database.transaction() as connection:
            rows = connection.execute(query.order_by("window_start", "revision"))
            return list(map(Entry._make, rows))

    def next_window(self, metric: str) -> int:
        """The one after the last that was released or withheld."""
        windows = self.config.metrics[metric].windows
        query = select(func.max(releases.c.window_start)).where(releases.c.metric == metric)
        with self._database.transaction() as connection:
            last: int | None = connection.scalar(query)
        return windows.start if last is None else last + windows.length

    def withheld(self, metric: str, since: int = 0, before: int = LATEST) -> list[Withheld]:
        query = WITHOUT_RESULT.where(_range(metric, since, before), releases.c.withheld)
        with self._database.transaction() as connection:
            rows = connection.execute(query.order_by("window_start", "revision")).mappings()
            return list(map(charging.to_withheld, rows))

    def current_revisions(
        self, metric: str, since: int = 0, before: int = LATEST
    ) -> dict[int, int]:
        """The highest released revision of each window that starts in the range."""
        query = select(releases.c.window_start, releases.c.revision).order_by("window_start")
        with self._database.transaction() as connection:
            rows = connection.execute(query.where(_range(metric, since, before), is_current))
            return {row.window_start: row.revision for row in rows}

    def release(self, key: ReleaseKey) -> Release:
        with self._database.transaction() as connection:
            rows = connection.execute(WITHOUT_RESULT.where(BY_KEY), key_of(*key))
            return charging.to_release(rows.mappings().one())

    def documents(self, keys: Sequence[ReleaseKey]) -> Iterator[bytes | None]:
        """The JSON kept for each release, or None where nothing has been decoded yet."""
        # Short reads, since a SQLite reader holds writers up.
        for first in range(0, len(keys), _ROWS_PER_READ):
            with self._database.transaction() as connection:
                kept = _documents(connection, keys[first : first + _ROWS_PER_READ])
            yield from kept

    def keep_documents(self, documents: dict[ReleaseKey, bytes]) -> dict[ReleaseKey, bytes]:
        """The first JSON kept for a release stands. Gives back what stands."""
        unset = update(releases).where(BY_KEY, releases.c.result.is_(None), ~releases.c.withheld)
        rows = [
            key_of(*key) | {"packed": zlib.compress(each, 3)} for key, each in documents.items()
        ]
        with self._database.transaction(write=True) as connection:
            connection.execute(unset.values(result=bindparam("packed")), rows)
            kept = dict(zip(documents, _documents(connection, list(documents)), strict=True))
            if None in kept.values():
                raise LedgerError("a result that the ledger did not release cannot be published")
        return {key: document for key, document in kept.items() if document}

    def superseded(self, keys: Sequence[ReleaseKey]) -> set[ReleaseKey]:
        """Those whose window has been released at a higher revision."""
        windows = [key[1] for key in keys]
        query = select(*releases.c["metric", "window_start", "revision"]).where(
            releases.c.metric.in_({key[0] for key in keys}),
            releases.c.window_start.between(min(windows), max(windows)),
            releases.c.revision > 0,
            is_current,
        )
        with self._database.transaction() as connection:
            highest = {(row[0], row[1]): row[2] for row in connection.execute(query)}
        return {key for key in keys if key[2] < highest.get(key[:2], 0)}

    def mark_published(self, keys: Sequence[ReleaseKey]) -> list[ReleaseKey]:
        """Gives back the newer revisions whose files these may have overwritten."""
        current = select(releases.c.revision).where(
            releases.c.metric == bindparam("key_metric"),
            releases.c.window_start == bindparam("key_window"),
            is_current,
        )
        mark = update(releases).where(BY_KEY).values(published=bindparam("done"))
        with self._database.transaction(write=True) as connection:
            newest = [
                (*key[:2], connection.execute(current, key_of(*key)).scalar_one()) for key in keys
            ]
            newer = [key for key in newest if key not in keys]
            rows = [key_of(*key) | {"done": key not in newer} for key in (*keys, *newer)]
            connection.execute(mark, rows)
        return newer

    def first_unsettled(self, metric: str, since: int = 0) -> int:
        """The earliest window from this time on that is neither released nor withheld."""
        since = max(since, self.pruned_before(metric))
        settled = {entry.window for entry in self.history(metric, since)}
        windows = self.config.metrics[metric].windows.within(since, LATEST)
        return next((each for each in windows if each not in settled), LATEST)

    def mark_pruned(self, horizons: Mapping[str, int]) -> None:
        with self._database.transaction(write=True) as connection:
            for name, before in horizons.items():
                behind = (metrics.c.name == name) & (metrics.c.pruned_before < before)
                connection.execute(update(metrics).where(behind).values(pruned_before=before))

    def pruned_before(self, metric: str) -> int:
        query = select(metrics.c.pruned_before).where(metrics.c.name == metric)
        with self._database.transaction() as connection:
            return connection.scalar(query) or 0


def _amend(connection: Connection, amendment: terms.Amendment) -> None:
    for statement in amendment.statements:
        connection.execute(statement)


def _range(metric: str, since: int, before: int) -> ColumnElement[bool]:
    return (releases.c.metric == metric) & releases.c.window_start.between(since, before - 1)


def _documents(connection: Connection, keys: Sequence[ReleaseKey]) -> list[bytes | None]:
    query = select(releases.c.result).where(BY_KEY)
    packed = [connection.scalar(query, key_of(*key)) for key in keys]
    return [each and zlib.decompress(each) for each in packed]
