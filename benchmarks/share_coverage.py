"""Measures how often the interval of a share holds the true share.

python -m benchmarks.share_coverage [TRIALS]
"""

import sys
from collections.abc import Iterator
from itertools import product

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.unary_encoding import UnaryEncoding
from hushtally.results.decode import decode_cells
from hushtally.results.model import Result
from hushtally.text.render import table

VALUES = ("0", "1", "2", "3", "4")
SHARES = np.array([0.6, 0.25, 0.1, 0.04, 0.01])
_LISTED = VALUES[:2] + VALUES[3:]
MECHANISMS: dict[str, Mechanism] = {
    "randomized_response": RandomizedResponse(local_epsilon=4, values=VALUES),
    "unary_encoding": UnaryEncoding(local_epsilon=4, values=VALUES),
    "local_hashing": LocalHashing(local_epsilon=4, candidates=_LISTED),
    "rappor": Rappor(bits=32, hashes=2, cohorts=8, f=0.25, p=0, q=1, candidates=_LISTED),
    "count_mean_sketch": CountMeanSketch(local_epsilon=4, rows=16, columns=64, candidates=_LISTED),
    "hadamard_sketch": HadamardSketch(local_epsilon=4, rows=16, columns=64, candidates=_LISTED),
    "d_bit_flip": DBitFlip(local_epsilon=4, buckets=5, d=2),
    "heavy_hitters": HeavyHitters(local_epsilon=4, max_length=2, threshold=0.1, cohorts=32),
}


def simulated_results(
    mechanism: Mechanism, reports: int, trials: int, gaussian: bool, segments: int, windows: int
) -> Iterator[Result]:
    """Results for `windows` summed windows, with `reports` in all of them in each segment.

    Gaussian noise has the variance that Laplace noise has at release epsilon 1.
    """
    generator = np.random.default_rng(reports + gaussian)
    held = np.repeat(np.arange(len(VALUES)), (SHARES * reports).round().astype(int))
    scale, size = mechanism.sensitivity, (windows, segments, *mechanism.shape)
    draw = 2.0 * scale**2
    noises = [TallyNoise(windows * draw, 0 if gaussian else draw)] * segments
    header = Result(metric="", mechanism=mechanism.name, window_start="", window_end="")
    names = [f"s{number}" for number in range(segments) if segments > 1]
    for _ in range(trials):
        noise = (
            generator.normal(0, draw**0.5, size) if gaussian else generator.laplace(0, scale, size)
        )
        cells = noise.sum(axis=0).round().astype(np.int64)
        for part in cells:
            mechanism.tally(mechanism.encode(VALUES, held, SimulatedCoins(generator)), part)
        yield decode_cells(header, mechanism, cells, names, noises)


def coverage(mechanism: Mechanism, results: list[Result]) -> Floats:
    """How often the values' intervals hold, and how often the unlisted share's does."""
    truth = dict(zip(VALUES, SHARES, strict=True))
    held = [
        (row.share_low or 0) <= truth[row.value] <= (row.share_high or 0)
        for result in results
        for row in result.estimates
        if row.value in truth
    ]
    unlisted = [
        each.unlisted.low
        <= round(1 - sum(truth.get(row.value, 0) for row in each.estimates if not row.segment), 6)
        <= each.unlisted.high
        for each in results
    ]
    is_open = estimator_for(mechanism).listed != VALUES and mechanism.name != "d_bit_flip"
    return np.array([np.mean(held), np.mean(unlisted) if is_open else np.nan])


def main(trials: int) -> None:
    settings = ((1000, 1, 1), (3000, 1, 1), (30_000, 1, 1), (1000, 2, 7))
    rows = []
    for (name, mechanism), gaussian in product(MECHANISMS.items(), (False, True)):
        row = [name, "Gaussian" if gaussian else "Laplace"]
        for reports, *layout in settings:
            results = simulated_results(mechanism, reports, trials, gaussian, *layout)
            found = coverage(mechanism, list(results))
            row.append(", ".join(f"{each:.1%}" for each in found[np.isfinite(found)]))
        rows.append(row)
    sizes = ("1,000 reports", "3,000", "30,000", "a week in 2 segments of 1,000")
    print(table(("values, unlisted", "noise", *sizes), rows, left=2))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
