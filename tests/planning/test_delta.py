import json
import re
from dataclasses import replace
from decimal import Decimal

import pytest

from hushtally.config.load import load_config
from hushtally.planning.forecast import noise_warning
from tests.support.deployment import write_config
from tests.support.invoking import invoke

UNARY = f"""[metrics.wide]
mechanism = "unary_encoding"
values = {[f"v{i}" for i in range(256)]}
local_epsilon = 4
budget = "app"
"""
YEARLY = 'epsilon = 80\nper = "365d"\n'


def planned(*arguments):
    return json.loads(invoke("plan", *arguments, "--format", "json").stdout)


def test_the_printed_block_gives_the_planned_error_and_never_runs_out(tmp_path):
    numbers = ("--clients", 30_000, "--values", 12, "--release-epsilon", 0.1, "--local-epsilon", 1)
    [new] = planned(*numbers, "--delta", "1e-6")["metrics"]
    path = tmp_path / "pasted.toml"
    path.write_text('start = 2026-01-01T00:00:00Z\nwindow = "1d"\n' + new["best"]["block"])
    pasted = planned(path)
    assert pasted["metrics"][0]["std_error"] == new["std_error"]
    [budget] = pasted["budgets"]
    assert (budget["runs_out"], budget["delta"]) == (None, 1e-6)
    assert budget["epsilon"] < 0.7


@pytest.mark.parametrize("delta", ["0", "nan", "0.5", "-1"])
def test_a_bad_delta_is_explained(delta):
    assert "such as 1e-6" in invoke("plan", "--delta", delta, exit_code=2).stderr


def test_each_gain_comes_true_when_its_settings_are_written(tmp_path):
    def plan(delta="", tally="", epsilon="0.02"):
        sketch = '"count_mean_sketch"\nrows = 256\ncolumns = 64\ncandidates'
        more = re.sub(r'"unary_encoding"\s+values', sketch, UNARY)
        more += f"release_epsilon = {epsilon}\n{tally}"
        path = write_config(tmp_path, budget=YEARLY + delta, more=more)
        return planned(path, "--metric", "wide")["metrics"][0]

    before = plan()
    assert re.search(r'Use tally = "least_noise".*delta = 1e-6', before["warning"])
    assert len(before["gains"]) > 1
    for gain in before["gains"]:
        patterns = ("delta = 1e-6", r'tally = "\w+"', r"(?<=release_epsilon = )\S+")
        delta, tally, epsilon = ("".join(re.findall(each, gain["change"])) for each in patterns)
        assert plan(delta, tally, epsilon or "0.02")["std_error"]["total"] == gain["std_error"]


def test_the_epsilon_named_under_a_delta_is_just_enough(tmp_path):
    more = f"{UNARY}release_epsilon = 0.01"
    path = write_config(tmp_path, budget=f"{YEARLY}delta = 1e-6", more=more)
    metric = load_config(path).metrics["wide"]
    epsilon = Decimal(re.search(r"release_epsilon = ([\d.]+)", noise_warning(metric, 10**5))[1])
    assert noise_warning(replace(metric, release_epsilon=epsilon), 10**5) is None
    assert noise_warning(replace(metric, release_epsilon=epsilon * Decimal("0.8")), 10**5)


def test_a_budget_with_a_delta_runs_out_by_rho(tmp_path):
    path = write_config(tmp_path, budget="epsilon = 1\ndelta = 1e-6")
    metric = load_config(path).metrics["crashed"]
    assert int(0.024356e18 / metric.rho) == 75
    assert planned(path)["budgets"][0]["runs_out"] == "2026-03-17T00:00:00Z"
    invoke("init", path)
    assert "2026-03-17" in invoke("budget", path).stdout


def test_the_starter_lasts_and_draws_no_warning(tmp_path):
    invoke("init", path := tmp_path / "starter.toml")
    assert "warning" not in invoke("init", path).stderr
    plan = planned(path)
    assert {(each["clients"], each["warning"]) for each in plan["metrics"]} == {(20_000, None)}
    [budget] = plan["budgets"]
    assert (budget["epsilon"], budget["delta"], budget["runs_out"]) == (8, 1e-6, None)
