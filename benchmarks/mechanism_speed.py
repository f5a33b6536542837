"""How fast each mechanism's reports are read, validated and tallied, at its deployed size.

python -m benchmarks.mechanism_speed [NAME...]

It leaves out Beam, and the noise and decoding that are paid once a window. `emoji` is followed by
the first release on the same reports, whose tally must be the same.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.deployed_sizes import REPORTS, SETTINGS, prepare
from benchmarks.first_release import first_release
from benchmarks.measuring import START
from hushtally.ingest.report_files import write_batches

REPEATS = 3  # the cheapest counts, since other work on the machine only ever adds time

# The two versions cannot share a process, and they keep these names in different modules.
_TODAY = """
from hushtally.inputs.scanning import Piece, read_piece, scan
from hushtally.ingest.screening import screen
from hushtally.privacy.tally import Tallier, add_up
"""
_FIRST_RELEASE = """
from functools import partial
from hushtally.inputs import Piece, read_piece, scan
from hushtally.screening import screen
from hushtally.tally import Tallier, add_up
read_piece = partial(read_piece, duplicates=())
"""
_TIMER = """
import hashlib, sys, time
from hushtally import load_config
from hushtally.wire.batches import Origin

config, path, start, repeats = load_config(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:])
(metric,), costs = config.metrics.values(), []
for _ in range(repeats):
    began, tallier, accepted = time.process_time(), Tallier(config), 0
    for piece in scan(Piece(Origin(path))).pieces:
        for batches in read_piece(piece):
            for reports in screen(config, batches).accepted:
                tallier.add(reports)
                accepted += len(reports)
    parts = list(tallier.drain())
    costs.append(time.process_time() - began)
print(accepted / min(costs), hashlib.sha256(add_up(metric, start, parts).cells).hexdigest())
"""


def rate_and_digest(folder: Path, code: Path | None = None) -> tuple[float, str]:
    """Reports accepted per CPU-second, and a digest of their tally."""
    program, repeats = (_FIRST_RELEASE, 1) if code else (_TODAY, REPEATS)
    arguments = folder / "hushtally.toml", folder / "in/reports.tfrecord", START, repeats
    command = [sys.executable, "-c", program + _TIMER, *map(str, arguments)]
    rate, digest = subprocess.check_output(command, cwd=code, text=True).split()
    return float(rate), digest


def measure(name: str) -> None:
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        _, simulation = prepare(folder, name)
        write_batches(f"{path}/in/reports.tfrecord", simulation.batches(REPORTS, START))
        rate, digest = rate_and_digest(folder)
        print(f"{name}: {rate:,.0f} reports per CPU-s", flush=True)
        if name == "emoji":
            first_rate, first_digest = rate_and_digest(folder, first_release())
            if digest != first_digest:
                sys.exit(f"{name}: the tally differs from the first release's")
            print(
                f"{name}, first release: {first_rate:,.0f} reports per CPU-s, with the same tally; "
                f"today is {rate / first_rate:.1f} times as fast",
                flush=True,
            )


if __name__ == "__main__":
    for each in sys.argv[1:] or SETTINGS:
        measure(each)
