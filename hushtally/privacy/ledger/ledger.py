"""The ledger's operations. Each is one transaction."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, Self

from sqlalchemy import (
    Connection,
    Row,
    Select,
    func,
    insert,
    inspect,
    select,
    true,
    update,
)

from hushtally.base.times import LATEST, parse_span
from hushtally.config.history import RecordedConfig
from hushtally.config.model import Budget, Config
from hushtally.config.recorded import mechanism_from
from hushtally.database import relays, schema
from hushtally.database.connection import Database
from hushtally.database.migrations import format_of, migrate, newest_format
from hushtally.database.reader import LedgerReader, ReleaseKey
from hushtally.database.schema import (
    BY_KEY,
    WITHOUT_CELLS,
    WITHOUT_RESULT,
    about,
    in_range,
    is_current,
    key_of,
    metrics,
    releases,
)
from hushtally.errors import ConfigError, LedgerError
from hushtally.privacy.ledger import charging, lock, terms
from hushtally.privacy.ledger.account import Account, recorded_terms
from hushtally.privacy.ledger.first_window import retained_from
from hushtally.privacy.ledger.generations import check_not_corrected, recorded_settings
from hushtally.privacy.release import Draft, Release, Withheld


class Ledger(LedgerReader):
    """The record of budgets, charges and noisy tallies.

    Opening it upgrades an older format, and checks the configuration against what it remembers.
    With `read_only` the database refuses every write, and an older format is an error.
    With `corrects`, any setting of a metric that has no release may change.
    """

    def __init__(
        self,
        config: Config,
        *,
        for_collector: bool = False,
        read_only: bool = False,
        corrects: bool = False,
    ) -> None:
        self.read_only, self._corrects = read_only, corrects
        self._database = Database(config, read_only=read_only)
        self._checked_lists: set[str] = set()
        self._firsts_of_removed: dict[str, int] = {}
        self._as_written = config  # `self.config` moves the start of a metric added later
        with lock.transaction(self._database) as connection:
            if not inspect(connection).has_table(about.name):
                raise self._database.missing()
            is_outdated = format_of(connection, config.ledger) < newest_format()
        if is_outdated and read_only:
            raise LedgerError(
                f"the ledger at {config.ledger} has an older format, and this command only reads. "
                "To upgrade it, run `hushtally budget CONFIG` once as a user who may write to it"
            )
        if is_outdated:
            migrate(self._database, lock.transaction(self._database, write=True))
        with self.transaction() as connection:
            row = connection.execute(select(about)).one()
            self.id: str = row.id
            self.created: int = row.created
            self.last_active: int = row.last_active
            self._adopt(
                terms.compare(connection, config, for_collector=for_collector, corrects=corrects)
            )

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """Writers run one at a time. None writes after a later version has upgraded the ledger."""
        with lock.transaction(self._database, write=write) as connection:
            if write:
                format_of(connection, self._database.location)
            yield connection

    def _adopt(self, amendment: terms.Amendment) -> None:
        self.config = RecordedConfig.of(amendment.config, amendment.metrics)
        self.loosenings, self.first_windows = amendment.loosenings, amendment.first_windows
        self._is_behind = bool(amendment.statements)

    @staticmethod
    def exists(config: Config) -> bool:
        with closing(Database(config)) as database:
            if not database.exists():
                return False
            with lock.transaction(database) as connection:
                return inspect(connection).has_table(about.name)

    @staticmethod
    def create(config: Config) -> bool:
        """Creates the ledger, unless there is one. Says whether it did."""
        database = Database(config)
        database.create_file()
        with lock.transaction(database, write=True) as connection:
            is_new = not inspect(connection).has_table(about.name)
            if is_new:
                schema.metadata.create_all(connection, checkfirst=False)
                now = int(time.time())
                identity = {"id": secrets.token_hex(8), "created": now, "last_active": now}
                connection.execute(insert(about).values(format_version=newest_format(), **identity))
                terms.compare(connection, config).record(connection)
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
        with self.transaction(write=True) as connection:
            amendment = terms.compare(connection, self._as_written, corrects=self._corrects)
            self._adopt(amendment)
            if not apply:
                self.refuse_loosenings()
            amendment.record(connection)
        self._adopt(terms.Amendment(amendment.config, amendment.metrics, amendment.first_windows))

    def cover_sigma(self, metric: str, fingerprint: int) -> float:
        """The largest that this generation has had, so that no shipped app is turned away."""
        key, configured = (
            (metric, fingerprint),
            relays.configured_sigmas([self.config.metric(metric)]),
        )
        with self.transaction() as connection:
            return max(relays.remembered_sigmas(connection).get(key, 0), configured.get(key, 0))

    def relay_since(self, name: str, told: int) -> int:
        """The first time that this relay gave as the start of its terms. Call `enroll` first."""
        with self.transaction(write=True) as connection:
            return relays.first_since(connection, name, told)

    def retained_from(self) -> int:
        """Before this time, retention may have deleted reports of windows that no metric had."""
        with self.transaction() as connection:
            return retained_from(connection, self.config, connection.execute(select(metrics)).all())

    def start_earlier(self, firsts: Mapping[str, int]) -> None:
        """Moves these metrics' first windows back, on an operator's command."""
        with self.transaction(write=True) as connection:
            for name, first in firsts.items():
                # After a correction, `first` could begin windows that overlap the released ones.
                row = connection.execute(select(metrics).filter_by(name=name)).one()
                if (row.first_window - first) % parse_span(json.loads(row.parameters)["window"]):
                    raise LedgerError(f"the windows of {name} have been corrected; replay again")
                later = (metrics.c.name == name) & (metrics.c.first_window > first)
                connection.execute(update(metrics).where(later).values(first_window=first))

    def charge(
        self, drafts: Sequence[Draft], read_at: float, *, retry_withheld: bool = False
    ) -> list[Release | Withheld]:
        """Charges and stores each draft that fits, in order. A known window gives its old row."""
        with self.transaction(write=True) as connection:
            for name in {draft.metric for draft in drafts}:
                check_not_corrected(connection, self.config.metrics[name])
            return charging.charge(connection, self.config, drafts, read_at, retry_withheld)

    def account(self, budget: str, earliest: int, latest: int) -> Account:
        """A copy to try charges on, under the terms that the next run would find or record."""
        pending = None if self.loosenings else self.config.budgets.get(budget)
        with self.transaction() as connection:
            return Account.load(connection, budget, earliest, latest, pending)

    def mark_active(self, now: int, *, may_go_back: bool = False) -> None:
        with self.transaction(write=True) as connection:
            behind = true() if may_go_back else about.c.last_active < now
            connection.execute(update(about).where(behind).values(last_active=now))

    def next_window(self, metric: str) -> int:
        """The one after the last that was released or withheld."""
        windows = self.config.metrics[metric].windows
        query = select(func.max(releases.c.window_start)).where(releases.c.metric == metric)
        with self.transaction() as connection:
            last: int | None = connection.scalar(query)
        return windows.start if last is None else last + windows.length

    def withheld(self, metric: str, since: int = 0, before: int = LATEST) -> list[Withheld]:
        query = WITHOUT_RESULT.where(in_range(metric, since, before), releases.c.withheld)
        with self.transaction() as connection:
            rows = connection.execute(query.order_by("window_start", "revision")).mappings()
            return list(map(charging.to_withheld, rows))

    def release(self, key: ReleaseKey) -> Release:
        [release] = self._read(key[0], WITHOUT_RESULT.where(BY_KEY), key_of(*key))
        return release

    def releases(self, metric: str, since: int, before: int, *, with_cells: bool) -> list[Release]:
        """The highest released revision of each window that starts in the range, in order."""
        query = (WITHOUT_RESULT if with_cells else WITHOUT_CELLS).order_by("window_start")
        return self._read(metric, query.where(in_range(metric, since, before), is_current))

    def _read(self, metric: str, query: Select[Any], values: Any = None) -> list[Release]:
        first = self.first_fingerprint(metric)
        with self.transaction() as connection:
            rows = connection.execute(query, values).mappings()
            found = [charging.to_release(row, first) for row in rows]
            parts = (part for each in found for part in each.parts or [each])
            if metric not in self._checked_lists and any(each.tally.fixes_list for each in parts):
                terms.compare(connection, self._as_written)  # another job may have fixed the list
                self._checked_lists.add(metric)
            return found

    def first_fingerprint(self, metric: str) -> int:
        if metric in self.config.metrics:
            return self.config.metrics[metric].first_fingerprint
        if metric not in self._firsts_of_removed:
            with self.transaction() as connection:
                settings = recorded_settings(connection, metric, 0)
            first = mechanism_from(settings).fingerprint if settings else 0
            self._firsts_of_removed[metric] = first
        return self._firsts_of_removed[metric]

    def metric_record(self, name: str) -> tuple[Row[Any], Sequence[Row[Any]], Budget]:
        """A recorded metric's row, the rows of its generations in order, and its budget."""
        own = select(schema.generations).filter_by(metric=name).order_by("number")
        with self.transaction() as connection:
            row = connection.execute(select(metrics).filter_by(name=name)).one()
            budget = connection.execute(select(schema.budgets).filter_by(name=row.budget)).one()
            return row, connection.execute(own).all(), recorded_terms(budget)

    def first_unsettled(self, metric: str, since: int = 0) -> int:
        """The earliest window from this time on that is neither released nor withheld."""
        since = max(since, self.pruned_before(metric))
        settled = {entry.window for entry in self.history(metric, since)}
        windows = self.config.metrics[metric].windows.within(since, LATEST)
        return next((each for each in windows if each not in settled), LATEST)

    def mark_pruned(self, horizons: Mapping[str, int]) -> None:
        """From now on no window of a metric before its time can be released."""
        with self.transaction(write=True) as connection:
            for name, before in horizons.items():
                behind = (metrics.c.name == name) & (metrics.c.pruned_before < before)
                connection.execute(update(metrics).where(behind).values(pruned_before=before))
