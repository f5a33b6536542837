"""Targets that an export must leave alone, and passwords that it must not print."""

import shutil

import pytest

from hushtally.base.paths import is_url
from tests.support.drafts import charge
from tests.support.exports import Folder, PostgreSQL, SQLite, export, new_ledger


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    top = 'archive = "old"\ncomplete_through = "marked/COMPLETE"'
    with new_ledger(tmp_path, top=top) as ledger:
        charge(ledger, 0)
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refused(project, to):
    before = contents(project)
    message = export(project, to, exit_code=2)
    assert contents(project) == before
    return message


def test_places_that_are_in_use_are_refused(project):
    for folder in ("collected/.collector", "incoming", "mine"):
        (project / folder).mkdir(parents=True)
    for file in ("incoming/a.pb", "mine/notes.txt"):
        (project / file).touch()
    (project / "link.db").symlink_to("ledger.db")
    (project / "hard.db").hardlink_to(project / "ledger.db")
    for to, cause in {
        "ledger.db": "is the ledger",
        "sqlite:///link.db": "is the ledger",
        "sqlite:///ledger.db-journal": "is the ledger",
        "hard.db": "holds a ledger",
        "rejected/x.db": "`rejected`",
        "state": "`state`",
        "old/x": "`archive`",
        "releases": "`output`",
        ".": "overlaps",
        "collected/a/b": "folder of reports",
        "incoming": "folder of reports",
        "incoming/x.db": "folder of reports",
        "marked/x": "folder of reports",
        "mine": "notes.txt was not made by",
        "mine/notes.txt": "notes.txt was not made by",
        "sqlite:///mine": "mine was not made by",
        "x.csv": "writes no .csv file",
        **dict.fromkeys(
            ["", "sqlite://x.db", "sqlite:x.db", "sqlite:///:memory:", "sqlite:///x.db?mode=ro"],
            "give sqlite:///PATH",
        ),
    }.items():
        assert cause in refused(project, to), to


@pytest.mark.parametrize("name", ["x.db", "new/X.SQLite", "x.sqlite3/", "sqlite:///plain"])
def test_the_name_of_a_database_never_becomes_a_folder(project, name):
    export(project, name)
    assert len(SQLite(project / name.removeprefix("sqlite:///")).rows("windows")) == 1


def test_a_file_that_is_no_database_is_unchanged(project):
    (project / "x.db").write_text("notes")
    assert "not a database" in export(project, "x.db", exit_code=1)
    assert (project / "x.db").read_text() == "notes"


def test_another_ledgers_export_is_refused(project, target):
    export(project, target.to)
    with new_ledger(project / "second") as ledger:
        charge(ledger, 1)
    assert "another ledger" in export(project / "second", target.to, exit_code=2)
    if isinstance(target, Folder):
        (target.path / "hushtally-export.json").unlink()
    else:
        target.drop("export")
    assert "another ledger" in export(project / "second", target.to, exit_code=2)
    assert "0 written, 1 up to date" in export(project, target.to)


def test_a_table_or_file_that_it_did_not_make_is_refused(project, target):
    if isinstance(target, Folder):
        export(project, target.to)
        [own] = target.path.glob("estimates/crashed*")
        copy = shutil.copy(own, own.with_name("copy.parquet"))
        assert "copy.parquet was not made by" in refused(project, target.to)
        copy.unlink()
        own.write_text("damaged")
        assert f"{own.name} was not made by" in refused(project, target.to)
        return
    target.run("CREATE TABLE hushtally_means (mine TEXT)")
    assert "hushtally_means in" in refused(project, target.to)
    target.run("ALTER TABLE hushtally_means RENAME TO means")
    export(project, target.to)
    assert target.run("SELECT mine FROM means") == []
    target.drop("export")
    target.drop("windows")
    assert "hushtally_estimates in" in refused(project, target.to)


def test_a_mistyped_url_is_not_quoted(project):
    for to in [
        "postgresql://me:pa@s3cret@127.0.0.1/db",
        "postgresql://me:s3cret/db",
        "postgresql://127.0.0.1:1/db?password=pa@s3cret",
        "postgresql:/me:s3cret@127.0.0.1/db",
        "me:s3cret@127.0.0.1/db",
        "dbname=db password=s3cret",
        "mysql://me:s3cret@127.0.0.1/db",
    ]:
        assert "s3cret" not in refused(project, to)


@pytest.mark.engines
def test_no_password_is_printed(project, postgres, monkeypatch):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv("PGPASSFILE", str(project / "passwords"))
    url = postgres.new_database()
    assert "PGPASSWORD" in export(project, url, exit_code=1)
    for password, exit_code in ((postgres.password, 0), ("secret-wrong", 1)):
        for to in (url.replace("@", f":{password}@"), f"{url}?password={password}"):
            said = export(project, to, exit_code)
            assert url in said
            assert "secret" not in said
    (project / "passwords").touch(0o600)
    (project / "passwords").write_text(f"127.0.0.1:*:*:hushtally:{postgres.password}")
    assert "1 up to date" in export(project, url)


@pytest.mark.engines
def test_the_ledgers_database_takes_an_export_only_in_another_schema(
    tmp_path, ledger_lines, postgres, monkeypatch
):
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    with new_ledger(tmp_path, top=ledger_lines) as ledger:
        charge(ledger, 0)
    url = ledger.config.ledger
    assert "holds a ledger" in refused(tmp_path, url)
    PostgreSQL(url).run("CREATE SCHEMA results")
    export(tmp_path, f"{url}?options=-csearch_path%3Dresults")
    assert len(PostgreSQL(url).run("SELECT * FROM results.hushtally_windows")) == 1


@pytest.mark.engines
def test_a_servers_time_zone_and_encoding_change_no_result(project, database):
    to = f"{database.to}?options=-ctimezone%3DAsia/Kathmandu"
    export(project, to)
    assert "0 written, 1 up to date" in export(project, to)
    assert database.rows("windows")[0]["window_start"] == "2026-01-01T00:00:00Z"
    database.run("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    assert "UTF8" in refused(project, database.to.rsplit("/", 1)[0] + "/latin")


@pytest.mark.parametrize("to", [r"C:\results", "c:/a@b/x.db", "C://results", r"\\?\C:\results"])
def test_a_drive_is_no_url(project, monkeypatch, to):
    assert not is_url(to)
    assert "is a Windows path" in refused(project, to)
    monkeypatch.setattr("hushtally.export.destination.HAS_DRIVES", True)
    assert "1 written" in export(project, to)
