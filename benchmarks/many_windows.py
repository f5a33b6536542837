"""`hushtally run` on 50 metrics over many windows.

python -m benchmarks.many_windows [WINDOWS]
"""

import compileall
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import HOUR, START, YES_NO, deploy, run
from hushtally.ingest.report_files import write_batches
from hushtally.simulation import Simulation

METRICS = {f"m{number}": YES_NO for number in range(50)}
REPORTS = 100  # for each metric and window


def write_reports(folder: Path, windows: int) -> None:
    """One file for each window, in the folder's `in`."""
    config = deploy(folder, METRICS)
    crowds = [Simulation(each, {"no": 9, "yes": 1}, 1) for each in config.metrics.values()]
    for window in range(windows):
        start = START + window * HOUR
        batches = (each for crowd in crowds for each in crowd.batches(REPORTS, start))
        write_batches(f"{folder}/in/{window}.tfrecord", batches)


def main(windows: int) -> None:
    compileall.compile_dir(Path(__file__).parent.parent / "hushtally", quiet=1)  # as pip would
    print(f"{len(METRICS)} metrics, {windows} windows, {REPORTS} reports in each")
    with tempfile.TemporaryDirectory() as path:
        write_reports(Path(path), windows)
        cost = run(Path(path), windows)
        published = len(list(Path(path).glob("releases/*/*.json")))
    if published != windows * len(METRICS):
        raise RuntimeError(f"{published} results were published, not {windows * len(METRICS)}")
    print(f"{cost.cpu:.1f} CPU-s with start-up, {cost.wall:.0f} s, {cost.peak_mib:.0f} MiB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 720)
