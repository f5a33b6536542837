"""Format 2 remembers the latest time that is known to have come."""

import time

from sqlalchemy import Connection, text


def upgrade(connection: Connection) -> None:
    connection.execute(text("ALTER TABLE ledger ADD COLUMN last_active BIGINT NOT NULL DEFAULT 0"))
    created = connection.scalar(text("SELECT created FROM ledger"))
    last_run = connection.scalar(text("SELECT max(read_at) FROM releases")) or 0
    last_active = int(min(max(created, last_run), time.time()))
    connection.execute(text("UPDATE ledger SET last_active = :time"), {"time": last_active})
