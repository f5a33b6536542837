"""A run whose clock is ahead spends nothing and deletes nothing, or says what to revise."""

import os
import re
import time

import pytest

from hushtally.base.times import DAY, format_time
from hushtally.errors import LedgerError
from hushtally.privacy.ledger import Ledger
from tests.support.batch_site import Site
from tests.support.deployment import answers, day
from tests.support.drafts import charge

NOON = 12 * 3600


@pytest.fixture
def set_clock(monkeypatch):
    return lambda moment: monkeypatch.setattr(time, "time", lambda: moment)


def site_on_day_one(folder, set_clock, top='retention = "30d"'):
    set_clock(day(0))
    site = Site(folder, days=1, top=top, budget="epsilon = 100")
    set_clock(day(1) + NOON)
    assert run(site).exit_code == 0
    return site


def run(site, to="now"):
    return site.command("run", site.incoming, "--to", to, "--allow-empty")


@pytest.mark.parametrize("top", ["", 'retention = "30d"'])
def test_a_year_ahead_stops_until_the_operator_confirms(tmp_path, set_clock, top):
    site = site_on_day_one(tmp_path, set_clock, top)
    set_clock(day(366))
    site.deliver("forged.pb", answers(day(365), 1, received=day(366)))
    os.utime(site.incoming / "forged.pb", (day(366), day(366)))
    for _ in range(2):
        stopped = run(site)
        assert (stopped.exit_code, site.spent()) == (1, 0.1)
        assert "hushtally resume CONFIG --today" in stopped.stderr
    assert site.command("prune", site.incoming).exit_code != 0
    assert (site.incoming / "0.pb").exists()

    assert site.command("resume", "--today", "2026-01-02").exit_code == 2
    assert site.command("resume", "--today", "2027-01-02").exit_code == 0
    assert run(site, to="2026-01-04").exit_code == 0
    assert site.spent() == 0.3


@pytest.mark.parametrize("days_ahead", [31, 365])
def test_a_run_goes_by_the_complete_file_and_leaves_no_future_time(
    tmp_path, set_clock, caplog, days_ahead
):
    site, true_time = site_on_day_one(tmp_path, set_clock), day(2) + NOON
    (site.incoming / ".collector").mkdir()
    (site.incoming / "COMPLETE").write_text(format_time(true_time))
    site.deliver("1.pb", answers(day(1), 1, 9))
    set_clock(true_time + days_ahead * DAY)
    assert run(site).exit_code == 0
    rejected = list((tmp_path / "rejected").iterdir())
    for path in rejected:
        os.utime(path, (true_time, true_time))
    assert site.command("prune", site.incoming).exit_code == 0
    assert {path.exists() for path in (*rejected, site.incoming / "0.pb")} == {True}
    with Ledger(site.config) as ledger:
        assert ledger.last_active == true_time
        assert ledger.pruned_before("crashed") <= day(0)
        assert ledger.retained_from() <= day(0)

    set_clock(true_time + 60)
    site.deliver("2.pb", answers(day(2), 1))
    assert not site.run(2).read_counts.late
    site.deliver("late.pb", answers(day(1), 0, received=true_time + 30))
    os.utime(site.incoming / "late.pb", (true_time + 30, true_time + 30))
    assert site.run(2).read_counts.late.total() == 1


def test_releases_in_the_future_are_an_error_that_names_their_revision(tmp_path, set_clock):
    site = site_on_day_one(tmp_path, set_clock)
    set_clock(day(4) + NOON)
    assert run(site).exit_code == 0
    set_clock(day(1) + NOON)
    site.deliver("1.pb", answers(day(1), 1, 1))
    stopped = run(site)
    assert stopped.exit_code == 1
    [options] = re.findall(r"`hushtally run CONFIG INPUT (.+)`", stopped.stderr)
    assert options == f"--revision 1 --from {format_time(day(1))} --to {format_time(day(4))}"
    set_clock(day(4) + NOON)
    site.run(4, since=day(1), revision=1, allow_empty=True)
    with Ledger(site.config) as ledger:
        assert ledger.release(("crashed", day(1), 1)).cells.tolist() == [[0, 2]]


def test_a_monthly_schedule_goes_on_unless_max_pause_is_shorter(tmp_path, set_clock):
    for top, exit_code in (("", 0), ('max_pause = "3d"', 1)):
        site = site_on_day_one(tmp_path / str(exit_code), set_clock, top)
        for days in (32, 63):
            set_clock(day(days))
            assert (
                site.command("run", site.incoming, "--to", "now", "--dry-run").exit_code
                == exit_code
            )
            assert run(site, to="2026-01-02").exit_code == 0


def test_a_complete_file_that_kept_moving_shows_that_the_pause_was_real(tmp_path, set_clock):
    site = site_on_day_one(tmp_path, set_clock, top="")
    (site.incoming / ".collector").mkdir()
    set_clock(day(40))
    (site.incoming / "COMPLETE").write_text(format_time(day(40) - 1))
    assert (run(site).exit_code, site.spent()) == (0, 3.9)


def test_a_collectors_time_in_the_future_stops_the_run(tmp_path, set_clock):
    site = site_on_day_one(tmp_path, set_clock)
    (site.incoming / ".collector").mkdir()
    (site.incoming / "COMPLETE").write_text(format_time(day(3)))
    set_clock(day(2) + NOON)
    assert "in the future" in run(site).stderr
    assert site.spent() == 0.1


@pytest.mark.engines
def test_the_databases_clock_overrules_a_run_and_a_worker(tmp_path, set_clock, ledger_lines):
    site, ahead = Site(tmp_path, days=1, top=ledger_lines), time.time() + 3 * DAY
    set_clock(ahead)
    assert "the ledger's database says" in run(site).stderr
    with Ledger(site.config) as ledger, pytest.raises(LedgerError, match="is open"):
        charge(ledger, int(ahead - day(2)) // DAY)
    assert site.spent() == 0
