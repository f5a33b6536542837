"""Posts that `collect` makes durable and acknowledges for each second of its CPU time.

python -m benchmarks.collect [POSTS [ROUNDS]]

A bare aiohttp handler gets the same posts. It needs Linux.
"""

import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.measuring import START, YES_NO, deploy
from benchmarks.posting import check_stored, collect_command, fixed_cost, measure_server
from benchmarks.traffic import METRICS, device_batches, with_new_ids
from hushtally.wire import Report, ReportBatch


def collector_cpu(
    metrics: dict[str, str],
    bodies: Sequence[bytes],
    *,
    options: Sequence[str] = (),
    forwarded: bool = False,
) -> float:
    """The time includes every seal, and the exit. Each body has a report of each metric."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        deploy(folder, metrics)
        cost = measure_server(collect_command(folder, *options), bodies, forwarded=forwarded)
        check_stored(folder, len(bodies) * len(metrics))
    return sum(cost)


def bare_cpu(bodies: Sequence[bytes], *options: str) -> float:
    return measure_server([Path(__file__).with_name("bare_aiohttp.py"), *options], bodies).serving


def compare(metrics: dict[str, str], bodies: Sequence[bytes], rounds: int) -> None:
    rates = defaultdict(list)
    collector = partial(collector_cpu, metrics, bodies)
    for _ in range(rounds):  # in turn, so that a change in the machine's speed affects all
        fixed = sum(fixed_cost(metrics, bodies[0]))
        seconds = {
            "collect": collector() - fixed,
            "collect, behind a proxy": collector(forwarded=True) - fixed,
            "collect --operator-port": collector(options=["--operator-port=0"]) - fixed,
            "a bare aiohttp handler": bare_cpu(bodies),
            "a bare aiohttp handler, on uvloop": bare_cpu(bodies, "--uvloop"),
        }
        for label, cpu in seconds.items():
            rates[label].append(len(bodies) / cpu)
    for label, own in rates.items():
        rate = statistics.median(own)
        print(f"  {label}: {rate:,.0f} posts a CPU-second ({min(own):,.0f} to {max(own):,.0f})")


def main(posts: int = 30_000, rounds: int = 3) -> None:
    print("Posts of one report:")
    single = ReportBatch(reports=[Report(metric="crashed", time=START, index=1)])
    compare({"crashed": YES_NO}, list(with_new_ids([single.SerializeToString()], posts)), rounds)
    print("Device batches of six reports:")
    with tempfile.TemporaryDirectory() as name:
        batches = list(device_batches(deploy(Path(name), METRICS), posts))
    compare(METRICS, batches, rounds)
    print("Each collector's files held as many reports as it acknowledged.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
