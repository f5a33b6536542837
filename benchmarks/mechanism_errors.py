"""Each mechanism's error on one population, and the sketches' at smaller sizes.

python -m benchmarks.mechanism_errors
"""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.base.value_lists import read_population
from hushtally.base.windows import Windows
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Budget, Metric
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.hadamard_sketch import HadamardSketchEstimator
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.parts.tally_kinds import LIST, PLAIN, TallyKind
from hushtally.mechanisms.registry import mechanism_class
from hushtally.mechanisms.sketch import Sketch
from hushtally.mechanisms.unary_encoding import UnaryEncoding
from hushtally.planning.forecast import expected_errors
from hushtally.privacy.noise import ReleaseNoise
from hushtally.text.render import table

POPULATIONS = Path(__file__).resolve().parents[2] / "shared/populations"
CLIENTS, SEEDS, STEP = 100_000, 10, 20_000
DRAWS = 8  # of the release noise, for each exact tally
SHARED_DRAWS = 400  # where the one draw in the count of reports is half of every value's error


def commonest(name: str, most: int | None = None) -> tuple[tuple[str, ...], Floats]:
    """The values, and their shares among those kept."""
    population = read_population(POPULATIONS / f"{name}.csv")
    values = tuple(sorted(population, key=lambda value: -population[value])[:most])
    counts = np.array([population[value] for value in values], np.float64)
    return values, counts / counts.sum()


def metric_of(mechanism: Mechanism, cap: int = 1) -> Metric:
    return RecordedMetric.assumed(
        Metric(
            name="words",
            mechanism=mechanism,
            windows=Windows(start=0, length=86_400, lateness=0),
            budget="all",
            budget_terms=Budget(epsilon=Decimal(1000)),
            release_epsilon=Decimal(1),
            max_reports_per_client=cap,
        )
    )


def tallies_of(
    mechanisms: Sequence[Mechanism],
    values: Sequence[str],
    held: Ints,
    generator: np.random.Generator,
) -> list[Ints]:
    """The same reports, summed by mechanisms that differ only in their kind of tally."""
    coins = SimulatedCoins(generator)
    parts = [
        vars(mechanisms[0].encode(values, held[first : first + STEP], coins)).values()
        for first in range(0, len(held), STEP)
    ]
    reports = Payloads(*map(np.concatenate, zip(*parts, strict=True)))
    tallies = [np.zeros(each.shape, np.int64) for each in mechanisms]
    for mechanism, cells in zip(mechanisms, tallies, strict=True):
        mechanism.tally(reports, cells)
    return tallies


def tally_of(
    mechanism: Mechanism, values: Sequence[str], held: Ints, generator: np.random.Generator
) -> Ints:
    return tallies_of([mechanism], values, held, generator)[0]


def rms(errors: Floats) -> float:
    return math.sqrt(np.mean(np.square(errors)))


def counts_from(
    mechanism: Mechanism, cells: Ints, drawn: ReleaseNoise, values: Sequence[str]
) -> Floats:
    """A row of raw counts for each of several releases of one exact tally."""
    estimator, noise = estimator_for(mechanism), TallyNoise.of(drawn)
    shares_noise = isinstance(mechanism, UnaryEncoding) or mechanism.tally_kind == TallyKind(LIST)
    draws = SHARED_DRAWS if shares_noise else DRAWS
    tallies = (drawn.add_to(cells) for _ in range(draws)) if drawn.scale else [cells]
    return np.array(
        [estimator.estimate_part(each.astype(float), noise, values).raw for each in tallies]
    )


def before_and_after(
    mechanism: Mechanism, cells: Ints, values: Sequence[str], cap: int = 1
) -> list[Floats]:
    """Raw counts, without a release and with releases at epsilon 1."""
    noises = ReleaseNoise(0), ReleaseNoise.for_metric(metric_of(mechanism, cap))
    return [counts_from(mechanism, cells, each, values) for each in noises]


def settings(words: tuple[str, ...]) -> list[Mechanism]:
    local, listed = {"local_epsilon": 4}, {"candidates": words}
    # With one hash, these RAPPOR rates give local epsilon 4.
    rappor = {"bits": 128, "cohorts": 16, "f": 2 / (1 + math.exp(2)), "p": 0, "q": 1}
    keys = {
        "randomized_response": local | {"values": words},
        "subset_selection": local | {"values": words},
        "unary_encoding": local | {"values": words},
        "local_hashing": local | listed | {"cohorts": 256},
        "rappor": listed | rappor,
        "count_mean_sketch": local | listed | {"columns": 128, "rows": 256},
        "hadamard_sketch": local | listed | {"columns": 256, "rows": 64, "chosen_tally": PLAIN},
        "d_bit_flip": local | {"buckets": len(words), "d": 32},
        "heavy_hitters": local | {"max_length": 10, "threshold": 0.01, "cohorts": 64},
    }
    return [mechanism_class(name)(**each) for name, each in keys.items()]


def choices() -> Iterator[list[str]]:
    words, shares = commonest("english-words", 256)
    numbers = [str(rank) for rank in range(len(words))]
    for mechanism in settings(words):
        values, errors = numbers if mechanism.name == "d_bit_flip" else words, []
        for seed in range(SEEDS):
            generator = np.random.default_rng(seed)
            held = generator.choice(len(words), CLIENTS, p=shares)
            cells = tally_of(mechanism, values, held, generator)
            truth = np.bincount(held, minlength=len(words))
            errors.append([each - truth for each in before_and_after(mechanism, cells, values)])
        by_column = zip(*errors, strict=True)
        yield [mechanism.name, *(f"{rms(np.array(each)):,.0f}" for each in by_column)]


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
        sketch = kind(local_epsilon=epsilon, chosen_tally=PLAIN, **sizes)
        metric = metric_of(sketch, cap)
        expected, generator = expected_errors(metric, clients), np.random.default_rng(0)
        truth = generator.multinomial(clients, shares)
        cells = draw_sketch(sketch, keys_of(words), truth, generator)
        counts = before_and_after(sketch, cells, sketch.candidates, cap)
        errors = [each - truth[:listed] for each in counts]
        figures = epsilon, cap, columns, rows, expected.local, expected.total, *map(rms, errors)
        yield [sketch.name, *(f"{each:,.0f}" for each in figures)]


if __name__ == "__main__":
    print(table(["mechanism", "before", "after"], choices(), 1), flush=True)
    header = "mechanism epsilon cap columns rows expected_before expected_after before after"
    print(table(header.split(), smaller_sketches(), 1))
