import json
import socket
from pathlib import Path

import pytest

from hushtally.cli import config_demo
from hushtally.cli.starter import write_relayed_starter, write_starter
from hushtally.config.load import load_config
from tests.support.invoking import invoke

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "mechanisms").glob("*.toml"))
WORKLOAD = Path(__file__).parents[3] / "shared" / "workload" / "tool.toml"
MORE = """
[metrics.table]
mechanism = "randomized_response"
fields = { arm = ["a", "b", "c"], converted = ["yes", "no"] }
default = { arm = "a", converted = "no" }
expected_reports = 5_000_000
one_in = 100
end = 2091-01-01

[[metrics.table.earlier]]
mechanism = "subset_selection"
fields = { arm = ["a", "b"], converted = ["yes", "no"] }
local_epsilon = 1
end = 2090-06-01
"""


def show(path, folder, monkeypatch):
    """Returns each metric's results, having checked what holds for every configuration."""
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    before = set(path.parent.rglob("*"))
    result = invoke("demo", folder, "--config", path)
    assert set(path.parent.rglob("*")) == before
    page = (folder / "dashboard.html").read_text(encoding="utf-8")
    assert "data here is made up" in result.stdout
    assert "data here is made up" in page
    assert "not valid" not in result.stderr
    results = {}
    for name, metric in load_config(path).metrics.items():
        files = sorted((folder / "made-up-output" / name).glob("*.json"))
        results[name] = [json.loads(each.read_bytes()) for each in files]
        assert len(files) == config_demo._WINDOWS
        for each in results[name]:
            assert each["guarantee"]
            assert not each["outage_seconds"]
        assert each["means"] if metric.mechanism.answer == "a mean" else each["estimates"]
    return results


def totals(result):
    return {row["value"]: row for row in result["estimates"] if not row["segment"]}


def test_the_starter_gets_a_full_page_with_honest_error_bars(tmp_path, monkeypatch):
    write_starter(str(path := tmp_path / "own" / "my.toml"), "2020-01-01")
    text = path.read_text().replace('"ledger.db"', '"postgresql://127.0.0.1/absent"')
    path.write_text(f'ledger_password = "env:ABSENT"\n{text}')
    for result in show(path, tmp_path / "demo", monkeypatch)["crashed"]:
        crashes = totals(result)["yes"]
        # From 5.7% to 8.3% of 20,000 crash. The slack is seven standard errors.
        assert abs(crashes["count"] - 1400) < 270 + 7 * crashes["std_error"]
        assert crashes["std_error"] < 1000


@pytest.mark.slow
def test_a_relay_is_not_needed_nor_is_a_start_in_the_past(tmp_path, monkeypatch):
    path = tmp_path / "own" / "my.toml"
    write_relayed_starter(str(path), "2090-01-01", "http://127.0.0.1:9/app")
    path.with_suffix(".key").unlink()
    path.write_text(path.read_text() + MORE)
    for result in show(path, tmp_path / "demo", monkeypatch)["table"][-3:]:
        assert sum(row["count"] for row in totals(result).values()) == pytest.approx(5e6, rel=0.2)


def test_a_budget_that_never_renews_shortens_the_demo(tmp_path):
    (path := tmp_path / "my.toml").write_text(
        'start = 2020-01-01\nwindow = "1d"\nexpected_reports = 3\n[budgets.app]\nepsilon = 3\n'
        '[metrics.on]\nmechanism = "randomized_response"\nvalues = ["no", "yes"]\n'
        "local_epsilon = 2\nrelease_epsilon = 1\n"
    )
    refused = invoke("demo", tmp_path / "releases" / "demo", "--config", path, exit_code=2)
    assert "outside `output`" in refused.stderr
    assert "pays for 3 window(s)" in invoke("demo", tmp_path / "demo", "--config", path).stdout
    assert len(list(tmp_path.glob("demo/made-up-output/on/*.json"))) == 3


@pytest.mark.slow
@pytest.mark.parametrize("path", [*EXAMPLES, WORKLOAD], ids=lambda path: path.stem)
def test_every_mechanism_is_shown(path, tmp_path, monkeypatch):
    if not path.exists():
        pytest.skip("the workload is not beside this checkout")
    monkeypatch.setattr(config_demo, "_WINDOWS", 2)
    show(path, tmp_path, monkeypatch)
