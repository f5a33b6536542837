"""The way that ledgers are upgraded, tried with steps beyond the newest real format."""

import multiprocessing
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from sqlalchemy import inspect, select

from hushtally.database import migrations
from hushtally.database.connection import Database
from hushtally.database.schema import about, releases
from hushtally.errors import LedgerError
from hushtally.privacy.ledger import Ledger
from tests.support.deployment import day
from tests.support.drafts import charge

NEWEST = migrations.newest_format()


def add_a_column(connection):
    connection.exec_driver_sql("ALTER TABLE releases ADD COLUMN note TEXT")


def rewrite_the_rows(connection):
    connection.exec_driver_sql("UPDATE releases SET note = 'upgraded', read_at = read_at + 1")


def fail(connection):
    connection.exec_driver_sql("SELECT * FROM no_such_table")


def die(connection):
    os.kill(os.getpid(), signal.SIGKILL)


def open_with_steps(config, steps, barrier=None):
    migrations.STEPS.extend(steps)
    if barrier:
        barrier.wait(60)
    Ledger(config).close()


def contents(config):
    """The format, whether the new column is there, and a number that each upgrade raises."""
    database = Database(config)
    with database.connect() as connection:
        columns = {each["name"] for each in inspect(connection).get_columns("releases")}
        found = connection.scalar(select(about.c.format_version))
        read_at = connection.scalar(select(releases.c.read_at))
    database.close()
    return found, "note" in columns, read_at


BEFORE, AFTER = (NEWEST, False, 1), (NEWEST + 2, True, 2)


@pytest.fixture
def config(open_ledger):
    ledger = open_ledger()
    charge(ledger, 0, fill=7)
    return ledger.config


@pytest.fixture
def later_version(monkeypatch):
    def with_steps(*steps):
        monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS[: NEWEST - 1], *steps])

    return with_steps


def test_opening_upgrades_once_and_keeps_the_releases(config, later_version):
    later_version(add_a_column, rewrite_the_rows)
    for _ in range(2):
        with Ledger(config) as ledger:
            assert ledger.release(("crashed", day(0), 0)).cells.tolist() == [[7, 7]]
    assert contents(config) == AFTER


@pytest.mark.parametrize("ledger_setting", [""])
def test_a_sqlite_ledger_is_copied_first(config, later_version):
    Path(config.ledger).chmod(0o600)
    later_version(add_a_column, rewrite_the_rows)
    Ledger(config).close()
    copy = Path(f"{config.ledger}.format-{NEWEST}")
    assert contents(replace(config, ledger=str(copy))) == BEFORE
    assert copy.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("ledger_setting", [""])
def test_nothing_is_upgraded_if_no_copy_can_be_kept(config, later_version):
    Path(f"{config.ledger}.format-{NEWEST}/in-the-way").mkdir(parents=True)
    later_version(add_a_column)
    with pytest.raises(LedgerError, match="changed nothing: cannot keep a copy"):
        Ledger(config)
    assert contents(config) == BEFORE


def test_a_step_that_fails_undoes_the_steps_before_it(config, later_version):
    later_version(add_a_column, rewrite_the_rows, fail)
    with pytest.raises(LedgerError, match="The upgrade failed and changed nothing"):
        Ledger(config)
    assert contents(config) == BEFORE


def test_a_kill_leaves_the_old_format_and_rivals_then_upgrade_it_once(config):
    context, steps = multiprocessing.get_context("spawn"), [add_a_column, rewrite_the_rows]
    killed = context.Process(target=open_with_steps, args=(config, [*steps, die]))
    killed.start()
    killed.join()
    assert (killed.exitcode, contents(config)) == (-signal.SIGKILL, BEFORE)
    arguments = (config, steps, context.Barrier(2))
    rivals = [context.Process(target=open_with_steps, args=arguments) for _ in range(2)]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert ([rival.exitcode for rival in rivals], contents(config)) == ([0, 0], AFTER)


def test_an_older_version_refuses_a_newer_ledger_even_if_it_had_it_open(config, later_version):
    with Ledger(config) as already_open:
        later_version(add_a_column)
        Ledger(config).close()
        later_version()
        refusal = f"has format {NEWEST + 1}, .* up to {NEWEST}; upgrade hushtally"
        with pytest.raises(LedgerError, match=refusal):
            Ledger(config)
        with pytest.raises(LedgerError, match=refusal):
            charge(already_open, 1)
