"""The commands that read the ledger, on PostgreSQL."""

import json

import pytest

from tests.support.batch_site import Site
from tests.support.deployment import day
from tests.support.invoking import invoke

pytestmark = pytest.mark.engines


def test_a_revised_and_exhausted_ledger_is_read_and_audited(tmp_path, ledger_lines):
    site = Site(tmp_path, days=3, top=ledger_lines, budget="epsilon = 0.3\nreserve = 0.1")
    assert len(site.run(3).withheld) == 1
    assert site.run(1, since=day(0), revision=1).released == [("crashed", day(0))]
    config = site.config_path

    (status,) = json.loads(invoke("budget", config, "--format", "json").stdout)
    assert (status["lifetime_spend"], status["left"]) == (0.3, 0)
    rolled = invoke("query", config, "--metric", "crashed", "--rollup", "1w", "--format", "json")
    assert [each["noisy_total"] for each in json.loads(rolled.stdout)] == [6]
    invoke("report", config, "--out", tmp_path / "report.html")
    assert "crashed" in (tmp_path / "report.html").read_text()

    assert "3 releases add up to 0.3" in invoke("audit", config, "--trials", 1000).stdout
    (tmp_path / "releases/crashed/20260102T000000Z.csv").write_text("edited")
    assert "20260102T000000Z.csv" in invoke("audit", config, "--trials", 1000, exit_code=1).stdout
