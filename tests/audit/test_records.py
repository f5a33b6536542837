import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from hushtally.audit.records import audit_records
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.account import Account
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.results.publishing import republish
from tests.support.deployment import day, deploy, write_config
from tests.support.invoking import invoke


def release_days(config, days, revision=0, publish=True):
    metric, cells = config.metrics["crashed"], np.array([[900, 100]])
    drafts = [draft(metric, Tally("crashed", day(each), cells), revision) for each in days]
    with Ledger(config) as ledger:
        ledger.charge(drafts, 0)
        if publish:
            republish(ledger, [("crashed", day(each), revision) for each in days])


def with_verdict(verdict, config):
    return {e.check: e.detail for e in audit_records(config, None) if e.verdict == verdict}


@pytest.fixture
def config(tmp_path):
    config = deploy(tmp_path, budget='epsilon = 0.4\nper = "3d"')
    release_days(config, range(5))
    release_days(config, [1], revision=1)
    return config


def test_an_honest_deployment_passes_and_is_left_as_it_was(config, tmp_path):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    text = invoke("audit", tmp_path / "hushtally.toml", "--trials", 5000).stdout
    assert contents() == before
    assert "0.4 of 0.4 spent in the fullest 3d" in text
    assert "6 releases add up to 0.6" in text
    assert "10 files equal" in text
    assert "cannot prove" in text


def test_edited_missing_and_unknown_files_fail_the_command(config, tmp_path):
    folder = tmp_path / "releases" / "crashed"
    edited = folder / "20260101T000000Z.csv"
    edited.write_bytes(edited.read_bytes().replace(b"yes", b"yep"))
    (folder / "20260102T000000Z.json").unlink()
    (folder / "exact.csv").write_text("900,100")
    options = ("--metric", "crashed", "--trials", 1000, "--format", "json")
    outcome = json.loads(invoke("audit", tmp_path / "hushtally.toml", *options, exit_code=1).stdout)
    [failure] = [each for each in outcome["findings"] if each["verdict"] == "fail"]
    assert failure["detail"] == (
        f"missing: {folder}/20260102T000000Z.json; edited: {edited}; unknown: {folder}/exact.csv"
    )


@pytest.mark.parametrize("per", ["lifetime", "3d"])
def test_an_overdrawn_ledger_is_caught(tmp_path, monkeypatch, per):
    config = deploy(tmp_path, budget=f'epsilon = 0.2\nper = "{per}"')
    monkeypatch.setattr(Account, "available", lambda *_: 10**12)
    release_days(config, [0, 2, 1])
    assert "0.3 of 0.2" in with_verdict("fail", config)["within budget"]


@pytest.mark.parametrize("budget", ['epsilon = 0.2\nper = "3d"', "epsilon = 0.4"])
def test_a_budget_tightened_later_is_no_fault(config, tmp_path, budget):
    tighter = load_config(write_config(tmp_path, budget=budget))
    with Ledger(tighter) as ledger:
        ledger.enroll()
    assert not with_verdict("fail", tighter)
    assert "tightened" in with_verdict("note", tighter)["within budget"]


@pytest.mark.parametrize(
    ("statement", "check"),
    [
        ("UPDATE budgets SET spent_on_firsts = '0'", "stored totals"),
        ("DELETE FROM charges WHERE revisions > 0", "stored totals"),
        ("UPDATE releases SET noise_scale = 5", "recorded noise scales"),
        ("UPDATE releases SET sensitivity = 0", "recorded noise scales"),
    ],
)
def test_an_altered_ledger_is_caught(config, statement, check):
    with closing(sqlite3.connect(config.ledger)) as connection, connection:
        connection.execute(statement)
    assert set(with_verdict("fail", config)) == {check}


def test_a_run_that_died_before_publishing_is_no_fault(config):
    release_days(config, [4], revision=1, publish=False)
    release_days(config, [9], publish=False)
    assert not with_verdict("fail", config)
    assert with_verdict("note", config)["unpublished"].startswith("2 releases")


def test_a_missing_ledger_fails_once_files_are_published(config, tmp_path):
    (tmp_path / "ledger.db").unlink()
    assert set(with_verdict("fail", config)) == {"exists"}
    (tmp_path / "releases").rename(tmp_path / "elsewhere")
    assert set(with_verdict("note", config)) == {"exists"}
    assert not (tmp_path / "ledger.db").exists()
