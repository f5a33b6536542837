"""Decodes and publishes the costliest settings, and compares each cost with its prediction.

python -m benchmarks.decoding_limits [NAME]...
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import START, deploy, measure
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.results.capacity import demand_of
from hushtally.results.decode import decode
from hushtally.results.publishing import publish

REPORTS = 200_000
_HASHED = {"local_epsilon": 4, "candidates": "values.txt"}
_RAPPOR = {"candidates": "values.txt", "bits": 128, "hashes": 2, "f": 0.5, "p": 0.5, "q": 0.75}
_SEARCH = {"local_epsilon": 4, "threshold": 0.001}
# The number of values, the number of segments, the mechanism and its keys.
CORNERS = {
    "values": (640_000, 0, "randomized_response", {"local_epsilon": 12, "values": "values.txt"}),
    "segments": (3000, 200, "local_hashing", _HASHED | {"cohorts": 256}),
    "tally": (250_000, 0, "hadamard_sketch", _HASHED | {"columns": 32768, "rows": 1024}),
    "rappor_4000": (4000, 0, "rappor", _RAPPOR | {"cohorts": 32}),
    "rappor_12000": (12_000, 0, "rappor", _RAPPOR | {"cohorts": 96, "decoder": "least_squares"}),
    "search": (1000, 0, "heavy_hitters", _SEARCH | {"max_length": 256}),
}


def decode_and_publish(folder: str) -> None:
    """One window of clients that follow Zipf's law. NumPy draws the noise, to save time."""
    import apache_beam  # noqa: F401 (a worker holds it in memory)

    config = RecordedConfig.assumed(load_config(f"{folder}/hushtally.toml"))
    [metric], random = config.metrics.values(), np.random.default_rng(1)
    values = Path(folder, "values.txt").read_text().split()
    cells = np.zeros(metric.shape, np.int64)
    for part in cells:
        held = random.zipf(1.2, REPORTS // len(cells)) % len(values)
        metric.mechanism.tally(metric.mechanism.encode(values, held, SimulatedCoins(random)), part)

    def add_noise(exact, scale):  # type: ignore[no-untyped-def]
        return exact + random.laplace(0, scale, exact.shape).round().astype(np.int64)

    with Ledger(config) as ledger:
        ledger.charge([draft(metric, Tally(metric.name, START, cells), sampler=add_noise)], 0)
        del cells, part, values
        publish(ledger, [decode(metric, ledger.release((metric.name, START, 0)))])


def describe(name: str) -> str:
    size, segments, mechanism, keys = CORNERS[name]
    keys = keys | {"mechanism": mechanism, "segments": [f"v{each}" for each in range(segments)]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "values.txt").write_text("\n".join(f"s{each}.example" for each in range(size)))
        lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items() if value)
        demand = demand_of(deploy(Path(folder), {name: lines}, 4).metrics[name])
        cost = measure([sys.executable, "-m", __spec__.name, "--in", folder])
    return (
        f"{name}: {cost.peak_mib:,.0f} MiB and {cost.cpu:.0f} CPU-s; predicted at most "
        f"{demand.memory / 2**20:,.0f} MiB and {demand.seconds:,.0f} CPU-s; "
        f"{'accepted' if demand.is_within_limits else 'refused'}"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in"]:
        decode_and_publish(sys.argv[2])
    else:
        for each in sys.argv[1:] or CORNERS:
            print(describe(each), flush=True)
