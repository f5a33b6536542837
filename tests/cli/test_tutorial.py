import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import ROOT
from tests.support.docs import blocks
from tests.support.invoking import invoke

# The shell still runs the script, but hands each `hushtally` command to the test and waits.
HAND_OVER = """
hushtally() { printf '%s\\t' hushtally "$@" >&2; echo >&2; read -r _; cat .stdout; }
"""


def in_this_process(script):
    """Saves starting Python for each of the tutorial's two dozen commands."""
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    command = ["sh", "-ec", HAND_OVER + script]
    with (
        Path(".printed").open("w") as printed,
        subprocess.Popen(command, stdout=printed, text=True, **pipes) as shell,
    ):
        for line in shell.stderr:
            program, *arguments = line.rstrip("\t\n").split("\t")
            assert program == "hushtally", line
            Path(".stdout").write_bytes(invoke(*arguments).stdout_bytes)
            print(file=shell.stdin, flush=True)
    assert shell.returncode == 0
    return Path(".printed").read_text()


def in_separate_processes(script):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "run", [in_this_process, pytest.param(in_separate_processes, marks=pytest.mark.slow)]
)
def test_the_tutorial_runs_and_finds_what_it_says(tmp_path, monkeypatch, run):
    for pattern in ("*.csv", "*.txt", "*.toml"):
        for path in (ROOT / "examples/tutorial").glob(pattern):
            shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = "\n".join(blocks("docs/tutorial.md", "sh"))
    assert "A 1% share can be seen" in run(script)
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
