import json
import shlex
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from hushtally.audit.records import audit_records
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.simulation import Simulation
from tests.audit.test_black_box import HONEST
from tests.support.covers import CHOICE, ITEMS, NUMBER, relayed_config
from tests.support.deployment import day, no_noise
from tests.support.invoking import invoke

TERMS = 'budget = "app"\nrelease_epsilon = 0.5\nlocal_epsilon = 1\n'
RELAYED = f'{TERMS}relay = "partner"\n'
ALL = (
    f"{CHOICE}[metrics.number]\n{NUMBER}{RELAYED}[metrics.items]\n{ITEMS}{RELAYED}lasting = true\n"
)


def findings(folder, *options, exit_code=0):
    command = "audit", folder / "hushtally.toml", "--format", "json", *options
    found = json.loads(invoke(*command, exit_code=exit_code).stdout)["findings"]
    return {(each["subject"], each["check"]): each["verdict"] for each in found}


def test_the_relayed_mechanisms_pass(tmp_path):
    relayed_config(tmp_path, ALL, local_epsilon=1, release_epsilon=2)
    found = findings(tmp_path, "--trials", 10_000)
    for name in ("m", "number", "items"):
        assert found[name, "truth rate (client)"] == found[name, "noise scale"] == "pass"
    assert found["items", "lasting reports"] == "pass"
    assert list(tmp_path.iterdir()) == [tmp_path / "hushtally.toml"]


@pytest.mark.slow
def test_a_driver_is_audited_for_relayed_and_direct_metrics(tmp_path):
    relayed_config(tmp_path, f"{ALL}[metrics.direct]\n{CHOICE}{TERMS}", local_epsilon=1)
    found = findings(tmp_path, "--client", HONEST, "--trials", 1000)
    assert {found[each, "distribution"] for each in ("m", "number", "items", "direct")} == {"pass"}


@pytest.mark.slow
@pytest.mark.parametrize("keys", [CHOICE, NUMBER, ITEMS], ids=["choice", "number", "items"])
def test_a_driver_with_too_little_noise_fails(tmp_path, keys):
    relayed_config(tmp_path, keys, local_epsilon=1.5)
    driver = [sys.executable, str(Path(__file__).with_name("faulty_driver.py")), "little_noise"]
    found = findings(tmp_path, "--client", shlex.join(driver), "--trials", 1000, exit_code=1)
    assert found["m", "truth rate (client)"] == "fail"


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ("outage_seconds = 0", "pass"),
        ("cover_variance = '[0.0]'", "pass"),
        ("noise_scale = 2 * noise_scale", "note"),
        ("cover_variance = '[' || (0.49 * noise_scale * noise_scale) || ']'", "fail"),
        ("cover_variance = '[]'", "fail"),
    ],
)
def test_a_recorded_cover_must_be_as_large_as_the_release_noise(tmp_path, change, verdict):
    config = relayed_config(tmp_path, CHOICE)
    Ledger.create(config)
    with Ledger(config) as ledger:
        metric = ledger.config.metrics["m"]
        tally = Simulation(metric, {"a": 1}, 0).tally(10, day(0))
        ledger.charge(
            [draft(metric, replace(tally, window=day(e)), 0, no_noise) for e in (0, 1)], 0
        )
    with closing(sqlite3.connect(config.ledger)) as database, database:
        database.execute(f"UPDATE releases SET {change} WHERE window_start = {day(1)}")
    assert {e.check: e.verdict for e in audit_records(config, None)}["recorded covers"] == verdict
