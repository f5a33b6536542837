import time
from dataclasses import replace

import pytest

from hushtally.config.load import load_config
from hushtally.errors import ConfigError, LedgerError
from hushtally.privacy.ledger import Ledger
from tests.support.deployment import START, day
from tests.support.drafts import charge, fits, metric_table

RENEWING = 'epsilon = 1\nper = "7d"\nreserve = 0.5'


def test_only_create_makes_a_ledger_and_it_never_resets_one(configure):
    config = configure()
    for _ in range(2):
        with pytest.raises(LedgerError, match="no ledger"):
            Ledger(config)
    assert Ledger.create(config)
    with Ledger(config) as ledger:
        charge(ledger, 0)
        assert not Ledger.create(config)
        assert len(ledger.history("crashed")) == 1


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("local_epsilon = 2", "local_epsilon = 3", "local_epsilon"),
        ('["no", "yes"]', '["yes", "no"]', "values"),
        ('"1d"', '"2d"', "window"),
        ("2026-01-01", "2026-01-02", "start"),
        ('["a", "b"]', "[]", "segments"),
        ("per_client = 1", "per_client = 2", "max_reports_per_client"),
    ],
)
def test_a_changed_metric_is_refused_by_name(open_ledger, tmp_path, old, new, key):
    charge(open_ledger(more='segments = ["a", "b"]\nmax_reports_per_client = 1'), 0)
    path = tmp_path / "hushtally.toml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ConfigError, match=rf"metrics\.crashed\.{key}: changed"):
        Ledger(load_config(path))


def test_first_segments_need_one_for_the_apps_that_send_none(open_ledger):
    open_ledger()
    with pytest.raises(ConfigError, match="segments: changed from none"):
        open_ledger(more='segments = ["a"]')


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        (RENEWING.replace("= 1", "= 2"), "epsilon grows"),
        (RENEWING.replace("7d", "6d"), "per shortens"),
        (RENEWING.replace("0.5", "0.4"), "reserve shrinks"),
        (RENEWING + "\n[budgets.other]\nepsilon = 1", "other is new"),
    ],
)
def test_more_spending_takes_apply(open_ledger, budget, message):
    open_ledger(budget=RENEWING)
    for _ in range(2):
        with pytest.raises(ConfigError, match=f"{message}.*--apply"):
            open_ledger(budget=budget).enroll()
    open_ledger(budget=budget).enroll(apply=True)
    assert open_ledger(budget=budget).loosenings == []


def test_moving_a_metric_takes_apply(open_ledger):
    config = open_ledger(budget="epsilon = 1\n[budgets.other]\nepsilon = 1").config
    moved = replace(config.metrics["crashed"], budget="other")
    with Ledger(replace(config, metrics={"crashed": moved})) as ledger:
        with pytest.raises(ConfigError, match="moves from app to other"):
            ledger.enroll()
        ledger.enroll(apply=True)
        assert charge(ledger, 0).budget == "other"


def test_a_tighter_budget_binds_at_once_even_a_job_that_is_running(open_ledger):
    running = open_ledger(budget='epsilon = 0.1\nper = "1d"')
    assert fits(running, 0)
    open_ledger(budget="epsilon = 0.1").enroll()
    assert not fits(running, 1)


def test_a_metric_added_later_starts_at_the_next_window_for_good(open_ledger, monkeypatch):
    open_ledger()
    more = metric_table("later") + metric_table("dated", more="start = 2026-01-01T00:00:00Z")
    for today in (5, 9):
        monkeypatch.setattr(time, "time", lambda today=today: day(today) + 100)
        ledger = open_ledger(more=more)
        ledger.enroll()
        starts = {name: each.windows.start for name, each in ledger.config.metrics.items()}
        assert starts == {"crashed": START, "later": day(6), "dated": START}
