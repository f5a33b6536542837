import re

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
