import json
import re

import pytest

from tests.support.invoking import invoke


def test_the_demo_estimates_the_truth_and_withholds_a_window(tmp_path):
    output = invoke("demo", tmp_path).stdout
    rows = re.findall(r"^\S+ +\S+ +([\d,]+) +([\d,]+) +[\d,]+ to ", output, re.MULTILINE)
    assert len(rows) == 5 * 2 + 4 * 5
    for truth, estimate in rows:
        # Over eight standard errors.
        assert abs(int(truth.replace(",", "")) - int(estimate.replace(",", ""))) < 6000
    assert output.count("withheld: budget spent") == 1
    assert str(tmp_path / "dashboard.html") in output
    assert "1 window withheld" in (tmp_path / "dashboard.html").read_text(encoding="utf-8")
    query = invoke("query", tmp_path / "hushtally.toml", "--metric", "homepage")
    assert "was withheld" in query.stderr


def test_the_demo_leaves_a_used_folder_alone(tmp_path):
    (tmp_path / "hushtally.toml").write_text("mine")
    assert "new or empty" in invoke("demo", tmp_path, exit_code=2).stderr
    assert (tmp_path / "hushtally.toml").read_text() == "mine"


@pytest.mark.slow
def test_the_relayed_demo_goes_the_whole_way_and_beats_the_direct_one(tmp_path):
    result = invoke("demo", tmp_path, "--relay")
    output = result.stdout.replace(",", "")
    rows = re.findall(r"^\w+ +\w+ +(\d+) +\d+ +\d+ to \d+ +(\d+) +\d+ to \d+$", output, re.M)
    assert len(rows) == 2 + 6 + 12
    assert all(abs(int(truth) - int(relayed)) < 150 for truth, relayed in rows)  # 7 errors
    [(direct, relayed)] = re.findall(r"typical error of errors +(\d+) +(\d+)", output)
    assert int(relayed) < int(direct)
    assert re.search(r"operator learns in a year +324 +8\n", output)
    assert "warning" not in result.stderr
    assert len(list((tmp_path / "state" / "deliveries").rglob("*.delivery"))) == 2 * 3
    assert "relay" in (tmp_path / "dashboard.html").read_text(encoding="utf-8")
    results = list((tmp_path / "releases").rglob("*.json"))
    assert {json.loads(each.read_bytes())["outage_seconds"] for each in results} == {0}


@pytest.mark.parametrize("option", ["--live", "--runner=PrismRunner"])
def test_the_relayed_demo_takes_no_other_way_to_run(tmp_path, option):
    assert "--relay" in invoke("demo", tmp_path, "--relay", option, exit_code=2).stderr
