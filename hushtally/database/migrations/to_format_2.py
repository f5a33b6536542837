"""Format 2 remembers the latest time that is known to have come."""

import time

from sqlalchemy import Connection, text


def upgrade(connection: Connection) -> None:
    created = connection.scalar(text("SELECT created FROM ledger"))
    last_run = connection.scalar(text("SELECT max(read_at) FROM releases")) or 0
    last_active = int(min(max(created, last_run), time.time()))
    # As a default, since PostgreSQL refuses to update a table that is replicated and has no key.
    connection.execute(
        text(f"ALTER TABLE ledger ADD COLUMN last_active BIGINT NOT NULL DEFAULT {last_active}")
    )
