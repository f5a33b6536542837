"""How fast each mechanism's reports are read, validated and tallied, at its deployed size.

python -m benchmarks.mechanism_speed [NAME...]

It leaves out Beam, and the noise and decoding that are paid once a window.
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.deployed_sizes import REPORTS, SETTINGS, prepare
from benchmarks.measuring import START
from hushtally.ingest.report_files import write_batches
from hushtally.ingest.screening import screen
from hushtally.inputs.scanning import Piece, read_piece, scan
from hushtally.privacy.tally import Tallier
from hushtally.wire.batches import Origin

REPEATS = 3  # the cheapest counts, since other work on the machine only ever adds time


def best_rate(name: str) -> float:
    """Reports accepted per CPU-second."""
    rates = []
    with tempfile.TemporaryDirectory() as folder:
        config, simulation = prepare(Path(folder), name)
        write_batches(path := f"{folder}/reports.tfrecord", simulation.batches(REPORTS, START))
        for _ in range(REPEATS):
            began, tallier, accepted = time.process_time(), Tallier(config), 0
            for piece in scan(Piece(Origin(path))).pieces:
                for batches in read_piece(piece):
                    for reports in screen(config, batches).accepted:
                        tallier.add(reports)
                        accepted += len(reports)
            list(tallier.drain())
            rates.append(accepted / (time.process_time() - began))
    return max(rates)


if __name__ == "__main__":
    for each in sys.argv[1:] or SETTINGS:
        print(f"{each}: {best_rate(each):,.0f} reports per CPU-s", flush=True)
