"""The ledger's transactions, and the one lock that every writer takes."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from hushtally.database.connection import LOCK_TIMEOUT_SECONDS, Database

# How a reader and a writer begin.
_SQLITE = {False: "BEGIN", True: "BEGIN IMMEDIATE"}
_POSTGRESQL = {
    False: "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    # Under a stricter level the snapshot would date from before the wait for the lock. The
    # idle limit frees the lock of a worker that vanished.
    True: f"""
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s';
        SET LOCAL idle_in_transaction_session_timeout = '5min';
        SELECT set_config('synchronous_commit', 'on', true)
            WHERE current_setting('synchronous_commit') = 'off';
        SELECT pg_advisory_xact_lock({int.from_bytes(b"hushtal")})
    """,
}


@contextmanager
def transaction(database: Database, *, write: bool = False) -> Iterator[Connection]:
    """Writers run one at a time, and each sees all that the last one did."""
    with database.connect() as connection:
        connection.exec_driver_sql((_SQLITE if database.is_file else _POSTGRESQL)[write])
        yield connection
