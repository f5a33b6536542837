"""PostgreSQL with a publication of all tables, under which a row without a key cannot change."""

import psycopg
import pytest

from hushtally import load_config
from hushtally.database.schema import metadata
from hushtally.privacy.ledger import Ledger
from tests.support.drafts import charge
from tests.support.exports import PostgreSQL, export, new_ledger
from tests.support.released_formats import upgraded_copy

pytestmark = pytest.mark.engines
PUBLISH = "CREATE PUBLICATION everything FOR ALL TABLES"
KEYED = "SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'p'"


@pytest.mark.parametrize("project", [None, "v1/every_mechanism/postgresql", "v2/postgresql"])
def test_a_new_or_upgraded_ledger_can_be_written(tmp_path, ledger_lines, postgres, project):
    release, _, inside = (project or "v2/postgresql").partition("/")
    dump = upgraded_copy(release, tmp_path) / inside / "ledger.sql"
    path = next(p / "hushtally.toml" for p in dump.parents if (p / "hushtally.toml").exists())
    path.write_text(ledger_lines + path.read_text())
    config = load_config(path)
    with psycopg.connect(config.ledger, password=postgres.password) as connection:
        connection.execute(PUBLISH)
        if project:
            connection.execute(dump.read_bytes())
    Ledger.create(config)
    with Ledger(config) as ledger:
        ledger.enroll()
        ledger.mark_active(ledger.last_active + 1)
        with ledger.transaction() as connection:
            assert set(connection.exec_driver_sql(KEYED).scalars()) >= set(metadata.tables)


@pytest.mark.parametrize("exported_before", [False, True])
def test_an_export_replaces_a_revised_window(tmp_path, postgres, monkeypatch, exported_before):
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    target = PostgreSQL(url := postgres.new_database())
    with new_ledger(tmp_path) as ledger:
        charge(ledger, 0)
        if exported_before:
            export(tmp_path, target.to)
        with psycopg.connect(url) as connection:
            connection.execute(PUBLISH)
        charge(ledger, 0, revision=1)
    assert "1 written" in export(tmp_path, target.to)
    assert {row["revision"] for row in target.everything()["estimates"]} == {1}
