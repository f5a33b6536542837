"""Results as Arrow tables and Parquet files."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_TIME = pa.timestamp("ms", "UTC")  # Parquet has no unit of seconds


def typed_table(rows: Sequence[object], types: Mapping[str, type]) -> pa.Table:
    """An Arrow table with a column for each of these attributes of the rows."""
    columns = {}
    for name, kind in types.items():
        column = pa.array([getattr(row, name, None) for row in rows], _TYPES[kind])
        columns[name] = column.cast(_TIME) if name.endswith(("_start", "_end")) else column
    return pa.table(columns)


def parquet_of(table: pa.Table) -> bytes:
    import pyarrow.parquet

    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink)
    return bytes(sink.getvalue())
