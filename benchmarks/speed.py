"""`hushtally run` beside a plain Beam pipeline, the peers and protobuf's bare parse.

python -m benchmarks.speed [rates|workers|scale|mechanisms|many|commands]...
"""

import compileall
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.deployed_sizes import SETTINGS, prepare
from benchmarks.measuring import HOUR, START, YES_NO, Cost, deploy, hushtally, measure, run
from hushtally.config.model import Config
from hushtally.ingest.report_files import write_batches
from hushtally.ingest.scanning import Piece, read_piece, scan
from hushtally.ingest.screening import screen
from hushtally.privacy.tally import Tallier
from hushtally.simulation import Simulation
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Origin

MILLION = 1_000_000
REPEATS = 2  # the cheapest counts, since other work on the machine only ever adds time
TWO_WORKERS = ("--direct_num_workers=2", "--direct_running_mode=multi_processing")


@cache
def pool() -> list[bytes]:
    """A hundred batches of 1,000 reports. With new ids they stand for any number."""
    with tempfile.TemporaryDirectory() as folder:
        return list(prepare(Path(folder), "rappor")[1].batches(100_000, START))


def single_reports() -> list[Report]:
    return [report for batch in pool() for report in ReportBatch.FromString(batch).reports]


def with_new_ids(batches: Iterable[bytes], count: int) -> Iterator[bytes]:
    for batch in islice(cycle(batches), count):
        yield batch + ReportBatch(id=os.urandom(16)).SerializeToString()


def cost_of_run(batches: Iterable[bytes], *options: str, repeats: int = REPEATS) -> Cost:
    with tempfile.TemporaryDirectory() as path:
        write_batches(f"{path}/reports.tfrecord", batches)
        os.sync()
        costs = []
        for number in range(repeats):
            folder = Path(path, str(number))
            prepare(folder, "rappor")
            (folder / "in/reports.tfrecord").symlink_to(f"{path}/reports.tfrecord")
            costs.append(run(folder, 1, "--allow-empty", *options))
        return min(costs, key=lambda cost: cost.wall)


@cache
def start_up(*options: str) -> Cost:
    return cost_of_run(pool()[:1], *options, repeats=3)


def net(batches: Iterable[bytes], *options: str, repeats: int = REPEATS) -> Cost:
    cost, base = cost_of_run(batches, *options, repeats=repeats), start_up(*options)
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


def bare_parse_rate() -> float:
    def parse() -> None:
        for batch in pool() * 20:
            ReportBatch.FromString(batch)

    return 2 * MILLION / cpu_of(parse)


def rates() -> None:
    singles = [ReportBatch(reports=[each]).SerializeToString() for each in single_reports()]
    bad = [batch.replace(b"rappor", b"rappoz") for batch in pool()]
    mixed = [batch.replace(b"rappor", b"rappoz", 900) for batch in pool()]
    ours = {
        "hushtally": 20 * MILLION / net(with_new_ids(pool(), 20_000)).cpu,
        "hushtally, batches of one": MILLION / 2 / net(with_new_ids(singles, MILLION // 2)).cpu,
        "hushtally, all rejected": 10 * MILLION / net(with_new_ids(bad, 10_000)).cpu,
        "hushtally, 9 in 10 rejected": 10 * MILLION / net(with_new_ids(mixed, 10_000)).cpu,
    }
    others = {"plain Beam": plain_beam_rate(), **peer_rates(), "bare parse": bare_parse_rate()}
    print(f"start-up, subtracted: {start_up().cpu:.1f} CPU-s")
    for name, rate in (ours | others).items():
        print(
            f"{name}: {rate:,.0f} reports per CPU-s; {rate / others['plain Beam']:.1f} times "
            f"plain Beam; {rate / ours['hushtally']:.2f} times hushtally"
        )


def workers() -> None:
    one, two = (net(with_new_ids(pool(), 30_000), *each).wall for each in ((), TWO_WORKERS))
    print(f"30 million reports: one worker {one:.1f} s, two {two:.1f} s; {one / two:.2f} times")


def scale() -> None:
    small = net(with_new_ids(pool(), 10_000))
    large = net(with_new_ids(pool(), 100_000), repeats=1)
    print(
        f"10 and 100 million reports: {small.cpu:.1f} and {large.cpu:.1f} CPU-s "
        f"({large.cpu / small.cpu:.1f} times); {small.peak_mib:.0f} and {large.peak_mib:.0f} MiB"
    )


def mechanisms() -> None:
    """Without Beam, and without the noise and decoding that are paid once a window."""
    for name in SETTINGS:
        with tempfile.TemporaryDirectory() as folder:
            config, simulation = prepare(Path(folder), name)
            path, count = f"{folder}/r.tfrecord", 100_000
            write_batches(path, simulation.batches(count, START))
            tallier = Tallier(config)

            def tally(
                path: str = path, tallier: Tallier = tallier, config: Config = config
            ) -> None:
                for piece in scan(Piece(Origin(path))).pieces:
                    for batches in read_piece(piece):
                        for reports in screen(config, batches).accepted:
                            tallier.add(reports)

            print(f"{name}: {count / cpu_of(tally):,.0f} reports per CPU-s", flush=True)


def many() -> None:
    with tempfile.TemporaryDirectory() as path:
        config = deploy(Path(path), {f"m{number}": YES_NO for number in range(50)})
        crowds = [Simulation(each, {"no": 9, "yes": 1}, 1) for each in config.metrics.values()]
        for window in range(720):
            batches = (
                each for crowd in crowds for each in crowd.batches(100, START + window * HOUR)
            )
            write_batches(f"{path}/in/{window}.tfrecord", batches)
        cost = run(Path(path), 720)
    print(
        f"50 metrics, 720 windows, 100 reports in each: {cost.wall:.0f} s, {cost.cpu:.0f} CPU-s, "
        f"{cost.peak_mib:.0f} MiB"
    )


def commands() -> None:
    with tempfile.TemporaryDirectory() as path:
        prepare(Path(path), "rappor")
        for arguments in (["--help"], ["budget", f"{path}/hushtally.toml"]):
            print(f"{arguments[0]}: {min(hushtally(*arguments).wall for _ in range(5)):.2f} s")


if __name__ == "__main__":
    compileall.compile_dir(Path(__file__).parent.parent / "hushtally", quiet=1)  # as pip would
    parts = {each.__name__: each for each in (rates, workers, scale, mechanisms, many, commands)}
    for part in sys.argv[1:] or parts:
        parts[part]()
        sys.stdout.flush()
