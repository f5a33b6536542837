"""The planned error of a metric with earlier generations is that of its releases."""

import json

import numpy as np
import pytest

from hushtally.config.history import RecordedMetric
from hushtally.config.load import load_config
from tests.mechanisms.contract import publish, tally_of
from tests.support.invoking import invoke

HEAD = """start = 2026-01-01\nwindow = "1d"\n[budgets.app]\nepsilon = 30
[metrics.m]\nbudget = "app"\nrelease_epsilon = 0.05\nexpected_reports = 5000\n"""
RESPONSE = 'mechanism = "randomized_response"\nvalues = ["a", "b", "c", "d"]\nlocal_epsilon = '
CONFIG = HEAD + "[[metrics.m.earlier]]\n".join(f"{RESPONSE}{epsilon}\n" for epsilon in (4, 3, 2))


@pytest.mark.parametrize("sent", [0, 2], ids=["all upgraded", "none upgraded"])
def test_plan_and_init_give_the_error_of_a_release(tmp_path, sent):
    (path := tmp_path / "hushtally.toml").write_text(CONFIG)
    metric, generator = (
        RecordedMetric.assumed(load_config(path).metric("m")),
        np.random.default_rng(1),
    )
    rows = []
    for _ in range(150):
        parts = [
            tally_of(mechanism, {"a": 50, "b": 4950} if at == sent else {}, generator)
            for at, mechanism in enumerate(metric.mechanisms)
        ]
        rows.append(publish(metric, np.concatenate(parts)[None], generator).estimates[0])
    stated = np.mean([row.std_error for row in rows]) / 5000

    (plan,) = json.loads(invoke("plan", path, "--format", "json").stdout)["metrics"]
    planned = plan["earlier"][-1]["total_if_all_send_it"] if sent else plan["std_error"]["total"]
    assert planned == pytest.approx(stated, rel=0.02)
    assert planned == pytest.approx(np.std([row.raw_count for row in rows]) / 5000, rel=0.17)
    printed = invoke("init", path).stdout.splitlines()[sent - 3].split()[-1]
    assert float(printed.removesuffix("%")) / 100 == pytest.approx(stated, rel=0.02)


def test_plan_gives_the_error_of_two_hashed_generations_halfway_through_an_upgrade(tmp_path):
    hashed = 'mechanism = "local_hashing"\ncandidates = ["a", "b"]\nlocal_epsilon = 2\ncohorts = '
    text = f"{HEAD.replace('0.05', '1')}{hashed}64\n[[metrics.m.earlier]]\n{hashed}32\n"
    (path := tmp_path / "hushtally.toml").write_text(text)
    metric = RecordedMetric.assumed(load_config(path).metric("m"))
    generator = np.random.default_rng(1)
    parts = [tally_of(each, {"a": 25, "b": 2475}, generator).ravel() for each in metric.mechanisms]
    row = publish(metric, np.concatenate(parts)[None], generator).estimates[0]
    (plan,) = json.loads(invoke("plan", path, "--format", "json").stdout)["metrics"]
    assert plan["earlier"][0]["total_at_most"] == pytest.approx(row.std_error / 5000, rel=0.07)
