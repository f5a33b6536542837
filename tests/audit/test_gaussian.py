import math
import sqlite3
from contextlib import closing
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from hushtally.audit.bounds import epsilon_lower_bound
from hushtally.audit.release import audit_release
from hushtally.audit.worst_client import norms, worst_clients
from hushtally.audit.zcdp import epsilon_at, rho_within
from hushtally.config import model
from hushtally.config.derived import with_tally_setting
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.registry import mechanism_names
from hushtally.privacy import noise
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.account import Account
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from tests.audit.test_measurements import RISK, failed
from tests.audit.test_records import release_days, with_verdict
from tests.support.deployment import ROOT, day, deploy, write_config

DELTA = Decimal("1e-6")
UNARY = f"""[metrics.wide]
mechanism = "unary_encoding"
values = {[f"v{i}" for i in range(64)]}
local_epsilon = 4
budget = "app"
release_epsilon = 0.1
"""


def changed(folder, **parts):
    config = RecordedConfig.assumed(load_config(write_config(folder, **parts)))
    with Ledger(config) as ledger:
        ledger.enroll(apply=True)
    return config


@pytest.fixture
def metric(tmp_path):
    return deploy(tmp_path, budget="epsilon = 8\ndelta = 1e-6").metrics["crashed"]


@pytest.fixture
def mixed(tmp_path):
    """A ledger that gained a delta and changed a metric's tally."""
    for number, (delta, tally) in enumerate(
        [("", ""), ("", "open"), ("delta = 1e-6", ""), ("delta = 1e-6", "least_noise")]
    ):
        parts = {
            "budget": f'epsilon = 2\nper = "30d"\n{delta}',
            "more": UNARY + f'tally = "{tally}"' * bool(tally),
        }
        config = (changed if number else deploy)(tmp_path, **parts)
        wide = config.metrics["wide"]
        with Ledger(config) as ledger:
            ledger.charge([draft(wide, Tally("wide", day(number), np.zeros(wide.shape, int)))], 0)
        release_days(config, [number])
    release_days(config, [0], revision=1)
    return config


def test_the_conversion_gives_the_known_values():
    assert rho_within(1, 1e-6) == pytest.approx(0.024356, abs=1e-6)
    assert rho_within(8, 1e-6) == pytest.approx(1.05236, abs=1e-5)
    assert epsilon_at(rho_within(8, 1e-6), 1e-6) == pytest.approx(8, rel=1e-10)


def test_the_lower_bound_allows_for_delta():
    leaks = (np.arange(400_000) % 101 == 0).astype(int)  # (0, 0.01)-private
    assert epsilon_lower_bound(leaks, 0 * leaks, RISK) > 3
    assert epsilon_lower_bound(leaks, 0 * leaks, RISK, delta=0.01) == 0


@pytest.mark.parametrize("delta", [None, DELTA])
@pytest.mark.parametrize("setting", ["least_noise", "open"])
@pytest.mark.parametrize("name", mechanism_names())
def test_the_worst_client_reaches_both_sensitivities(name, setting, delta):
    config = load_config(ROOT / "examples" / "mechanisms" / f"{name}.toml")
    metric = replace(next(iter(config.metrics.values())), delta=delta, max_reports_per_client=2)
    metric = with_tally_setting(metric, setting)
    in_l1, in_l2 = worst_clients(metric)
    assert (norms(in_l1)[0], norms(in_l2)[1]) == (metric.sensitivity, metric.squared_sensitivity)


def test_honest_gaussian_noise_passes_on_an_excerpt_of_a_clipped_tally(mixed):
    findings = list(audit_release(mixed.metrics["wide"], 5000, RISK))
    assert "L2 sensitivity" in {each.check for each in findings}
    assert not failed(findings)


@pytest.mark.parametrize(("factor", "is_gaussian"), [(0.7, True), (1.3, True), (1, False)])
@pytest.mark.slow
def test_noise_of_another_scale_or_kind_is_caught(metric, monkeypatch, factor, is_gaussian):
    honest = noise._measurement
    monkeypatch.setattr(
        noise, "_measurement", lambda e: honest(noise.ReleaseNoise(e.scale * factor, is_gaussian))
    )
    wide = RandomizedResponse(values=tuple(map(str, range(64))), local_epsilon=1)
    assert failed(audit_release(replace(metric, mechanism=wide), 30_000, RISK)) == {"noise scale"}


def test_an_understated_l2_sensitivity_is_caught(metric, monkeypatch):
    monkeypatch.setattr(model.Metric, "squared_sensitivity", 2)
    findings = list(audit_release(replace(metric, max_reports_per_client=2), 1000, RISK))
    assert failed(findings) == {"L2 sensitivity", "epsilon of the scale"}
    assert (findings[1].stated, findings[1].low) == (math.sqrt(2), 2)


def test_a_ledger_that_gained_a_delta_and_changed_its_tally_passes(mixed):
    assert not with_verdict("fail", mixed)
    assert "9 releases" in with_verdict("pass", mixed)["stored totals"]
    assert "within budget" in with_verdict("pass", mixed)


@pytest.mark.parametrize(
    ("statement", "check"),
    [
        ("UPDATE releases SET noise_scale = noise_scale * 0.999 WHERE rho", "recorded noise"),
        ("UPDATE releases SET squared_sensitivity = 1 WHERE rho", "recorded noise"),
        ("UPDATE releases SET epsilon = epsilon - 100000 WHERE rho", "recorded noise"),
        ("UPDATE releases SET tally = 'plain'", "recorded noise"),
        ("UPDATE releases SET tally = 'clipped:x'", "recorded noise"),
        ("UPDATE budgets SET spent_on_firsts = '800000000'", "stored totals"),
        ("UPDATE charges SET revisions = '0'", "stored totals"),
    ],
)
def test_an_altered_ledger_is_caught(mixed, statement, check):
    with closing(sqlite3.connect(mixed.ledger)) as connection, connection:
        connection.execute(statement)
    [failure] = with_verdict("fail", mixed)
    assert failure.startswith(check)


def test_overspending_is_judged_in_rho(tmp_path, monkeypatch):
    config = deploy(tmp_path, budget="epsilon = 0.2\ndelta = 1e-6")
    monkeypatch.setattr(Account, "available", lambda *_: 10**30)
    release_days(config, range(3))
    assert not with_verdict("fail", config)
    release_days(config, [3])
    assert set(with_verdict("fail", config)) == {"within budget"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("epsilon = 0.4", "epsilon = 0.4\ndelta = 1e-6"),
        ("epsilon = 1\ndelta = 1e-6", "epsilon = 0.15\ndelta = 1e-9"),
    ],
)
def test_new_terms_that_the_past_exceeds_are_no_fault(tmp_path, before, after):
    release_days(deploy(tmp_path, budget=before), range(4))
    config = changed(tmp_path, budget=after)
    assert not with_verdict("fail", config)
    assert "no fault" in with_verdict("note", config)["within budget"]
