"""A million reports through each mechanism at its deployed size, from files to published results.

python -m benchmarks.deployed_sizes [NAME...]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import START, deploy, run
from hushtally.config.model import Config
from hushtally.ingest.report_files import write_batches
from hushtally.planning.forecast import expected_errors, noise_warning
from hushtally.privacy.ledger import Ledger
from hushtally.results.decode import decode
from hushtally.simulation import Simulation

REPORTS = 1_000_000
_LISTED, _CANDIDATES = {"values": "values.txt"}, {"candidates": "values.txt"}
_PAPER = {"bits": 128, "hashes": 2, "cohorts": 16, "f": 0.5, "p": 0.5, "q": 0.75}
_CMS = _CANDIDATES | {"columns": 1024, "rows": 65536, "max_reports_per_client": 2}
_HCMS = _CANDIDATES | {"columns": 32768, "rows": 1024}
_LIST = {"tally": "least_noise"}
# The number of values, the mechanism, its local epsilon and its other keys.
SETTINGS = {
    "randomized_response": (32, "randomized_response", 4, _LISTED),
    "rappor": (200, "rappor", None, _CANDIDATES | _PAPER),
    "unary_encoding": (1000, "unary_encoding", 4, _LISTED),
    "local_hashing": (50_000, "local_hashing", 4, _CANDIDATES),
    "one_bit_mean": (360, "one_bit_mean", 1, {"maximum": 360, "gamma": 0.2}),
    **{f"d_bit_flip_{d}": (32, "d_bit_flip", 1, {"buckets": 32, "d": d}) for d in (1, 4, 32)},
    "heavy_hitters": (50_000, "heavy_hitters", 4, {"max_length": 16, "threshold": 0.01}),
    "emoji": (2600, "count_mean_sketch", 4, _CMS | _LIST),
    "autoplay": (2600, "count_mean_sketch", 8, _CMS | _LIST),
    "domains": (250_000, "hadamard_sketch", 4, _HCMS | _LIST),
    "subset_selection": (32, "subset_selection", 2, _LISTED),
    "sampled_flags": (100, "sampled_flags", 2, _LISTED),
    "set_hashing": (1000, "set_hashing", 4, _CANDIDATES | {"max_items": 8}),
    "histogram": (60_000, "histogram", 2, {"minimum": 10, "maximum": 60_000, "scale": "log"}),
    "local_hashing_list": (1000, "local_hashing", 4, _CANDIDATES | _LIST),
    "rappor_list": (200, "rappor", None, _CANDIDATES | _PAPER | _LIST),
}
# At these sizes, only Gaussian noise makes a list the better tally.
_GAUSSIAN, _DELTA = ("domains", "local_hashing_list", "rappor_list"), 1e-6


def prepare(folder: Path, name: str) -> tuple[Config, Simulation]:
    """A deployment of one metric, and clients whose values follow Zipf's law."""
    size, mechanism, epsilon, keys = SETTINGS[name]
    population = {str(rank): 10**9 // (rank + 1) for rank in range(size)}
    folder.mkdir(exist_ok=True)
    (folder / "values.txt").write_text("\n".join(population))
    keys = {"mechanism": mechanism, "local_epsilon": epsilon} | keys
    lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items() if value)
    config = deploy(folder, {name: lines}, delta=_DELTA if name in _GAUSSIAN else None)
    return config, Simulation(config.metrics[name], population, seed=1)


def measure(name: str) -> str:
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        config, simulation = prepare(folder, name)
        metric = config.metrics[name]
        write_batches(f"{path}/in/reports.tfrecord", simulation.batches(REPORTS, START))
        cost = run(folder, 1)
        with Ledger(config) as ledger:
            release = ledger.release((name, START, 0))
    began = time.process_time()
    rows = decode(metric, release).estimates
    decoding = time.process_time() - began
    held = [
        abs(row.raw_count - simulation.truth[row.value]) <= 1.96 * row.std_error for row in rows
    ]
    errors = expected_errors(metric, REPORTS)
    return (
        f"{name} ({metric.mechanism.tally_kind} tally): {cost.wall:.0f} s, {cost.cpu:.0f} CPU-s, "
        f"{cost.peak_mib:.0f} MiB; decoding "
        f"{decoding:.1f} CPU-s; release error {errors.release / errors.local:.2f} times the local; "
        f"{'warns' if noise_warning(metric, REPORTS) else 'no warning'}; "
        f"{sum(held):,} of {len(held):,} within 1.96 standard errors"
    )


if __name__ == "__main__":
    for each in sys.argv[1:] or SETTINGS:
        print(measure(each), flush=True)
