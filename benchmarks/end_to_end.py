"""The CPU time for each device from `collect` to the published window, and the cores that follow.

python -m benchmarks.end_to_end [ROUNDS]

Each device posts one batch of six reports. It needs Linux.
"""

import shutil
import sqlite3
import statistics
import sys
import tempfile
import warnings
from contextlib import closing
from itertools import islice
from pathlib import Path

from benchmarks.measuring import deploy, run
from benchmarks.posting import (
    ServerCost,
    check_stored,
    collect_command,
    fixed_cost,
    measure_server,
)
from benchmarks.traffic import METRICS, device_batches
from hushtally import read_results
from hushtally.collect.inbox import Inbox
from hushtally.inputs.completeness import COLLECTOR_FOLDER

DEVICES_A_DAY = 100_000_000
DEVICES_A_SEAL = 30_000  # too few for the collector to seal before it stops
EARLIER_DEVICES = 3_000_000
LONE_DEVICES = 3000
RUNS = 3
KEPT, NEW = "on kept connections", "on a new connection for each post"
LONE = "on kept connections, with a commit for each post"


def remember_earlier_devices(folder: Path) -> None:
    """An inbox in use knows so many ids that nearly every new one falls on a page of its own."""
    Inbox(folder / "in").close()
    step = 2**160 // EARLIER_DEVICES
    digests = (((each * step).to_bytes(20),) for each in range(EARLIER_DEVICES))
    with closing(sqlite3.connect(folder / "in" / COLLECTOR_FOLDER / "inbox.db")) as inbox, inbox:
        inbox.executemany("INSERT INTO seen VALUES (?, 0)", digests)


def collect_once(folder: Path, bodies: list[bytes], **how: bool | int) -> ServerCost:
    files = len(list(folder.glob("in/*.tfrecord")))
    cost = measure_server(collect_command(folder), bodies, **how)
    if len(list(folder.glob("in/*.tfrecord"))) != files + 1:
        raise RuntimeError("the collector sealed while it received, as on the hour; run this again")
    return cost


def release_cpu(folder: Path, devices: int) -> float:
    """The median of several runs, each on a copy, since a window is released only once."""
    seconds = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as name:
            copy = Path(shutil.copytree(folder, f"{name}/copy"))
            seconds.append(run(copy, windows=1).cpu)
            # The traffic repeats its reports, so RAPPOR's fit is worse than noise would explain.
            with warnings.catch_warnings(action="ignore"):
                results = read_results(copy / "hushtally.toml")
        columns = (results[name].to_pylist() for name in ("metric", "noisy_total"))
        totals = dict(zip(*columns, strict=True))
        # The other metrics' totals have far more noise.
        if totals.keys() != METRICS.keys() or abs(totals["shell"] - devices) > 200:
            raise RuntimeError(f"{devices:,} devices posted, but the results count {totals}")
    return statistics.median(seconds)


def measure(folder: Path, rounds: int) -> tuple[dict[str, float], float, float, float]:
    """CPU-seconds for each device of receiving, sealing and the run, and of a run's start-up."""
    devices = 2 * rounds * DEVICES_A_SEAL + LONE_DEVICES
    batches = device_batches(deploy(folder / "many", METRICS), devices + 1)
    deploy(folder / "one", METRICS)
    collect_once(folder / "one", [alone := next(batches)])
    remember_earlier_devices(folder / "many")
    receiving: dict[str, list[float]] = {KEPT: [], NEW: []}
    sealing = []
    for _ in range(rounds):
        fixed = fixed_cost(METRICS, alone)
        for way, own in receiving.items():
            bodies = list(islice(batches, DEVICES_A_SEAL))
            cost = collect_once(folder / "many", bodies, keep_alive=way == KEPT)
            own.append((cost.serving - fixed.serving) / DEVICES_A_SEAL)
            sealing.append((cost.stopping - fixed.stopping) / DEVICES_A_SEAL)
    cost = collect_once(folder / "many", list(batches), at_once=1)
    receiving[LONE] = [cost.serving / LONE_DEVICES]
    check_stored(folder / "many", devices * len(METRICS))
    start_up = release_cpu(folder / "one", 1)
    running = (release_cpu(folder / "many", devices) - start_up) / devices
    print(f"{devices:,} devices were acknowledged, stored and counted in the published window.")
    medians = {way: statistics.median(own) for way, own in receiving.items()}
    return medians, statistics.median(sealing), running, start_up


def main(rounds: int = 4) -> None:
    with tempfile.TemporaryDirectory() as name:
        receiving, sealing, running, start_up = measure(Path(name), rounds)
    parts = {f"receiving, {way}": seconds for way, seconds in receiving.items()}
    parts |= {"sealing": sealing, "the run": running}
    parts |= {f"in all, {way}": seconds + sealing + running for way, seconds in receiving.items()}
    for label, seconds in parts.items():
        cores = seconds * DEVICES_A_DAY / 86_400
        print(f"{label}: {seconds * 1e6:.1f} µs a device, {cores:.3f} cores")
    print(
        f"The cores are for {DEVICES_A_DAY:,} devices spread evenly over a day. They leave out "
        f"TLS, the proxy, peaks, retries, and the {start_up:.1f} CPU-seconds that start each run."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
