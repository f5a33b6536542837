"""Measures how soon a watch names a bad release, and how often it raises a false alarm.

python -m benchmarks.watches [--runs N] [--devices N ...] [SCENARIO ...]

Tallies are drawn from their distributions. The ledger, the scale of the release noise and the
watches are the real ones, and the noise is seeded.
"""

import argparse
import math
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from benchmarks.changes import START, seeded_draft
from benchmarks.relayed_errors import WORKLOAD, relayed_workload
from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import DAY, format_time
from hushtally.changes.watches import fired_watches
from hushtally.cli.starter import write_starter
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.config.model import Config, Metric
from hushtally.config.watch import Watch
from hushtally.estimators.false_alarms import FALSE_ALARM_SPAN
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.tally import Tally
from hushtally.simulation import with_cover
from hushtally.text.render import table

# For a window's number: each segment's devices, and the shares of its values or buckets.
Fleet = Callable[[int], Mapping[str, tuple[int, Floats]]]
_ON_OTHER_VERSIONS, _WITHOUT_A_NUMBER = 0.1, 0.2


def drawn_cells(mechanism: Any, devices: int, shares: Floats, random: np.random.Generator) -> Ints:
    """A tally of one report from each device. Subsets have no simple distribution to draw from."""
    if mechanism.relay or mechanism.name == "randomized_response":
        response = mechanism.response
        rates = response.other + (response.truth - response.other) * shares
        return random.multinomial(devices, rates)
    values = getattr(mechanism, "values", ())
    if isinstance(mechanism, Histogram):
        values = [*map(repr, mechanism.bucket_edges[:-1]), *["none"] * mechanism.has_none]
    cells = np.zeros(mechanism.shape, np.int64)
    held = random.choice(len(shares), devices, p=shares)
    mechanism.tally(mechanism.encode(values, held, SimulatedCoins(random)), cells)
    return cells


def firings(config: Config, name: str, fleet: Fleet, windows: int, seed: int) -> list[tuple]:
    """Releases so many windows into a new ledger. Returns each firing's window and verdict."""
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        Ledger.create(config := replace(config, ledger=f"{folder}/ledger.db"))
        with Ledger(config) as ledger:
            metric, drafts = ledger.config.metrics[name], []
            start, length = metric.windows.start, metric.windows.length
            for number in range(windows):
                cells = np.zeros(metric.shape, np.int64)
                for segment, devices in fleet(number).items():
                    own = drawn_cells(metric.mechanism, *devices, random)
                    cells[metric.segment_position(segment)] = own
                tally = with_cover(metric, Tally(name, start + number * length, cells), random)
                drafts.append(seeded_draft(metric, tally, 0, random))
            ledger.charge(drafts, 0)
            # A look uses no later window, so one reading gives what one after each window would.
            return [((e.fired - start) // length, e.verdict) for e in fired_watches(ledger, metric)]


def crash_shares(rate: float) -> Floats:
    return np.array([1 - rate, rate])


def bucket_shares(histogram: Any, median: float, spread: float = 0.7, none: float = 0) -> Floats:
    """Of log-normal numbers, and of the devices that have none."""
    below = special.ndtr(np.log(np.array(histogram.bucket_edges[1:-1]) / median) / spread)
    shares = np.diff(below, prepend=0, append=1) * (1 - none)
    return np.append(shares, [none] * histogram.has_none)


@cache
def starter() -> Config:
    with tempfile.TemporaryDirectory() as folder:
        write_starter(path := f"{folder}/hushtally.toml", format_time(START))
        return RecordedConfig.assumed(load_config(path))


@cache
def workload(quantile: float) -> Config:
    """Watched as a team would: its three durations, and its crashes by version."""
    config = relayed_workload()
    durations = Watch("higher", "segments", quantile=quantile)
    watches = dict.fromkeys(("build_ms", "test_ms", "lint_ms"), durations)
    watches["crash_by_version"] = Watch("higher", "version", "yes", "crashed")
    watched = {name: replace(config.metrics[name], watches=(e,)) for name, e in watches.items()}
    return replace(config, metrics={**config.metrics, **watched})


def _builds(metric: Metric, factor: float) -> Floats:
    return bucket_shares(metric.mechanism, 4000 * factor, 1, _WITHOUT_A_NUMBER)


def _starts(metric: Metric, factor: float) -> Floats:
    return bucket_shares(metric.mechanism, 400 * factor, none=_WITHOUT_A_NUMBER)


def _crashes(_: Metric, factor: float) -> Floats:
    return crash_shares(0.01 * factor)


@dataclass(frozen=True)
class Scenario:
    """Version 1.5 rises evenly to 60% over two weeks, and has `factor` times the figure of 1.4."""

    config: Callable[[], Config]
    metric: str
    shares: Callable[[Metric, float], Floats]  # for so many times the usual figure
    factor: float = 1
    days: int = FALSE_ALARM_SPAN // DAY
    daily_growth: float = 1  # of the figure in all versions

    def fleet(self, devices: int) -> Fleet:
        metric = self.config().metrics[self.metric]
        length = metric.windows.length / DAY

        def in_window(number: int) -> dict[str, tuple[int, Floats]]:
            day = (number + 0.5) * length
            usual, new = self.daily_growth**day, 0.6 * min(day / 14, 1)
            parts = {"1.4": 1 - _ON_OTHER_VERSIONS - new, "1.5": new, "other": _ON_OTHER_VERSIONS}
            return {
                name: (
                    round(devices * part),
                    self.shares(metric, usual * (self.factor if name == "1.5" else 1)),
                )
                for name, part in (parts if metric.segments else {"": 1}).items()
            }

        return in_window

    def rate(self, devices: int, seeds: Iterable[int]) -> float:
        """The share of runs that name the change in time. Without one, of runs with any firing."""
        config, fleet = self.config(), self.fleet(devices)
        windows = math.ceil(self.days * DAY / config.metrics[self.metric].windows.length)
        wanted = {"worse", "better"} if self.factor == 1 else {"worse"}
        runs = (firings(config, self.metric, fleet, windows, seed) for seed in seeds)
        return float(np.mean([any(verdict in wanted for _, verdict in run) for run in runs]))


_MEDIAN, _TAIL = (lambda: workload(0.5)), (lambda: workload(0.95))
SCENARIOS = {
    "crashes": Scenario(starter, "crashed", _crashes, 3, days=10),
    "builds-median": Scenario(_MEDIAN, "build_ms", _builds, 1.3, days=14),
    "builds-p95": Scenario(_TAIL, "build_ms", _builds, 1.3, days=14),
    "same-crashes": Scenario(starter, "crashed", _crashes),
    "same-crashes-trend": Scenario(starter, "crashed", _crashes, daily_growth=1.1),
    "same-start-up": Scenario(starter, "startup_ms", _starts, days=42),
    "same-builds-median-trend": Scenario(_MEDIAN, "build_ms", _builds, daily_growth=1.03),
    "same-builds-p95-trend": Scenario(_TAIL, "build_ms", _builds, daily_growth=1.03),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--devices", type=int, action="append")
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    options, rows = parser.parse_args(), []
    sizes = options.devices or (20_000, 2000)
    for name in options.scenarios:
        if (scenario := SCENARIOS[name]).config is not starter and not WORKLOAD.exists():
            print(f"skipped {name}: ../shared/workload/tool.toml is absent")
            continue
        rates = (f"{scenario.rate(each, range(options.runs)):.1%}" for each in sizes)
        rows.append(
            [name, "false alarm" if scenario.factor == 1 else "named", scenario.days, *rates]
        )
    header = ("scenario", "outcome", "within days", *(f"{each:,} devices" for each in sizes))
    print(table(header, rows, left=2))


if __name__ == "__main__":
    main()
