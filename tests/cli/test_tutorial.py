import csv
import os
import re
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
hushtally() {
    printf '%s\\t' hushtally "$@" >&2; echo >&2; read -r code; cat .stdout; return "$code"
}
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
            code = 4 if "--fail" in arguments else 0
            Path(".stdout").write_bytes(invoke(*arguments, exit_code=code).stdout_bytes)
            print(code, file=shell.stdin, flush=True)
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
    for pattern in ("*.csv", "*.toml", "*.txt"):
        for path in (ROOT / "examples/tutorial").glob(pattern):
            shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = "\n".join(blocks("docs/tutorial.md", "sh"))
    printed = run(script)
    assert "days of reports to see a 2-point difference" in " ".join(printed.split())
    assert "Not at this size" in printed
    assert re.search(r"crashed .* 1\.5 .*yes .*rose", printed)
    assert "crashed is worse in 1.5 than in 1.4" in printed
    assert "ALERT: a release is worse\n" in printed
    assert "refactor" in (tmp_path / "week.html").read_text()
    assert "warning" not in invoke("plan", "tool.toml").stderr

    names = {}
    exec(*blocks("docs/tutorial.md", "python"), names)
    shares = {row["value"]: row["share"] for row in names["features"].to_pylist()}
    # The tolerances are over five standard errors.
    assert [shares["build"], shares["deploy"]] == pytest.approx([0.9, 0], abs=0.08)
    rates = queried("crashed --to 2026-01-12 --rollup 1w")
    crashes = {row["segment"]: float(row["share"]) for row in rates if row["value"] == "yes"}
    assert [crashes["1.4"], crashes["1.5"]] == pytest.approx([0.02, 0.06], abs=0.025)
    [median] = queried("startup_ms --quantiles 0.5")
    assert float(median["estimate"]) == pytest.approx(400, rel=0.2)


def queried(options):
    printed = invoke("query", "tool.toml", "--format", "csv", "--metric", *options.split()).stdout
    return list(csv.DictReader(printed.splitlines()))
