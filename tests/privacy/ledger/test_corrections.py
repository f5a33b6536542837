"""A slip in a metric can be mended until its first release, and spends nothing meanwhile."""

import time

import pytest

from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.errors import ConfigError, LedgerError
from hushtally.privacy.ledger import Ledger
from hushtally.runs.own_pipeline import check_has_history
from hushtally.runs.usable_config import without_refused_metrics
from tests.support.deployment import day
from tests.support.drafts import charge, fits, metric_table
from tests.support.invoking import invoke


@pytest.fixture(autouse=True)
def _on_day_five(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: day(5) + 100)


def added(start):
    return metric_table("new", more=f"start = {start}" if start else "")


@pytest.mark.parametrize(("start", "first"), [("2026-01-03", day(2)), (None, day(6))])
def test_a_start_in_a_later_year_is_corrected(open_ledger, start, first):
    charge(open_ledger(), 0)
    open_ledger(more=added("2027-01-03")).enroll()
    for _ in range(2):
        ledger = open_ledger(more=added(start))
        ledger.enroll()
        assert ledger.config.metrics["new"].windows.start == first


@pytest.mark.parametrize("has_released", [False, True])
def test_a_start_in_an_earlier_year_waits_while_the_others_go_on(
    open_ledger, configure, caplog, has_released
):
    ledger = open_ledger()
    if has_released:
        charge(ledger, 0)
    with pytest.raises(ConfigError, match=r"charges 363 past windows.*--apply"):
        open_ledger(more=added("2025-01-03")).enroll()
    usable = without_refused_metrics(configure(more=added("2025-01-03")))
    assert (list(usable.metrics), usable.retention) == (["crashed"], None)
    assert "new is not released" in caplog.text
    open_ledger(more=added("2026-01-03")).enroll()


def test_a_released_metric_may_start_earlier_but_keeps_its_windows(open_ledger):
    open_ledger()
    ledger = open_ledger(more=added("2026-01-03"))
    ledger.enroll()
    charge(ledger, 2, metric="new")
    for start in ("2026-01-04", "2026-01-01T12:00:00Z"):
        with pytest.raises(ConfigError, match="start: changed"):
            open_ledger(more=added(start))
    ledger = open_ledger(more=added("2026-01-02"))
    ledger.enroll()
    assert fits(ledger, 1, metric="new")


@pytest.mark.parametrize(
    ("old", "new", "needs_apply"),
    [
        ("2026-01-01", "2026-01-03", False),
        ("per_client = 2", "per_client = 3", False),
        ("per_client = 2", "per_client = 1", True),
        ('"1d"', '"12h"', True),
        ("local_epsilon = 2", "local_epsilon = 3", True),
    ],
)
def test_a_correction_stops_a_job_with_the_old_settings(
    open_ledger, tmp_path, old, new, needs_apply
):
    running, path = open_ledger(more="max_reports_per_client = 2"), tmp_path / "hushtally.toml"
    path.write_text(path.read_text().replace(old, new))
    if needs_apply:
        for for_collector in (False, True):
            with pytest.raises(ConfigError, match="--apply"):
                Ledger(load_config(path), for_collector=for_collector)
        invoke("budget", path, "--apply")
    with Ledger(load_config(path)) as ledger:
        ledger.enroll()
        with pytest.raises(LedgerError, match="restart the job"):
            charge(running, 0)
        assert fits(ledger, 2)
        # A report without a fingerprint is never read under the new mechanism.
        assert ledger.first_fingerprint("crashed") == running.first_fingerprint("crashed")


def test_a_mechanism_that_has_not_begun_is_replaced_with_the_way_back(open_ledger, caplog):
    open_ledger(more=added("2027-01-01"))
    ledger = open_ledger(more=added("2027-01-01").replace("local_epsilon = 2", "local_epsilon = 3"))
    ledger.enroll()
    assert [each.epsilon for each in ledger.config.metrics["new"].mechanisms] == [pytest.approx(3)]
    assert "[[metrics.new.earlier]]" in caplog.text


def test_a_replay_that_began_before_a_correction_opens_no_overlapping_windows(
    open_ledger, tmp_path
):
    open_ledger()
    replaying, path = open_ledger(more=added(None)), tmp_path / "hushtally.toml"
    replaying.enroll()
    path.write_text(path.read_text().replace("2026-01-01T00", "2026-01-01T12"))
    with Ledger(load_config(path)) as ledger:
        ledger.enroll()
    with pytest.raises(LedgerError, match="replay again"):
        replaying.start_earlier({"new": day(2)})
    assert replaying.metric_record("new")[0].first_window == ledger.first_windows["new"]


def test_a_stage_that_lacked_the_ledger_does_not_guess_a_corrected_mechanism(open_ledger, tmp_path):
    open_ledger()
    path = tmp_path / "hushtally.toml"
    path.write_text(path.read_text().replace("local_epsilon = 2", "local_epsilon = 3"))
    invoke("budget", path, "--apply")
    config = load_config(path)
    with Ledger(config) as ledger, pytest.raises(LedgerError, match="build it again"):
        check_has_history(RecordedConfig.assumed(config), ledger.config)


def test_an_earlier_start_gives_up_only_the_windows_that_retention_has_passed(open_ledger):
    ledger = open_ledger(more=added("2026-01-03"))
    ledger.enroll()
    ledger.mark_pruned({"crashed": day(4), "new": day(1)})
    ledger = open_ledger(more=added("2026-01-01"))
    ledger.enroll()
    assert ledger.pruned_before("new") == day(2)
