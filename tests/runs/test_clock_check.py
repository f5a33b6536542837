"""A run whose clock is a year ahead spends nothing and deletes nothing."""

import os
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


@pytest.mark.parametrize("has_collector", [False, True])
@pytest.mark.parametrize("top", ["", 'retention = "30d"'])
def test_a_year_ahead_stops_until_the_operator_confirms(
    tmp_path, set_clock, caplog, top, has_collector
):
    site = site_on_day_one(tmp_path, set_clock, top)
    if has_collector:
        (site.incoming / ".collector").mkdir()
        (site.incoming / "COMPLETE").write_text(format_time(day(1) + NOON))
    set_clock(day(366))
    site.deliver("forged.pb", answers(day(365), 1, received=day(366)))
    os.utime(site.incoming / "forged.pb", (day(366), day(366)))
    for _ in range(2):
        stopped = run(site)
        is_harmless = has_collector and not top
        assert (stopped.exit_code, site.spent()) == (0 if is_harmless else 1, 0.1)
        assert "hushtally resume CONFIG --today" in stopped.stderr + caplog.text
    assert site.command("prune", site.incoming).exit_code != 0
    assert (site.incoming / "0.pb").exists()

    assert site.command("resume", "--today", "2026-01-02").exit_code == 2
    assert site.command("resume", "--today", "2027-01-02").exit_code == 0
    assert run(site, to="2026-01-04").exit_code == 0
    assert site.spent() == (0.1 if has_collector else 0.3)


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
