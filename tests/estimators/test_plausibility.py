"""Floods get a warning, and honest clients get none."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.plausibility import Sum, is_outside
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.parts.tally_kinds import LIST, PLAIN, TallyKind
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.unary_encoding import UnaryEncoding
from hushtally.privacy.noise import ReleaseNoise
from tests.mechanisms.contract import metric_of, publish, tally_of

VALUES = tuple("01234567")
RAPPOR = {"f": 0.5, "p": 0.25, "q": 0.75}
SKETCH = {"local_epsilon": 2, "columns": 16, "rows": 16, "candidates": VALUES}
REMEMBERING = [
    Rappor(values=VALUES, **RAPPOR),
    Rappor(bits=16, hashes=2, cohorts=4, candidates=VALUES, **RAPPOR),
    DBitFlip(local_epsilon=2, buckets=8, d=3),
    OneBitMean(local_epsilon=1, maximum=7),
]
MECHANISMS = [
    *REMEMBERING,
    RandomizedResponse(local_epsilon=2, values=VALUES),
    UnaryEncoding(local_epsilon=2, values=VALUES),
    LocalHashing(local_epsilon=2, cohorts=16, candidates=VALUES),
    HeavyHitters(local_epsilon=2, max_length=1, threshold=0.1, cohorts=16),
    *(
        kind(chosen_tally=tally, **SKETCH)
        for kind in (CountMeanSketch, HadamardSketch)
        for tally in (PLAIN, TallyKind(LIST))
    ),
]


def name_of(mechanism):
    return mechanism.name


def alarms(mechanism, cells, epsilon="1", seed=0, **more):
    result = publish(metric_of(mechanism, epsilon, **more), cells, np.random.default_rng(seed))
    return [each for each in result.warnings if "honest" in each]


@pytest.mark.parametrize("mechanism", MECHANISMS, ids=name_of)
def test_honest_clients_get_no_warning_even_if_all_hold_one_value(mechanism):
    random = np.random.default_rng(1)
    for population in ({"0": 0}, {"0": 3}, {"0": 20_000}, {"7": 20_000}, dict.fromkeys(VALUES, 99)):
        cells = tally_of(mechanism, population, random)[None]
        for seed, epsilon in enumerate(("0.01", "1", "1000")):
            assert not alarms(mechanism, cells, epsilon, seed)


@pytest.mark.parametrize("mechanism", REMEMBERING, ids=name_of)
def test_remembered_noise_is_allowed_for(mechanism):
    repeated = 5000 * tally_of(mechanism, {"0": 20}, np.random.default_rng(1))[None]
    assert not alarms(mechanism, repeated, "10000", max_reports_per_client=5000)
    assert alarms(mechanism, repeated)


@pytest.mark.parametrize("mechanism", MECHANISMS, ids=name_of)
def test_a_flood_of_one_report_gets_a_warning(mechanism):
    random = np.random.default_rng(1)
    honest = tally_of(mechanism, dict.fromkeys(VALUES, 500), random)
    assert alarms(mechanism, (honest + 70_000 * tally_of(mechanism, {"0": 1}, random))[None])


def test_a_few_reports_of_all_ones_are_found_in_their_segment():
    mechanism = UnaryEncoding(local_epsilon=2, values=VALUES)
    random = np.random.default_rng(1)
    large, small = (tally_of(mechanism, {"0": size}, random) for size in (500_000, 2000))
    [warning] = alarms(mechanism, np.stack([large, small + 400]), "9", segments=("a", "b"))
    assert "in segment 'b', the reports have too many or too few bits set" in warning


@pytest.mark.parametrize(
    "mechanism",
    [
        LocalHashing(local_epsilon=1, candidates=VALUES),
        HadamardSketch(**SKETCH | {"columns": 256, "chosen_tally": PLAIN}),
    ],
    ids=name_of,
)
def test_reports_that_skip_the_randomization_get_a_warning(mechanism, monkeypatch):
    coins, fresh = SimulatedCoins(np.random.default_rng(1)), np.random.default_rng(2).random
    # The coin that decides on a lie is the second for hashing, and the third for the sketch.
    draws = [fresh(20_000) for _ in range(3)]
    draws[1 if isinstance(mechanism, LocalHashing) else 2] = np.ones(20_000)
    monkeypatch.setattr(SimulatedCoins, "fresh", lambda *_: draws.pop(0))
    cells = np.zeros(mechanism.shape, np.int64)
    mechanism.tally(mechanism.encode(["0"], np.zeros(20_000, np.int64), coins), cells)
    [warning] = alarms(mechanism, cells[None], "10")
    assert "more reports support one value" in warning


@pytest.mark.parametrize("scale", [0.05, 1, 30])
@pytest.mark.parametrize(
    ("clients", "rate", "repeats"), [(0, 0.5, 1), (900, 0.001, 1), (300, 0.3, 7)]
)
def test_the_exact_chance_of_passing_one_bound_is_small_enough(scale, clients, rate, repeats):
    noise = replace(TallyNoise.of(ReleaseNoise(scale)), repeats=repeats)
    trials = Sum(amount=clients * repeats, squares=0, weight=0)
    first = next(
        hits for hits in range(10_000) if is_outside(Sum(amount=hits), trials, (0, rate), noise)
    )
    ones = np.arange(clients + 1)
    needed, ratio = first - ones * repeats, np.exp(-1 / scale)
    noise_reaches = np.where(needed > 0, ratio ** needed.clip(0) / (1 + ratio), 1)
    assert stats.binom.pmf(ones, clients, rate) @ noise_reaches < 1e-6 / 2**31
