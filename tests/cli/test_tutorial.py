import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import ROOT
from tests.support.docs import block, blocks
from tests.support.invoking import invoke
from tests.support.recording_server import serving

PAGE = "docs/tutorial.md"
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
    assert "warning" not in invoke("plan", "tool.toml").stderr
    script = "\n".join(blocks(PAGE, "sh"))
    with serving() as chat:
        monkeypatch.setenv("HUSHTALLY_NOTIFY", f"json://127.0.0.1:{chat.server_port}")
        printed = run(script)
    assert "crashed is worse in 1.5 than in 1.4" in printed
    assert "ALERT: a release is worse\n" in printed
    test, *alerts = (json.loads(each)["message"] for each in chat.bodies)
    assert test.startswith("This is a test.")
    assert sum("crashed is worse in 1.6 than in 1.5" in each for each in alerts) == 1
    assert "refactor" in (tmp_path / "week.html").read_text()
    assert block(PAGE, "toml", "watch") in Path("tool.toml").read_text()
    check_the_app(tmp_path)

    shares = {row["value"]: float(row["share"]) for row in queried("features")}
    # The tolerances are over five standard errors.
    assert [shares["build"], shares["deploy"]] == pytest.approx([0.9, 0], abs=0.08)
    rates = queried("crashed --to 2026-01-12 --rollup 1w")
    crashes = {row["segment"]: float(row["share"]) for row in rates if row["value"] == "yes"}
    assert [crashes["1.4"], crashes["1.5"]] == pytest.approx([0.02, 0.06], abs=0.025)
    [median] = queried("startup_ms --quantiles 0.5")
    assert float(median["estimate"]) == pytest.approx(400, rel=0.2)


def check_the_app(folder):
    app, unit_test = blocks(PAGE, "python")
    (folder / "app.py").write_text(app)
    environment = {"PYTHONPATH": str(ROOT / "clients/python"), "XDG_STATE_HOME": str(folder)}
    options = {"env": environment, "text": True, "check": True}
    subprocess.run([sys.executable, "-c", unit_test], **options)
    # Consent is declined, so nothing is posted.
    said = subprocess.run([sys.executable, "app.py"], input="n\n", capture_output=True, **options)
    assert said.stdout.endswith("(y/n)? built\n")


def queried(options):
    printed = invoke("query", "tool.toml", "--format", "csv", "--metric", *options.split()).stdout
    return list(csv.DictReader(printed.splitlines()))
