"""The cost of releasing one more window, as the history of releases or of files grows.

python -m benchmarks.history [WINDOWS...]
python -m benchmarks.history files [FILES...]

The files are as a collector seals them, each with its record.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import HOUR, START, YES_NO, deploy, run
from hushtally.base.times import compact_time, format_time
from hushtally.config.model import Config
from hushtally.ingest.report_files import write_batches
from hushtally.inputs.completeness import COLLECTOR_FOLDER, COMPLETE_FILE
from hushtally.inputs.sealed import write_record
from hushtally.simulation import Simulation
from hushtally.wire import ReportBatch

REPEATS = 3
REPORTS = 1000  # in each window
FILES_PER_WINDOW = 1000  # in a history of files


def seal(config: Config, folder: Path, window: int, files: int) -> None:
    start = START + window * HOUR
    simulation = Simulation(config.metrics["crashed"], {"no": 9, "yes": 1}, seed=window)
    batch = ReportBatch.FromString(*simulation.batches(REPORTS // files, start))
    for number in range(files):
        batch.id, name = os.urandom(16), f"{compact_time(start)}-{number:08x}.tfrecord"
        write_batches(str(folder / name), payloads := [batch.SerializeToString()])
        write_record(config, str(folder), name, payloads)
    (folder / COMPLETE_FILE).write_text(format_time(start + 24 * HOUR))


def next_run_cpu(windows: int, files_per_window: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = deploy(folder, {"crashed": YES_NO})
        (folder / "in" / COLLECTOR_FOLDER).mkdir()
        for window in range(windows):
            seal(config, folder / "in", window, files_per_window)
        if windows:
            run(folder, windows)
        costs = []
        for window in range(windows, windows + REPEATS):
            seal(config, folder / "in", window, 1)
            costs.append(run(folder, window + 1).cpu)
        if (released := len(list(folder.glob("releases/*/*.json")))) != windows + REPEATS:
            raise RuntimeError(f"{released} windows were released, not {windows + REPEATS}")
        return min(costs)


def main(unit: str, per_window: int, histories: list[int]) -> None:
    costs = [next_run_cpu(each // per_window, per_window) for each in histories]
    for history, cost in zip(histories, costs, strict=True):
        ratio = cost / costs[0]
        print(f"after {history:>7,} {unit}: {cost:.2f} CPU-s, {ratio:.2f} times the first")


if __name__ == "__main__":
    if sys.argv[1:2] == ["files"]:
        main("files", FILES_PER_WINDOW, [int(each) for each in sys.argv[2:]] or [5000, 100_000])
    else:
        main("windows", 1, [int(each) for each in sys.argv[1:]] or [10, 2000, 8760])
