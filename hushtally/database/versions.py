"""Tells a reader cheaply whether the ledger has changed, without reading a tally."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from sqlalchemy import Integer, cast, func, select

from hushtally.database.reader import LedgerReader
from hushtally.database.schema import about, budgets, generations, metrics, releases

_TERMS = (
    select(*about.c["id", "format_version"]),
    select(*budgets.c["name", "epsilon", "per", "reserve", "delta"]).order_by("name"),
    select(*(each for each in metrics.c if each.name != "pruned_before")).order_by("name"),
    select(*generations.c["metric", "number", "ends", "settings_digest"]).order_by(
        "metric", "number"
    ),
)
# Only columns of the index `release_states`, so that no row of the table is read.
_RELEASES = select(
    releases.c.metric,
    func.count(),
    func.sum(cast(releases.c.withheld, Integer)),
    func.sum(cast(releases.c.published, Integer)),
    func.max(releases.c.read_at),
).group_by(releases.c.metric)


class Versions(NamedTuple):
    """Values that differ from earlier ones once the ledger has changed."""

    terms: Hashable  # of the budgets and the metrics' settings
    releases: Mapping[str, Hashable]  # by metric: its releases, revisions and withheld windows


def read_versions(ledger: LedgerReader) -> Versions:
    with ledger.transaction() as connection:
        terms = tuple(tuple(row) for query in _TERMS for row in connection.execute(query))
        counts = {row.metric: tuple(row) for row in connection.execute(_RELEASES)}
        pruned = connection.execute(select(*metrics.c["name", "pruned_before"]).order_by("name"))
        return Versions(terms, {name: (counts.get(name), before) for name, before in pruned})
