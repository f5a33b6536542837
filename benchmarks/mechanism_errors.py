"""Each mechanism's error on one population, and the sketches' at smaller sizes.

python -m benchmarks.mechanism_errors
"""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.csv_files import read_population
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.base.windows import Windows
from hushtally.config.model import Metric
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.hadamard_sketch import HadamardSketchEstimator
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.registry import mechanism_class
from hushtally.mechanisms.sketch import Sketch
from hushtally.planning.forecast import expected_errors
from hushtally.privacy.noise import ReleaseNoise
from hushtally.results.render import table

POPULATIONS = Path(__file__).resolve().parents[2] / "shared/populations"
CLIENTS, SEEDS, STEP = 100_000, 5, 20_000


def commonest(name: str, most: int | None = None) -> tuple[tuple[str, ...], Floats]:
    """The values, and their shares among those kept."""
    population = read_population(POPULATIONS / f"{name}.csv")
    values = tuple(sorted(population, key=lambda value: -population[value])[:most])
    counts = np.array([population[value] for value in values], np.float64)
    return values, counts / counts.sum()


def tally_of(
    mechanism: Mechanism, values: Sequence[str], held: Ints, generator: np.random.Generator
) -> Ints:
    cells, coins = np.zeros(mechanism.shape, np.int64), SimulatedCoins(generator)
    for first in range(0, len(held), STEP):
        mechanism.tally(mechanism.encode(values, held[first : first + STEP], coins), cells)
    return cells


def rms(errors: Floats) -> float:
    return math.sqrt(np.mean(np.square(errors)))


def before_and_after(
    mechanism: Mechanism, cells: Ints, values: Sequence[str], cap: int = 1
) -> Floats:
    """Raw counts, without and with a release at epsilon 1."""
    scale = float(mechanism.sensitivity * cap)
    tallies = (
        (cells, TallyNoise()),
        (ReleaseNoise(scale).add_to(cells), TallyNoise.of(ReleaseNoise(scale))),
    )
    return np.array(
        [
            estimator_for(mechanism).estimate_part(each.astype(float), noise, values).raw
            for each, noise in tallies
        ]
    )


def choices() -> Iterator[list[str]]:
    words, shares = commonest("english-words", 256)
    numbers = [str(rank) for rank in range(len(words))]
    local, listed = {"local_epsilon": 4}, {"candidates": words}
    # With one hash, these RAPPOR rates give local epsilon 4.
    rappor = {"bits": 128, "cohorts": 16, "f": 2 / (1 + math.exp(2)), "p": 0, "q": 1}
    settings = {
        "randomized_response": local | {"values": words},
        "unary_encoding": local | {"values": words},
        "local_hashing": local | listed | {"cohorts": 256},
        "rappor": listed | rappor,
        "count_mean_sketch": local | listed | {"columns": 128, "rows": 256},
        "hadamard_sketch": local | listed | {"columns": 256, "rows": 64},
        "d_bit_flip": local | {"buckets": len(words), "d": 32},
        "heavy_hitters": local | {"max_length": 10, "threshold": 0.01, "cohorts": 64},
    }
    for name, keys in settings.items():
        mechanism, errors = mechanism_class(name)(**keys), []
        values = numbers if name == "d_bit_flip" else words
        for seed in range(SEEDS):
            generator = np.random.default_rng(seed)
            held = generator.choice(len(words), CLIENTS, p=shares)
            counts = before_and_after(
                mechanism, tally_of(mechanism, values, held, generator), values
            )
            errors.append(counts - np.bincount(held, minlength=len(words)))
        yield [name, *(f"{rms(each):,.0f}" for each in np.swapaxes(errors, 0, 1))]


def draw_sketch(sketch: Sketch, keys: Ints, truth: Ints, generator: np.random.Generator) -> Ints:
    """A tally of cells, drawn by row and column instead of by client."""
    rows, columns, left = sketch.rows, sketch.columns, truth.copy()
    hashed = np.zeros((rows, columns), np.int64)
    for row in range(rows):
        here = generator.binomial(left, 1 / (rows - row))
        left -= here
        hashed[row] = np.bincount(buckets_of(keys, np.array([row]), columns), here, columns)
    sizes = hashed.sum(axis=1, keepdims=True)
    if isinstance(sketch, CountMeanSketch):
        flip = 1 / (1 + math.exp(sketch.local_epsilon / 2))
        ones = generator.binomial(hashed, 1 - flip) + generator.binomial(sizes - hashed, flip)
        return np.hstack([2 * ones - sizes, sizes])
    # The transform is its own inverse. Drawing with replacement errs towards more noise.
    mean_sign = HadamardSketchEstimator(sketch).to_signs(np.append(hashed / sizes, 0))[0]
    sent = generator.multinomial(sizes[:, 0], np.full(columns, 1 / columns))
    ones = generator.binomial(sent, (1 + mean_sign * math.tanh(sketch.local_epsilon / 2)) / 2)
    return np.append(2 * ones - sent, sizes.sum())


def smaller_sketches(clients: int = 10_000_000) -> Iterator[list[str]]:
    words, shares = commonest("english-words")
    for kind, epsilon, columns, rows, listed, cap in (
        (CountMeanSketch, 4, 128, 256, 2600, 1),
        (CountMeanSketch, 4, 64, 256, 2600, 2),
        (CountMeanSketch, 8, 32, 512, 2600, 2),
        (HadamardSketch, 4, 4096, 64, 50_000, 1),
    ):
        sizes = {"columns": columns, "rows": rows, "candidates": words[:listed]}
        sketch = kind(local_epsilon=epsilon, noise_on="cells", **sizes)
        metric = Metric(
            name="words",
            mechanism=sketch,
            windows=Windows(start=0, length=86_400, lateness=0),
            budget="all",
            release_epsilon=Decimal(1),
            max_reports_per_client=cap,
        )
        expected, generator = expected_errors(metric, clients), np.random.default_rng(0)
        truth = generator.multinomial(clients, shares)
        cells = draw_sketch(sketch, keys_of(words), truth, generator)
        errors = before_and_after(sketch, cells, sketch.candidates, cap) - truth[:listed]
        figures = epsilon, cap, columns, rows, expected.local, expected.total, *map(rms, errors)
        yield [sketch.name, *(f"{each:,.0f}" for each in figures)]


if __name__ == "__main__":
    print(table(["mechanism", "before", "after"], choices(), 1), flush=True)
    header = "mechanism epsilon cap columns rows expected_before expected_after before after"
    print(table(header.split(), smaller_sketches(), 1))
