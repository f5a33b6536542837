"""Errors that do not average out: remembered noise, and the collisions of fixed hashes."""

import numpy as np
import pytest

from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.parts.tally_kinds import LIST, PLAIN, TallyKind
from hushtally.privacy.noise import ReleaseNoise
from hushtally.results.decode import decode_cells
from hushtally.results.model import Result
from tests.mechanisms.contract import seeded_laplace, tally_of

pytestmark = pytest.mark.slow

HEADER = Result(metric="m", mechanism="", window_start="", window_end="")
WINDOWS = 7


def summed(mechanism, population, seed, windows=WINDOWS):
    """The same clients in every window, at release epsilon 8."""
    generator, scale = np.random.default_rng([seed, 1]), mechanism.sensitivity / 8
    cells = 0
    for _ in range(windows):
        exact = tally_of(mechanism, population, generator, np.random.default_rng([seed, 2]))
        cells += seeded_laplace(generator)(exact, scale)
    draw = ReleaseNoise(scale).variance
    return decode_cells(
        HEADER, mechanism, cells[None], (), [TallyNoise(windows * draw, draw, windows)]
    )


def scores(results, population, windows):
    return np.array(
        [
            [
                (row.raw_count - windows * population.get(row.value, 0)) / row.std_error
                for row in each.estimates
            ]
            for each in results
        ]
    )


def words(count):
    return tuple(f"w{number}" for number in range(count))


def skewed(values, largest):
    return {word: largest // rank for rank, word in enumerate(words(values), 1)}


@pytest.mark.parametrize("gamma", [0, 0.2])
def test_a_rolled_up_mean_of_the_same_clients(gamma):
    mechanism = OneBitMean(local_epsilon=1, maximum=100, steps=5, gamma=gamma)
    rows = [summed(mechanism, {"10": 200, "55": 200}, seed).means[0] for seed in range(800)]
    assert 0.93 <= np.mean([row.low <= 32.5 <= row.high for row in rows]) <= 0.98


@pytest.mark.parametrize("d", [1, 4, 32])
def test_a_rolled_up_histogram_of_the_same_clients(d):
    mechanism, population = DBitFlip(local_epsilon=2, buckets=32, d=d), {"0": 700, "9": 300}
    results = [summed(mechanism, population, seed) for seed in range(60)]
    assert 0.93 <= (abs(scores(results, population, WINDOWS)) <= 1.96).mean() <= 0.97


def test_a_roll_up_with_fixed_hashes():
    mechanism = LocalHashing(local_epsilon=3, cohorts=64, candidates=words(1000))
    population = skewed(200, 2000)
    results = [summed(mechanism, population, seed, 30) for seed in range(3)]
    assert 0.93 <= (abs(scores(results, population, 30)) <= 1.96).mean() <= 0.98


@pytest.mark.parametrize("candidates", [200, 20_000])
@pytest.mark.parametrize(
    ("kind", "size"),
    [
        (LocalHashing, {"cohorts": 16}),
        (CountMeanSketch, {"rows": 16, "columns": 64, "chosen_tally": PLAIN}),
        (HadamardSketch, {"rows": 16, "columns": 256, "chosen_tally": PLAIN}),
    ],
)
def test_large_values_are_taken_out_of_those_they_collide_with(kind, size, candidates):
    mechanism = kind(local_epsilon=4, candidates=words(candidates), **size)
    population = {"w0": 60_000, "w1": 25_000, "w2": 10_000, "w3": 4000, "w4": 1000}
    results = [summed(mechanism, population, seed, 1) for seed in range(4)]
    found = scores(results, population, 1)
    assert (abs(found) <= 1.96).mean() >= 0.93
    assert abs(found[:, :5]).max() < 4
    # Left in the table, the collisions would make the error three times as large or more.
    noise_alone = (
        sum(
            estimator_for(mechanism).variances(
                100_000, ReleaseNoise(mechanism.sensitivity / 8).variance
            )
        )
        ** 0.5
    )
    assert max(each.estimates[-1].std_error for each in results) < 1.3 * noise_alone


@pytest.mark.parametrize("large", ["w0", "unlisted"])
@pytest.mark.parametrize("kind", [CountMeanSketch, HadamardSketch])
def test_a_tally_of_candidates_allows_for_collisions(kind, large):
    mechanism = kind(
        local_epsilon=4, rows=64, columns=16, candidates=words(100), chosen_tally=TallyKind(LIST)
    )
    population = {large: 30_000, "w1": 3000}
    results = [summed(mechanism, population, seed, 1) for seed in range(3)]
    assert (abs(scores(results, population, 1)) <= 1.96).mean() >= 0.93
