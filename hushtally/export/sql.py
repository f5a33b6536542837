"""The exported tables in SQLite or PostgreSQL. Values only ever travel as bound parameters."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql
from sqlalchemy.types import TypeEngine

from hushtally.base.times import format_time, parse_time
from hushtally.database import schema as ledger_schema
from hushtally.errors import UsageError
from hushtally.export.columns import FORMAT_VERSION, RESULT_TABLES, TABLES
from hushtally.export.target import Stamps, check_origin, not_ours
from hushtally.export.windows import Window

# PostgreSQL cannot store a NUL. Escaping its stand-in as well keeps different values different.
_WITHOUT_NUL = str.maketrans({"\0": "␀", "␀": "␛␀", "␛": "␛␛"})
_ROWS_PER_INSERT = 10_000


class _Text(sql.TypeDecorator[str]):
    """Declared as TEXT, since under most other names SQLite would read 1.10 as a number."""

    impl = sql.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sql.Dialect) -> str | None:
        return value.translate(_WITHOUT_NUL) if value and dialect.name == "postgresql" else value


class _Time(sql.TypeDecorator[str]):
    """RFC 3339 text, which PostgreSQL stores as a timestamp. SQLite has no such type."""

    impl = sql.Text
    cache_ok = True

    def load_dialect_impl(self, dialect: sql.Dialect) -> TypeEngine[Any]:
        return sql.Text() if dialect.name == "sqlite" else sql.DateTime(timezone=True)

    def process_bind_param(self, value: str | None, dialect: sql.Dialect) -> Any:
        if value is None or dialect.name == "sqlite":
            return value
        return datetime.fromtimestamp(parse_time(value), UTC)

    def process_result_value(self, value: Any, dialect: sql.Dialect) -> Any:
        return format_time(value.timestamp()) if isinstance(value, datetime) else value


_TYPES: dict[type, Any] = {str: _Text, int: sql.BigInteger, float: sql.Double, bool: sql.Boolean}
_metadata = sql.MetaData()
_origin = sql.Table(
    "hushtally_export",
    _metadata,
    sql.Column("ledger_id", sql.Text),
    sql.Column("format_version", sql.Integer),
)
_tables = {
    table: sql.Table(
        f"hushtally_{table}",
        _metadata,
        *(
            sql.Column(name, _Time if name.startswith("window_") else _TYPES[kind])
            for name, kind in columns.items()
        ),
        # `value` is in no index, since PostgreSQL limits the size of an index's entries.
        sql.Index(f"hushtally_{table}_key", "metric", "window_start", unique=table == "windows"),
    )
    for table, columns in TABLES.items()
}
_windows = _tables["windows"]
_REPLICATED_WITHOUT_KEY = sql.text(
    "SELECT 1 FROM pg_publication_tables, pg_class WHERE oid = to_regclass(:table) "
    "AND tablename = relname AND to_regnamespace(quote_ident(schemaname)) = relnamespace "
    "AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL"
)


class SqlTables:
    """A Target. Each call is one transaction, so a reader sees all of a window or none of it."""

    def __init__(self, connection: sql.Connection, name: str, ledger_id: str) -> None:
        self._connection, self._name, self._ledger_id = connection, name, ledger_id

    def prepare(self) -> Stamps:
        with self._connection.begin():
            self._check_tables_are_ours()
            _metadata.create_all(self._connection)
            self._identify_replicated_rows()
            self._upgrade()
            if not self._connection.execute(sql.select(_origin)).first():
                origin = {"ledger_id": self._ledger_id, "format_version": FORMAT_VERSION}
                self._connection.execute(sql.insert(_origin), origin)
            return self._stamps()

    def replace(self, windows: Sequence[Window]) -> None:
        keys = [{"name": each.metric, "start": format_time(each.start)} for each in windows]
        with self._connection.begin():
            for name, table in _tables.items():
                old = sql.delete(table).filter_by(
                    metric=sql.bindparam("name"), window_start=sql.bindparam("start")
                )
                self._connection.execute(old, keys)
                rows = [row for each in windows for row in each.rows[name]]
                for first in range(0, len(rows), _ROWS_PER_INSERT):
                    cells = [
                        {column: getattr(row, column) for column in TABLES[name]}
                        for row in rows[first : first + _ROWS_PER_INSERT]
                    ]
                    self._connection.execute(sql.insert(table), cells)

    def _upgrade(self) -> None:
        """Format 1 lacks `outage_seconds`. None of its windows has a mark."""
        if len(sql.inspect(self._connection).get_columns(_windows.name)) < len(_windows.c):
            self._connection.exec_driver_sql(
                f"ALTER TABLE {_windows.name} ADD outage_seconds BIGINT"
            )
            released = sql.update(_windows).filter_by(status="released")
            self._connection.execute(released.values(outage_seconds=0))
        older = sql.update(_origin).where(_origin.c.format_version < FORMAT_VERSION)
        self._connection.execute(older.values(format_version=FORMAT_VERSION))

    def _identify_replicated_rows(self) -> None:
        """PostgreSQL changes a replicated row only if it can name it. `value` fits no key."""
        for table in _metadata.tables if self._connection.dialect.name == "postgresql" else ():
            if self._connection.scalar(_REPLICATED_WITHOUT_KEY, {"table": table}):
                self._connection.exec_driver_sql(f"ALTER TABLE {table} REPLICA IDENTITY FULL")

    def _check_tables_are_ours(self) -> None:
        database = sql.inspect(self._connection)
        # By its tables, a ledger is recognized under any address.
        if all(database.has_table(e.name) for e in (ledger_schema.about, ledger_schema.releases)):
            raise UsageError(f"{self._name} holds a ledger; export to a database of its own")
        present = [each for each in _metadata.tables.values() if database.has_table(each.name)]
        origins: set[tuple[Any, ...]] = set()
        for table in present:  # `_origin` is the first, so a later format is named as such
            columns = [each["name"] for each in database.get_columns(table.name)]
            if table is _windows and "outage_seconds" not in columns:
                columns.append("outage_seconds")  # as `_upgrade` will
            if columns != table.c.keys() or table.name not in database.get_table_names():
                raise not_ours(f"the table {table.name} in {self._name}")
            if "ledger_id" in columns:
                version = table.c.get("format_version", sql.literal(FORMAT_VERSION))
                found = self._connection.execute(sql.select(table.c.ledger_id, version).distinct())
                origins.update(map(tuple, found))
            for origin in origins:
                check_origin(self._name, self._ledger_id, *origin)
        for table in () if origins else present:
            if self._connection.execute(sql.select(table).limit(1)).first():
                raise not_ours(f"the table {table.name} in {self._name}")

    def _stamps(self) -> Stamps:
        counts: dict[tuple[str, str], dict[str, int]] = {}
        for name in RESULT_TABLES:
            key = _tables[name].c["metric", "window_start"]
            query = sql.select(*key, sql.func.count().label("size")).group_by(*key)
            for row in self._connection.execute(query):
                counts.setdefault((row.metric, row.window_start), {})[name] = row.size
        stamps: Stamps = {}
        sizes = (_windows.c[f"{name}_rows"] for name in RESULT_TABLES)
        query = sql.select(*_windows.c["metric", "window_start", "stamp"], *sizes)
        for metric, start, stamp, *written in self._connection.execute(query):
            held = [counts.get((metric, start), {}).get(name, 0) for name in RESULT_TABLES]
            stamps[metric, parse_time(start)] = stamp if held == written else None
        return stamps
