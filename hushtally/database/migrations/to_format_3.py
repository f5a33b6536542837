"""Format 3 has budgets with a delta, and records each release's kinds of noise and tally."""

import json

from sqlalchemy import Connection, text

_STATEMENTS = """
    ALTER TABLE budgets ADD COLUMN delta TEXT;
    ALTER TABLE releases ADD COLUMN delta TEXT;
    ALTER TABLE releases ADD COLUMN rho TEXT;
    ALTER TABLE releases ADD COLUMN squared_sensitivity BIGINT;
    ALTER TABLE releases ADD COLUMN tally TEXT NOT NULL DEFAULT 'plain';
    ALTER TABLE charges RENAME COLUMN firsts TO old_firsts;
    ALTER TABLE charges RENAME COLUMN revisions TO old_revisions;
    ALTER TABLE charges ADD COLUMN firsts TEXT NOT NULL DEFAULT '0';
    ALTER TABLE charges ADD COLUMN revisions TEXT NOT NULL DEFAULT '0';
    UPDATE charges SET firsts = CAST(old_firsts AS TEXT), revisions = CAST(old_revisions AS TEXT);
    ALTER TABLE charges DROP COLUMN old_firsts;
    ALTER TABLE charges DROP COLUMN old_revisions
"""


def upgrade(connection: Connection) -> None:
    for statement in _STATEMENTS.split(";"):
        connection.execute(text(statement))
    for name, parameters in connection.execute(text("SELECT name, parameters FROM metrics")).all():
        if json.loads(parameters).get("noise_on") == "candidates":
            mark = "UPDATE releases SET tally = 'list' WHERE metric = :name"
            connection.execute(text(mark), {"name": name})
