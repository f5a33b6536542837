import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hushtally.database import connection
from hushtally.privacy.ledger import Ledger
from hushtally.results import publishing
from tests.failures.outcomes import assert_failed_cleanly, assert_rerun_releases_once, run_arguments
from tests.support.deployment import day
from tests.support.invoking import invoke


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_a_locked_ledger(site, monkeypatch, lock):
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_SECONDS", 0.05)
    with closing(sqlite3.connect(site.config.ledger, isolation_level=None)) as rival:
        rival.execute(f"BEGIN {lock}")
        result = invoke(*run_arguments(site), exit_code=1)
    assert_failed_cleanly(site, result, "database is locked. Fix that and run the command again")
    assert (site.spent(), site.output()) == (0, {})
    assert_rerun_releases_once(site)


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def execute(statement):
    def damage(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(statement)

    return damage


DAMAGE = {
    "garbage": rewrite(lambda whole: b"not a ledger" * 1000),
    "truncated": rewrite(lambda whole: whole[: len(whole) // 2]),
    "zeroed pages": rewrite(lambda whole: whole[:8192].ljust(len(whole), b"\0")),
    "result": execute("UPDATE releases SET result = substr(result, 1, 40)"),
    "tally": execute("UPDATE releases SET result = NULL, cells = substr(cells, 1, 40)"),
    "parameters": execute("UPDATE metrics SET parameters = substr(parameters, 1, 9)"),
    "identity": execute("DELETE FROM ledger"),
}


def test_a_damaged_ledger_is_named_and_left_alone(site, monkeypatch):
    site.run(1)
    # A run notes the time before it reads any release. It may write nothing else.
    monkeypatch.setattr(Ledger, "mark_active", lambda *_, **__: None)
    (Path(site.config.output) / "crashed/20260101T000000Z.json").unlink()
    path, output = Path(site.config.ledger), site.output()
    whole = path.read_bytes()
    for name, damage in DAMAGE.items():
        damage(path)
        damaged = path.read_bytes()
        assert_failed_cleanly(site, invoke(*run_arguments(site), exit_code=1), "is damaged")
        assert (path.read_bytes(), site.output()) == (damaged, output), name
        path.write_bytes(whole)
    assert_rerun_releases_once(site)


def test_a_slow_writer_that_dies_leaves_a_revision_in_place(site, monkeypatch):
    site.run(1)
    site.run(1, since=day(0), revision=1)
    revised = site.output()

    def die(*_):
        raise SystemExit

    monkeypatch.setattr(publishing, "mark_published", die)
    with Ledger(site.config) as ledger, pytest.raises(SystemExit):
        publishing.republish(ledger, [("crashed", day(0), 0)])
    assert site.output() == revised
    assert site.result(0)["revision"] == 1
