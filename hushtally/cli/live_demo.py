"""`demo --live`: a simulated fleet that posts to the services of `up`."""

import itertools
import math
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from hushtally import storage
from hushtally.base.times import format_time
from hushtally.cli import up
from hushtally.cli.options import load, say
from hushtally.cli.services import Services
from hushtally.config.model import Config
from hushtally.errors import HushtallyError
from hushtally.privacy.ledger import Ledger
from hushtally.simulation import Simulation

_WINDOW_SECONDS = 10
_DEVICES = {"1.4": 12_000, "1.5": 8_000}
_SPIKE_EVERY, _SPIKE_AT = 12, 2  # in windows
CONFIG = """\
start = {start}
window = "{window}s"                  # Real windows of a day or a week cost a device far less.
lateness = "3s"
retention = "10m"
local_epsilon = 2
enforce_cap = false             # The demo posts a whole fleet in one batch.

[budgets.demo]
epsilon = 1080                  # This pays for three metrics in every window.
per = "1h"

[metrics.crashed]
description = "Did the app crash?"
mechanism = "randomized_response"
values = ["no", "yes"]
default = "no"
segments = ["1.4", "1.5"]
watch = {{ value = "yes", bad = "higher", across = "segments" }}

[metrics.features]
description = "Which features were used?"
mechanism = "sampled_flags"
values = ["build", "test", "lint", "deploy"]
default = []

[metrics.startup_ms]
description = "How many milliseconds did the app take to start?"
mechanism = "histogram"
minimum = 10
maximum = 10_000
scale = "log"
buckets = 16
default = "none"
watch = {{ quantile = 0.95, bad = "higher", across = "time" }}
"""


def play(folder: Path, windows: int | None) -> None:
    """Runs until it is interrupted, or until so many windows have been released."""
    config_path = str(folder / "hushtally.toml")
    start = int(time.time()) + 3  # about when the collector will listen
    text = CONFIG.format(start=format_time(start), window=_WINDOW_SECONDS)
    storage.write(config_path, text.encode())
    Ledger.create(config := load(config_path))
    with Services.supervised() as services:
        if not (urls := up.start(services, config_path, None, ["--port=0"], ["--port=0"])):
            return
        say(
            f"\n{sum(_DEVICES.values()):,} simulated devices report every {_WINDOW_SECONDS} "
            f"seconds, and version 1.5 has a spike of crashes in the third window. Press Ctrl-C "
            f"to stop.\nOpen the live page in a browser: {urls[1]}\n"
        )
        for number in itertools.islice(itertools.count(), windows):
            window = start + number * _WINDOW_SECONDS
            if not services.keep_running(max(window - time.time(), 0)):
                return
            for batch in _batches(config, window, has_spike=number % _SPIKE_EVERY == _SPIKE_AT):
                _post(urls[0], batch)
        while not _has_released(config, window) and services.keep_running(0.5):
            pass


def _batches(config: Config, window: int, *, has_spike: bool) -> Iterator[bytes]:
    def reports(
        metric: str, population: dict[str, int], devices: int, segment: str | None = None
    ) -> Iterator[bytes]:
        own = config.metrics[metric]
        simulation = Simulation(own, population, seed=None, fleet=own.windows.start)
        return simulation.batches(devices, window, segment)

    for version, devices in _DEVICES.items():
        crashes = 15 if has_spike and version == "1.5" else 3
        yield from reports("crashed", {"no": 100 - crashes, "yes": crashes}, devices, version)
    everyone = sum(_DEVICES.values())
    sets = {"build": 30, "build|test": 35, "build|test|lint": 20, "lint": 5, "": 10}
    yield from reports("features", sets, everyone)
    # Roughly log-normal, with a median of 400 ms.
    times = {
        str(400 * 1.1**step): round(1e4 * math.exp(-(step**2) / 98)) for step in range(-25, 26)
    }
    yield from reports("startup_ms", times, everyone)


def _post(url: str, batch: bytes) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # it is on loopback
    try:
        opener.open(url, batch, timeout=60).close()
    except OSError as error:
        raise HushtallyError(f"the demo's collector did not take a batch: {error}") from None


def _has_released(config: Config, window: int) -> bool:
    with Ledger(config) as ledger:
        return all(ledger.next_window(name) > window for name in config.metrics)
