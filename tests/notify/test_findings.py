"""What is told, and what it leaves out."""

import json
import re
from dataclasses import replace
from decimal import Decimal

import pytest
from sqlalchemy import update

from hushtally.database.schema import releases
from hushtally.notify.rejections import are_many, noise_for
from hushtally.privacy.ledger import Ledger
from tests.notify.conftest import NOTIFY, Deployment, told
from tests.support.deployment import day, deploy
from tests.support.invoking import invoke


def test_a_failed_run_is_told_once_and_without_its_error(tmp_path, inbox):
    site = Deployment(tmp_path)
    site.add(0, 0, 1)
    site.run(1)
    assert told(inbox) == []  # later windows were not asked for
    (site.incoming / "broken.tfrecord").write_bytes(b"not a report file")
    for _ in range(2):
        site.run(2, exit_code=1)
    assert told(inbox) == [
        "Releases have stalled: the result of crashed that was due at 2026-01-03T06:00:00Z is "
        "missing. The log of `run`, `stream` or `up` says why."
    ]


def test_a_run_that_waits_for_its_input(tmp_path, inbox):
    site = Deployment(tmp_path, f'{NOTIFY}complete_through = "COMPLETE"')
    (tmp_path / "COMPLETE").write_text("2026-01-01T12:00:00Z\n")
    site.run(1)
    assert ["due at 2026-01-02T06:00:00Z" in each for each in told(inbox)] == [True]


def test_a_configuration_that_the_ledger_refuses(tmp_path, inbox, monkeypatch):
    monkeypatch.setattr("time.time", lambda: day(3))  # each new day would tell it again
    site = Deployment(tmp_path)
    site.path.write_text(site.path.read_text().replace('window = "1d"', 'window = "2d"'))
    for _ in range(2):
        site.run(2, exit_code=2)
    assert ["refuses the configuration of crashed" in each for each in told(inbox)] == [True]


def test_an_outage_is_told_once_however_many_windows_it_fills(tmp_path, inbox):
    site = Deployment(tmp_path)
    site.run(5, "--allow-empty")
    with Ledger(site.config) as ledger, ledger.transaction(write=True) as connection:
        for number, seconds in {0: 60, 1: 3600, 2: 86400, 3: 7200}.items():
            own = update(releases).filter_by(window_start=day(number))
            connection.execute(own.values(outage_seconds=seconds))
    for _ in range(2):
        invoke("notify", site.path, "--findings")
    [sentence] = [each for each in told(inbox) if "outage" in each]
    assert "for 27h between 2026-01-02T00:00:00Z and 2026-01-05T00:00:00Z" in sentence


@pytest.mark.parametrize(("hours", "is_told"), [(9, False), (10, True)])
def test_the_time_before_init_is_no_outage_to_tell(tmp_path, inbox, monkeypatch, hours, is_told):
    with monkeypatch.context() as patched:
        patched.setattr("time.time", lambda: day(0) + 9 * 3600 - 5)
        site = Deployment(tmp_path)
    monkeypatch.setattr("time.time", lambda: day(2))
    site.run(1, "--allow-empty")
    with Ledger(site.config) as ledger, ledger.transaction(write=True) as connection:
        connection.execute(update(releases).values(outage_seconds=hours * 3600))
    invoke("notify", site.path, "--findings")
    assert any("outage" in each for each in told(inbox)) == is_told


def test_many_rejections_are_told_without_a_count(tmp_path, inbox):
    site = Deployment(tmp_path)
    site.add(0, *[0] * 50, 7)
    site.add(1, *[0] * 50, *[7] * 437)
    site.add(1, *[0] * 391, metric="@channel")
    for _ in range(2):
        site.run(2)
    assert sorted(re.sub(r"\. `hushtally inspect.*", "", each) for each in told(inbox)) == [
        "Many reports of crashed were rejected in the window from 2026-01-02T00:00:00Z, probably "
        "over 5% of them",
        "Many reports of metrics that are not configured were rejected in the window from "
        "2026-01-02T00:00:00Z",
    ]


@pytest.mark.parametrize("budget", ["epsilon = 10", "epsilon = 10\ndelta = 1e-6"])
def test_the_threshold_of_rejections_is_not_sharp(tmp_path, budget):
    metric = deploy(tmp_path, budget=budget).metrics["crashed"]
    # 5% is 1,000 here. Each answer has a chance above 0.4, so 60 draws miss one once in 10^13.
    for rejected in (999, 1000):
        assert {are_many(metric, rejected, 19_000) for _ in range(60)} == {False, True}
    assert (are_many(metric, 500, 19_000), are_many(metric, 1500, 19_000)) == (False, True)


def test_its_noise_is_no_less_than_the_releases_and_never_vanishes(tmp_path):
    metric = deploy(tmp_path, more="max_reports_per_client = 3").metrics["crashed"]
    assert noise_for(metric).scale == 30
    assert noise_for(replace(metric, release_epsilon=Decimal(10))).scale == 12


def test_a_fired_watch(tmp_path, inbox):
    site = Deployment(tmp_path, more='watch = { value = "yes", bad = "higher", across = "time" }')
    for number in range(10):
        crashes = 300 if number < 8 else 1500
        site.add(number, *[1] * crashes, *[0] * (2000 - crashes))
    site.run(9)
    first = json.loads(invoke("changes", site.path, "--format", "json").stdout)[0]
    assert (first["kind"], told(inbox)) == ("worse", [first["sentence"]])
    site.run(10)
    assert len(told(inbox)) == 1
