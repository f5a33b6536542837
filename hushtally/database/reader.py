"""Questions that the ledger's tables answer without a tally being read. None of them writes."""

import json
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import NamedTuple

from sqlalchemy import Connection, select

from hushtally.base.times import LATEST
from hushtally.database.connection import server_time
from hushtally.database.schema import budgets, in_range, is_current, metrics, releases
from hushtally.mechanisms.parts.tally_kinds import TallyKind

ReleaseKey = tuple[str, int, int]  # metric, window and revision


class Entry(NamedTuple):
    """What the ledger knows of one release or withheld window, without its tally."""

    window: int
    revision: int
    withheld: bool
    published: bool
    read_at: float  # when the run that made it listed its input


class TallyLayout(NamedTuple):
    """The segments and the generations that a release has."""

    window: int
    segments: list[str]
    kinds: dict[int, TallyKind]  # by fingerprint


class LedgerReader(ABC):
    @abstractmethod
    def transaction(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def first_fingerprint(self, metric: str) -> int:
        """What a row from before format 4, which has fingerprint 0, belongs to.

        It stays 0 only for a removed metric whose settings are unknown, which nothing can decode.
        """

    def server_time(self) -> int | None:
        """The clock of a database server. A SQLite file has none."""
        with self.transaction() as connection:
            return server_time(connection)

    def metric_names(self) -> list[str]:
        with self.transaction() as connection:
            return list(connection.scalars(select(metrics.c.name)))

    def budget_names(self) -> list[str]:
        with self.transaction() as connection:
            return list(connection.scalars(select(budgets.c.name).order_by("name")))

    def history(self, metric: str, since: int = 0) -> list[Entry]:
        """In order of window, then revision."""
        columns = releases.c["window_start", "revision", "withheld", "published", "read_at"]
        query = select(*columns).where(in_range(metric, since, LATEST))
        with self.transaction() as connection:
            rows = connection.execute(query.order_by("window_start", "revision"))
            return list(map(Entry._make, rows.all()))

    def stamps(self, metric: str) -> dict[int, tuple[int, float]]:
        """The highest revision of each released window, in order, with its `read_at`."""
        query = select(*releases.c["window_start", "revision", "read_at"])
        query = query.where(releases.c.metric == metric, ~releases.c.withheld)
        with self.transaction() as connection:
            rows = connection.execute(query.order_by("window_start", "revision")).all()
        return {window: (revision, read_at) for window, revision, read_at in rows}

    def current_revisions(
        self, metric: str, since: int = 0, before: int = LATEST
    ) -> dict[int, int]:
        """The highest released revision of each window that starts in the range."""
        query = select(releases.c.window_start, releases.c.revision).order_by("window_start")
        with self.transaction() as connection:
            rows = connection.execute(query.where(in_range(metric, since, before), is_current))
            return {row.window_start: row.revision for row in rows}

    def layouts(self, metric: str, since: int = 0, before: int = LATEST) -> list[TallyLayout]:
        """Of the highest released revision of each window that starts in the range, in order."""
        query = select(*releases.c["window_start", "segments", "parts", "fingerprint", "tally"])
        query = query.where(in_range(metric, since, before), is_current).order_by("window_start")
        first = self.first_fingerprint(metric)
        with self.transaction() as connection:
            return [
                TallyLayout(
                    window,
                    json.loads(segments),
                    {
                        each[0] or first: TallyKind.parse(each[1])
                        for each in json.loads(parts) or [only]
                    },
                )
                for window, segments, parts, *only in connection.execute(query)
            ]

    def outages(self, metric: str, since: int = 0, before: int = LATEST) -> dict[int, int]:
        """The `outage_seconds` of each released window that starts in the range and has any."""
        query = select(*releases.c["window_start", "outage_seconds"]).order_by("window_start")
        query = query.where(in_range(metric, since, before), releases.c.outage_seconds > 0)
        with self.transaction() as connection:
            return {row[0]: row[1] for row in connection.execute(query.where(is_current))}

    def pruned_before(self, metric: str) -> int:
        query = select(metrics.c.pruned_before).where(metrics.c.name == metric)
        with self.transaction() as connection:
            return connection.scalar(query) or 0
