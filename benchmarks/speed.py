"""`hushtally run` beside protobuf's bare parse, plain Beam and the peers.

python -m benchmarks.speed [devices|rates|workers|scale|commands]...
"""

import compileall
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import traffic
from benchmarks.deployed_sizes import prepare
from benchmarks.measuring import START, Cost, deploy, hushtally, measure, run
from benchmarks.traffic import device_batches, with_new_ids
from hushtally.ingest.report_files import write_batches
from hushtally.wire import Report, ReportBatch

MILLION = 1_000_000
REPEATS = 2  # the cheapest counts, since other work on the machine only ever adds time
TWO_WORKERS = ("--direct_num_workers=2", "--direct_running_mode=multi_processing")


SetUp = Callable[[Path], object]  # writes a configuration and its ledger into a folder


def one_metric(folder: Path) -> object:
    return prepare(folder, "rappor")


def six_metrics(folder: Path) -> object:
    return deploy(folder, traffic.METRICS)


@cache
def pool() -> list[bytes]:
    """A hundred batches of 1,000 reports, without ids."""
    with tempfile.TemporaryDirectory() as folder:
        batches = prepare(Path(folder), "rappor")[1].batches(100_000, START)
        parsed = map(ReportBatch.FromString, batches)
        return [ReportBatch(reports=each.reports).SerializeToString() for each in parsed]


def single_reports() -> list[Report]:
    return [report for batch in pool() for report in ReportBatch.FromString(batch).reports]


def from_devices(count: int) -> Iterable[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        return device_batches(deploy(Path(folder), traffic.METRICS), count)


def cost_of_run(
    set_up: SetUp, batches: Iterable[bytes], options: Sequence[str], repeats: int
) -> Cost:
    with tempfile.TemporaryDirectory() as path:
        write_batches(f"{path}/reports.tfrecord", batches)
        os.sync()
        costs = []
        for number in range(repeats):
            set_up(folder := Path(path, str(number)))
            (folder / "in/reports.tfrecord").symlink_to(f"{path}/reports.tfrecord")
            costs.append(run(folder, 1, "--allow-empty", *options))
        return min(costs, key=lambda cost: cost.cpu)


@cache
def start_up(set_up: SetUp, options: Sequence[str] = ()) -> Cost:
    """A run on about a thousand reports, which also releases and publishes their window."""
    batches = pool()[:1] if set_up is one_metric else from_devices(170)
    return cost_of_run(set_up, batches, options, repeats=3)


def net(
    set_up: SetUp,
    batches: Iterable[bytes],
    options: Sequence[str] = (),
    repeats: int = REPEATS,
) -> Cost:
    cost, base = cost_of_run(set_up, batches, options, repeats), start_up(set_up, options)
    return replace(cost, cpu=cost.cpu - base.cpu, wall=cost.wall - base.wall)


def cpu_of(work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.process_time()
        work()
        return time.process_time() - began

    return min(once() for _ in range(3))


def plain_beam_rate() -> float:
    records = [report.SerializeToString() for report in single_reports()]
    with tempfile.TemporaryDirectory() as folder:
        costs = []
        for count in (1, len(records)):
            write_batches(f"{folder}/r.tfrecord", records[:count])
            command = [sys.executable, "-m", "benchmarks.plain_beam", f"{folder}/r.tfrecord"]
            costs.append(min(measure(command).cpu for _ in range(REPEATS)))
    return len(records) / (costs[1] - costs[0])


def peer_rates() -> dict[str, float]:
    """Each is given reports in memory, in the form that its own client makes."""
    from multi_freq_ldpy.pure_frequency_oracles.UE import UE_Aggregator_MI
    from pure_ldp.frequency_oracles.rappor import RAPPORServer

    reports = single_reports()
    bits = [np.unpackbits(np.frombuffer(each.bits, np.uint8)).astype(float) for each in reports]
    listed = [
        (row.astype(int).tolist(), each.cohort) for row, each in zip(bits, reports, strict=True)
    ]
    server = RAPPORServer(0.5, 128, 2, 200, num_of_cohorts=16)
    return {
        "pure-ldp": len(bits) / cpu_of(lambda: server.aggregate_all(listed)),
        "multi-freq-ldpy": len(bits) / cpu_of(lambda: UE_Aggregator_MI(bits, 1.0)),
    }


def bare_parse_seconds(batches: Sequence[bytes]) -> float:
    def parse() -> None:
        for batch in batches:
            ReportBatch.FromString(batch)

    return cpu_of(parse)


def devices() -> None:
    batches = list(from_devices(MILLION))
    seconds = {
        "bare parse": bare_parse_seconds(batches),
        "hushtally": net(six_metrics, batches).cpu,
    }
    base = start_up(six_metrics, ()).cpu
    print(f"a million devices, six reports each; start-up subtracted: {base:.1f} CPU-s")
    for name, taken in seconds.items():
        print(
            f"{name}: {6 * MILLION / taken:,.0f} reports per CPU-s; "
            f"{taken / seconds['bare parse']:.1f} times the bare parse"
        )


def rates() -> None:
    def rate(batches: Sequence[bytes], reports: int) -> float:
        count = reports // len(ReportBatch.FromString(batches[0]).reports)
        return reports / net(one_metric, with_new_ids(batches, count)).cpu

    singles = [ReportBatch(reports=[each]).SerializeToString() for each in single_reports()]
    bad = [batch.replace(b"rappor", b"rappoz") for batch in pool()]
    mixed = [batch.replace(b"rappor", b"rappoz", 900) for batch in pool()]
    found = {
        "hushtally": rate(pool(), 20 * MILLION),
        "bare parse": 2 * MILLION / bare_parse_seconds(pool() * 20),
        "hushtally, 9 in 10 rejected": rate(mixed, 20 * MILLION),
        "hushtally, all rejected": rate(bad, 20 * MILLION),
        "hushtally, batches of one": rate(singles, 2 * MILLION),
        "plain Beam": plain_beam_rate(),
        **peer_rates(),
    }
    print("128-bit RAPPOR reports, in batches of 1,000")
    for name, each in found.items():
        print(f"{name}: {each:,.0f} reports per CPU-s; {each / found['hushtally']:.3g} times ours")


def workers() -> None:
    one, two = (
        net(one_metric, with_new_ids(pool(), 30_000), each).wall for each in ((), TWO_WORKERS)
    )
    print(f"30 million reports: one worker {one:.1f} s, two {two:.1f} s; {one / two:.2f} times")


def scale() -> None:
    for what, set_up, batches, count in (
        ("devices", six_metrics, from_devices, MILLION),
        ("batches of 1,000", one_metric, lambda count: with_new_ids(pool(), count), 10_000),
    ):
        small, large = net(set_up, batches(count)), net(set_up, batches(10 * count), repeats=1)
        print(
            f"{count:,} and {10 * count:,} {what}: {small.cpu:.1f} and {large.cpu:.1f} CPU-s "
            f"({large.cpu / small.cpu:.1f} times); "
            f"{small.peak_mib:.0f} and {large.peak_mib:.0f} MiB"
        )


def commands() -> None:
    with tempfile.TemporaryDirectory() as path:
        prepare(Path(path), "rappor")
        for arguments in (["--help"], ["budget", f"{path}/hushtally.toml"]):
            print(f"{arguments[0]}: {min(hushtally(*arguments).wall for _ in range(5)):.2f} s")


if __name__ == "__main__":
    compileall.compile_dir(Path(__file__).parent.parent / "hushtally", quiet=1)  # as pip would
    parts = {each.__name__: each for each in (devices, rates, workers, scale, commands)}
    for part in sys.argv[1:] or parts:
        parts[part]()
        sys.stdout.flush()
