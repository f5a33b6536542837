import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import ROOT
from tests.support.docs import blocks


def test_the_tutorial_runs_and_finds_what_it_says(tmp_path, monkeypatch):
    for pattern in ("*.csv", "*.txt", "*.toml"):
        for path in (ROOT / "examples/tutorial").glob(pattern):
            shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = "\n".join(blocks("docs/tutorial.md", "sh"))
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "A 1% share can be seen" in done.stdout
    assert "editor" in (tmp_path / "week.html").read_text()

    names = {}
    exec(*blocks("docs/tutorial.md", "python"), names)
    rows = names["crashes"].to_pylist()
    daily = [row["share"] for row in rows if (row["segment"], row["value"]) == ("", "yes")]
    # The tolerances are over six standard errors.
    assert daily == pytest.approx([0.02] * 4 + [0.07] + [0.02] * 2, abs=0.014)
    with (tmp_path / "week.csv").open() as file:
        shares = {row["value"]: float(row["share"]) for row in csv.DictReader(file)}
    assert shares["sharing"] == pytest.approx(0.04, abs=0.008)
