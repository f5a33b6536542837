"""Format 4 gives a metric generations, and lets its segments change."""

import json

from sqlalchemy import Connection, text

_STATEMENTS = """
    CREATE TABLE generations (
        metric TEXT NOT NULL, number INTEGER NOT NULL, parameters TEXT NOT NULL,
        ends BIGINT, settings TEXT, settings_digest TEXT, PRIMARY KEY (metric, number)
    );
    ALTER TABLE metrics ADD COLUMN former_segments TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE metrics ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE releases ADD COLUMN fingerprint BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE releases ADD COLUMN parts TEXT NOT NULL DEFAULT '[]'
"""


def upgrade(connection: Connection) -> None:
    for statement in _STATEMENTS.split(";"):
        connection.execute(text(statement))
    for name, parameters in connection.execute(text("SELECT name, parameters FROM metrics")).all():
        generation = json.loads(parameters)
        own = {key: generation.pop(key) for key in ("window", "max_reports_per_client", "start")}
        generation.pop("noise_on", None)  # each release records its kind of tally
        connection.execute(
            text("INSERT INTO generations (metric, number, parameters) VALUES (:name, 0, :fixed)"),
            {"name": name, "fixed": json.dumps(generation)},
        )
        connection.execute(
            text("UPDATE metrics SET parameters = :fixed WHERE name = :name"),
            {"name": name, "fixed": json.dumps(own)},
        )
