"""How long `serve` takes to answer, on 20 metrics with 90 days of hourly windows.

python -m benchmarks.serve [FOLDER]

The ledger is built in FOLDER, unless it is there already. The benchmark fails if a cached answer's
median time, or rebuilding the page after a release, is over its target. It needs Linux.
"""

import os
import sqlite3
import statistics
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.dashboard import RATES, fill
from benchmarks.measuring import HOUR
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.results.publishing import republish
from tests.serve.serving import Served, serving

TARGET_SECONDS = 0.1
TARGET_REBUILD = 3
REPEATS = 21
ADDRESSES = (
    "/v1/metrics",
    "/v1/budget",
    "/v1/results/m1?last=1d",
    "/v1/results/m1",
    "/v1/results/m1?rollup=1d",
    "/v1/changes?last=1d&to=2024-03-31",
    "/metrics",
    "/",
)


def timed(served: Served, address: str, encoding: str = "gzip") -> tuple[float, int]:
    """The seconds until the last byte has arrived over a new connection, and the bytes."""
    began = time.perf_counter()
    reply = served.ask(address, Accept_Encoding=encoding)
    if reply.status != 200:
        raise RuntimeError(f"{address}: {reply.body.decode()}")
    return time.perf_counter() - began, len(reply.body)


def cached(served: Served, address: str, encoding: str = "gzip") -> tuple[float, str]:
    times, sizes = zip(*(timed(served, address, encoding) for _ in range(REPEATS)), strict=True)
    median = statistics.median(times)
    return median, f"{median * 1000:.0f} ms (slowest {max(times) * 1000:.0f}), {sizes[0]:,} bytes"


def longest_wait_to_write(ledger: Path, work: Future) -> float:
    """Takes the lock that a release's commit needs, twice a second until the work is done."""
    waits = []
    with closing(sqlite3.connect(ledger, 60, isolation_level=None)) as writer:
        while not wait([work], 0.5).done:
            began = time.perf_counter()
            writer.execute("BEGIN EXCLUSIVE")
            waits.append(time.perf_counter() - began)
            writer.execute("ROLLBACK")
    return max(waits, default=0)


def cpu_seconds(process: int) -> float:
    """Of a process and all that it started, including those that have ended."""
    own = sum(
        map(int, Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].split()[11:15])
    )
    lists = Path(f"/proc/{process}/task").glob("*/children")
    children = (int(child) for each in lists for child in each.read_text().split())
    return own / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def rebuild(served: Served, windows: int) -> float:
    """The server's CPU-seconds for the page, once every metric has so many more windows."""
    with Ledger(load_config(served.path)) as ledger:
        for name, metric in ledger.config.metrics.items():
            first, cells = ledger.next_window(name), np.broadcast_to(RATES, metric.shape)
            tallies = (Tally(name, first + n * HOUR, cells.astype(int)) for n in range(windows))
            releases = ledger.charge([draft(metric, each) for each in tallies], 0)
            republish(ledger, [(name, each.window, 0) for each in releases])
    before = cpu_seconds(served.command.child.pid)
    timed(served, "/")
    return cpu_seconds(served.command.child.pid) - before


def main(folder: Path) -> None:
    if not (folder / "ledger.db").exists():
        fill(folder, 90)
    medians = []
    with serving(folder / "hushtally.toml") as served, ThreadPoolExecutor() as others:
        for address in ADDRESSES:
            first = others.submit(timed, served, address)
            waited = longest_wait_to_write(folder / "ledger.db", first)
            print(f"{address}: first {first.result()[0]:.2f} s; a writer waited {waited:.2f} s")
            for encoding in ("gzip", "identity"):
                median, words = cached(served, address, encoding)
                medians.append(median)
                print(f"  cached, {encoding}: {words}")
        work = [others.submit(served.ask, f"/v1/results/m{n}?rollup=1w") for n in (3, 5)]
        median, words = cached(served, "/")
        print(f"cached page while roll-ups are decoded: {words}")
        if all(each.done() for each in work):
            raise RuntimeError("the roll-ups ended before the measurement did")
        wait(work)
        rebuilds = [rebuild(served, windows) for windows in (1, 24)]
        print("the page after 1 and 24 new windows: {:.1f} and {:.1f} CPU-s".format(*rebuilds))
    if rebuilds[0] > TARGET_REBUILD:
        sys.exit(f"rebuilding the page took over {TARGET_REBUILD} CPU-seconds")
    if max(*medians, median) > TARGET_SECONDS:
        sys.exit(f"a cached answer took over {TARGET_SECONDS * 1000:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1] if sys.argv[1:] else name))
