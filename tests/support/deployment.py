"""What many tests share: a small deployment in a temporary folder, and the shared data."""

import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from hushtally.base.times import DAY, parse_time
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from hushtally.wire import Report, ReportBatch

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")

START = parse_time("2026-01-01")
CONFIG = """\
start = 2026-01-01T00:00:00Z
window = "1d"
lateness = "6h"
{top}
[budgets.app]
{budget}

[metrics.crashed]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
budget = "app"
release_epsilon = 0.1
{more}
"""


def day(number):
    return START + number * DAY


def write_config(folder, *, top="", budget="epsilon = 10", more=""):
    """`more` may hold further keys of `crashed`, then further tables."""
    path = Path(folder) / "hushtally.toml"
    path.write_text(CONFIG.format(top=top, budget=budget, more=more))
    return path


def deploy(folder, **parts):
    """A configuration with its ledger."""
    config = RecordedConfig.assumed(load_config(write_config(folder, **parts)))
    Ledger.create(config)
    return config


def answers(time, *indexes, received=0, batch_id=None, metric="crashed"):
    """A serialized batch with one randomized-response report for each index."""
    return ReportBatch(
        reports=[Report(metric=metric, time=time, index=index) for index in indexes],
        id=secrets.token_bytes(16) if batch_id is None else batch_id,
        received=received,
    ).SerializeToString()


def no_noise(cells, scale):
    return cells


def hushtally(*arguments, **options):
    """Runs the command in a process of its own."""
    command = [sys.executable, "-m", "hushtally", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
