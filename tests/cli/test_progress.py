"""Progress bars, on a real pseudo-terminal."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from hushtally.cli.starter import write_starter
from tests.support.invoking import invoke

termios = pytest.importorskip("termios")
COMMAND = """
import logging, sys
from hushtally import simulation
from hushtally.base import progress
from hushtally.cli import main

def advance_and_log(*arguments):
    progress.advance(*arguments)
    logging.getLogger("hushtally").info("a log line")

simulation.advance, progress.DELAY_SECONDS = advance_and_log, float(sys.argv.pop(1))
main()
"""


def command(delay, *arguments):
    return [sys.executable, "-c", COMMAND, str(delay), *map(str, arguments)]


def on_terminal(delay, *arguments):
    """What the command wrote to standard error, and the lines that stay on the screen."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with subprocess.Popen(
        command(delay, *arguments), stdout=subprocess.DEVNULL, stderr=theirs
    ) as process:
        os.close(theirs)
        data = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while more := os.read(ours, 1 << 16):
                data += more
    os.close(ours)
    assert process.returncode == 0, data
    screen = []
    for line in data.decode().split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        screen.append(shown.rstrip())
    return data.decode(), list(filter(None, screen))


@pytest.fixture
def simulate(tmp_path):
    write_starter(str(tmp_path / "my.toml"), "2026-01-01")
    (tmp_path / "people.csv").write_text("value,count\nno,9\nyes,1\n")
    what = "--metric=crashed", "--population", tmp_path / "people.csv", "--clients=300000"
    out = "--at=2026-01-01", "--out", tmp_path / "in" / "a.tfrecord"
    return "simulate", tmp_path / "my.toml", *what, *out


@pytest.mark.slow
def test_a_bar_needs_a_terminal_and_slow_work_and_leaves_the_log_whole(simulate):
    piped = subprocess.run(command(0, *simulate), capture_output=True, check=True).stderr.decode()
    written, screen = on_terminal(0, *simulate)
    assert "randomizing" in written
    assert "a log line" in screen
    assert screen == piped.splitlines()
    assert "randomizing" not in piped + on_terminal(3600, *simulate)[0]


@pytest.mark.slow
def test_run_export_and_audit_show_their_steps(simulate, tmp_path):
    config = simulate[1]
    invoke("init", config)
    invoke(*simulate)
    for arguments, steps in {
        ("run", config, tmp_path / "in", "--to=2026-01-02"): ["reading files", "releasing"],
        ("export", config, "--to", tmp_path / "copy.db"): ["exporting crashed"],
        ("audit", config, "--metric=crashed", "--trials=1000"): ["auditing"],
    }.items():
        written, screen = on_terminal(0, *arguments)
        assert all(f"{step}: " in written for step in steps)
        assert not any("%|" in line for line in screen)
