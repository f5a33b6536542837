"""What the benchmarks share."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hushtally.base.times import format_time, parse_time
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.config.model import Config
from hushtally.privacy.ledger import Ledger

START = parse_time("2024-01-01")
HOUR = 3600
YES_NO = 'mechanism = "randomized_response"\nvalues = ["no", "yes"]\nlocal_epsilon = 2'
_TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Cost:
    cpu: float  # seconds, with the processes that it waited for
    wall: float
    peak_mib: float


def measure(command: Sequence[object]) -> Cost:
    # Through a small process, since a child's peak memory starts from its parent's.
    done = subprocess.run(
        [sys.executable, "-S", "-c", _TIMER, *map(str, command)], capture_output=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr.decode()}")
    return Cost(*map(float, done.stdout.split()))


def hushtally(*arguments: object) -> Cost:
    return measure([sys.executable, "-m", "hushtally", *arguments])


def deploy(
    folder: Path, metrics: dict[str, str], release_epsilon: float = 1, delta: float | None = None
) -> Config:
    """Hourly windows from START, with a ledger. `metrics` gives each one's mechanism as TOML."""
    (folder / "in").mkdir(parents=True, exist_ok=True)
    tables = "".join(
        f'[metrics.{name}]\n{mechanism}\nbudget = "all"\nrelease_epsilon = {release_epsilon}\n'
        for name, mechanism in metrics.items()
    )
    (folder / "hushtally.toml").write_text(
        f'start = {format_time(START)}\nwindow = "1h"\n'
        f'[budgets.all]\nepsilon = 1_000_000\nper = "30d"\n'
        + (f"delta = {delta}\n" if delta else "")
        + tables
    )
    config = RecordedConfig.assumed(load_config(folder / "hushtally.toml"))
    Ledger.create(config)
    return config


def run(folder: Path, windows: int, *more: object) -> Cost:
    until = format_time(START + windows * HOUR)
    return hushtally("run", folder / "hushtally.toml", folder / "in", "--to", until, *more)
