"""The README's figures are the plan's, and the architecture's folders are the linter's layers."""

import json
import tomllib

import pytest

from tests.support.deployment import ROOT
from tests.support.docs import table_under
from tests.support.invoking import invoke

WAYS = {"Direct": [], "Relayed": ["--relay", "https://relay.example.org/mytool"]}


@pytest.mark.parametrize("way", WAYS)
def test_the_readme_compares_the_starters_as_the_plan_does(way, tmp_path):
    invoke("init", path := tmp_path / "my.toml", *WAYS[way])  # This only writes files.
    header, _trusted, *rows = table_under("Direct or relayed", "README.md")
    expected = {}
    for devices in (2_000, 20_000, 2_000_000):
        plan = json.loads(invoke("plan", path, "--clients", devices, "--format", "json").stdout)
        [features] = (each for each in plan["metrics"] if each["metric"] == "features")
        assert features["window"] == "7d"
        points = 100 * features["std_error"]["total"]
        expected[f"Error with {devices:,} devices"] = f"{points:#.2g} points"
    revealed = f"ε = {plan['ways'][way.lower()]['operator_epsilon']:,.0f}"
    if way == "Relayed":
        revealed += f", or {plan['device_total']:,.0f} if you collude"
    [budget] = plan["budgets"]
    assert (budget["per"], float(budget["delta"])) == ("365d", 1e-6)
    expected["What a device reveals to you in a year"] = revealed
    expected["What it reveals to readers of results"] = f"ε = {budget['epsilon']}"
    assert {row[0]: row[header.index(way)] for row in rows} == expected


def test_the_architecture_lists_the_layers():
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    [layers] = (each["layers"] for each in linter["contracts"] if "layers" in each)
    rows = table_under("Folders", "docs/architecture.md")[1:]
    assert [folders.replace("`, `", " | ") for folders, _ in rows] == layers
