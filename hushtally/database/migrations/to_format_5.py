"""Format 5 gives every table a primary key, and records outages, covers and notifications.

PostgreSQL refuses to update a table that is replicated and has no key.
"""

from sqlalchemy import Connection, Double, text

# SQLite cannot add a key to a table.
_REBUILD = """
    ALTER TABLE ledger RENAME TO old_ledger;
    CREATE TABLE ledger (
        format_version INTEGER NOT NULL, id TEXT NOT NULL, created BIGINT NOT NULL,
        last_active BIGINT NOT NULL, PRIMARY KEY (id)
    );
    INSERT INTO ledger SELECT format_version, id, created, last_active FROM old_ledger;
    DROP TABLE old_ledger
"""
_NEW_TABLES = (
    "CREATE TABLE relays (name TEXT NOT NULL, public_key TEXT NOT NULL, since BIGINT, "
    "PRIMARY KEY (name))",
    "CREATE TABLE covers (metric TEXT NOT NULL, fingerprint BIGINT NOT NULL, "
    "sigma {double} NOT NULL, since BIGINT, PRIMARY KEY (metric, fingerprint))",
    "CREATE TABLE findings (name TEXT NOT NULL, sentence TEXT NOT NULL, found {double} NOT NULL, "
    "PRIMARY KEY (name))",
    "CREATE TABLE notified (recipient TEXT NOT NULL, finding TEXT NOT NULL, "
    "PRIMARY KEY (recipient, finding))",
)
_HAS_KEY = "SELECT 1 FROM pg_constraint WHERE conrelid = 'ledger'::regclass AND contype = 'p'"


def upgrade(connection: Connection) -> None:
    double = Double().compile(connection.dialect)
    for statement in _NEW_TABLES:
        connection.execute(text(statement.format(double=double)))
    if connection.dialect.name == "sqlite":
        for statement in _REBUILD.split(";"):
            connection.execute(text(statement))
    elif not connection.scalar(text(_HAS_KEY)):  # whoever replicates it may have added one
        connection.execute(text("ALTER TABLE ledger ADD PRIMARY KEY (id)"))
    connection.execute(
        text("ALTER TABLE releases ADD COLUMN outage_seconds BIGINT NOT NULL DEFAULT 0")
    )
    connection.execute(
        text("ALTER TABLE releases ADD COLUMN cover_variance TEXT NOT NULL DEFAULT '[]'")
    )
