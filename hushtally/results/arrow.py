"""Results as Arrow tables and Parquet files."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from hushtally.results.csv_rows import column_types
from hushtally.results.model import Result

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_TIME = pa.timestamp("ms", "UTC")  # Parquet has no unit of seconds


def to_table(results: Iterable[Result]) -> pa.Table:
    """The rows of these results as an Arrow table, with window times as UTC timestamps."""
    results = list(results)
    return typed_table([row for result in results for row in result.rows], column_types(results))


def typed_table(rows: Sequence[object], types: Mapping[str, type]) -> pa.Table:
    """An Arrow table with a column for each of these attributes of the rows."""
    columns = {}
    for name, kind in types.items():
        column = pa.array([getattr(row, name, None) for row in rows], _TYPES[kind])
        columns[name] = column.cast(_TIME) if name.endswith(("_start", "_end")) else column
    return pa.table(columns)


def to_parquet(results: Iterable[Result]) -> bytes:
    """The content of a Parquet file that holds the table from `to_table`."""
    return parquet_of(to_table(results))


def parquet_of(table: pa.Table) -> bytes:
    import pyarrow.parquet

    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink)
    return bytes(sink.getvalue())
