"""What is particular to each kind of tally, and how `tally` chooses among them."""

import pickle
from dataclasses import replace
from decimal import Decimal
from itertools import product

import numpy as np
import pytest

from hushtally.config.derived import with_tally_setting
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.tails import detect
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.parts.tally_kinds import PLAIN, TallyKind
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.unary_encoding import UnaryEncoding
from hushtally.planning.forecast import expected_errors
from tests.mechanisms.contract import metric_of, tally_of, worst_report

WORDS = tuple(f"v{number}" for number in range(256))
NOISE = {"f": 0.25, "p": 0.1, "q": 0.9}
UNARY = UnaryEncoding(local_epsilon=4, values=WORDS)
BASIC = Rappor(values=WORDS, **NOISE)
HASHING = LocalHashing(local_epsilon=4, cohorts=256, candidates=WORDS)
BLOOM = Rappor(bits=128, hashes=2, cohorts=16, candidates=WORDS, **NOISE)
SKETCH = CountMeanSketch(local_epsilon=4, columns=128, rows=256, candidates=WORDS)
HADAMARD = HadamardSketch(local_epsilon=4, columns=256, rows=64, candidates=WORDS)
PREFIXES = HeavyHitters(local_epsilon=4, max_length=4, threshold=0.01)
LISTS = [HASHING, BLOOM, SKETCH, HADAMARD]


def of_kind(mechanism, kind, **changes):
    return replace(mechanism, **changes).with_tally(TallyKind.parse(kind))


def named(mechanism):
    return f"{mechanism.name}-{mechanism.tally_kind}"


def chosen(mechanism, setting="least_noise", delta=Decimal("1e-6")):
    return with_tally_setting(metric_of(mechanism, delta=delta), setting)


def tally(mechanism, reports):
    cells = np.zeros(mechanism.shape, np.int64)
    mechanism.tally(reports, cells)
    return cells


@pytest.mark.parametrize(
    "mechanism",
    [
        of_kind(UNARY, "clipped:3", values=WORDS[:9]),
        of_kind(BASIC, "clipped:1", values=WORDS[:4]),
        of_kind(HASHING, "counted:9", local_epsilon=1, cohorts=16),
        of_kind(HASHING, "list:2", local_epsilon=2, cohorts=32),
        of_kind(PREFIXES, "counted:4", local_epsilon=1, cohorts=16),
        of_kind(BLOOM, "list:3", bits=4, hashes=3, cohorts=4),
        of_kind(SKETCH, "list:4", columns=4, rows=16),
        of_kind(HADAMARD, "list:4", columns=4, rows=16),
        of_kind(HADAMARD, "list", columns=4, rows=16),
    ],
    ids=named,
)
def test_the_sensitivities_are_the_largest_moves_of_all_possible_reports(mechanism):
    layout = mechanism.layout
    fields = range(layout.cohorts), range(layout.positions), *[(0, 1)] * layout.bits
    every = np.array(list(product(*fields)))
    reports = Payloads.of(len(every), cohort=every[:, 0], index=every[:, 1], bits=every[:, 2:] > 0)
    moves = np.array([tally(mechanism, reports.take([row])).ravel() for row in range(len(every))])
    assert abs(moves).sum(axis=1).max() == mechanism.sensitivity
    assert (moves**2).sum(axis=1).max() == mechanism.squared_sensitivity


@pytest.mark.parametrize("mechanism", LISTS, ids=named)
def test_a_list_summed_by_cohort_equals_one_summed_in_small_batches(mechanism):
    many = {"cohorts": 600} if isinstance(mechanism, LocalHashing | Rappor) else {"rows": 600}
    mechanism, generator = of_kind(mechanism, "list:3", **many), np.random.default_rng(0)
    reports = mechanism.encode(WORDS, generator.integers(9, size=9000), SimulatedCoins(generator))
    batches = (reports.take(slice(first, first + 100)) for first in range(0, 9000, 100))
    assert (tally(mechanism, reports) == sum(tally(mechanism, each) for each in batches)).all()


@pytest.mark.parametrize(
    ("mechanism", "least", "without_list"),
    [
        (UNARY, "clipped", "clipped"),
        (BASIC, "clipped", "clipped"),
        (HASHING, "list", "counted"),
        (BLOOM, "list", "plain"),
        (SKETCH, "list", "plain"),
        (HADAMARD, "list", "plain"),
        (PREFIXES, "counted", "counted"),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_the_setting_chooses_the_kind(mechanism, least, without_list):
    best = chosen(mechanism)
    assert best.mechanism.tally_kind.name == least
    assert best.mechanism.fingerprint == mechanism.fingerprint
    assert chosen(mechanism, "open").mechanism.tally_kind.name == without_list
    if least != "counted":  # which gives up a little of each count for a much better total
        plain = replace(best, mechanism=mechanism.with_tally(PLAIN))
        assert expected_errors(best, 100_000).total < expected_errors(plain, 100_000).total


def test_there_is_no_list_without_candidates_or_with_too_few_cohorts():
    for each in (HASHING, BLOOM):
        assert not chosen(replace(each, candidates=())).mechanism.tally_kind.fixes_list
    assert chosen(replace(BLOOM, cohorts=1, candidates=WORDS[:50])).mechanism.tally_kind == PLAIN


def test_a_client_can_load_a_sketch_whose_cells_would_not_fit():
    emoji = replace(SKETCH, columns=1024, rows=65_536)
    assert chosen(emoji).mechanism.tally_kind.fixes_list
    assert chosen(replace(emoji, candidates=())).mechanism.fingerprint == emoji.fingerprint


@pytest.mark.parametrize(
    "mechanism", [*LISTS, replace(SKETCH, columns=16, rows=16)], ids=lambda each: each.name
)
def test_a_list_allows_for_collisions_with_an_unlisted_value(mechanism):
    mechanism, generator = of_kind(mechanism, "list:4"), np.random.default_rng(1)
    estimator, truth = estimator_for(mechanism), np.append(10_000, np.zeros(255))
    within, false = [], 0
    for trial in range(6):
        cells = tally_of(mechanism, {"v0": 10_000, f"other{trial}": 10_000}, generator)
        found = estimator.estimate(cells.astype(float), TallyNoise())
        within.append(abs(found.raw - truth) <= 1.96 * found.std_error)
        detected = detect(found, TallyNoise())
        assert detected[0]
        false += detected[1:].sum()
        assert not [*estimator.anomalies(cells.astype(float), TallyNoise(), found)]
    assert np.mean(within) >= 0.93
    assert false <= 6  # of 1,530 absent values


@pytest.mark.parametrize("mechanism", [UNARY, BASIC, *LISTS, PREFIXES], ids=named)
def test_a_flood_of_one_report_is_noticed(mechanism):
    mechanism, generator = chosen(mechanism).mechanism, np.random.default_rng(2)
    estimator, honest = estimator_for(mechanism), tally_of(mechanism, {"v0": 5000}, generator)
    flood = tally(mechanism, worst_report(mechanism).take(np.zeros(50_000, np.int64)))
    for cells, is_forged in ((honest * 1.0, False), (honest + flood * 1.0, True)):
        found = estimator.estimate_part(cells, TallyNoise(), WORDS)
        assert bool([*estimator.anomalies(cells, TallyNoise(), found)]) == is_forged


@pytest.mark.parametrize(
    "mechanism", [of_kind(BASIC, "clipped:55"), of_kind(BLOOM, "list:4")], ids=named
)
def test_error_bars_allow_for_remembered_noise(mechanism):
    generator, scores = np.random.default_rng(3), []
    for seed in range(5):
        cells = sum(
            tally_of(mechanism, {"v0": 1000}, generator, np.random.default_rng(seed))
            for _ in range(8)
        )
        found = estimator_for(mechanism).estimate(cells.astype(float), TallyNoise(repeats=8))
        scores.append((found.raw / found.std_error)[1:])
    assert 0.8 < np.sqrt(np.mean(np.square(scores))) < 1.1


@pytest.mark.parametrize("mechanism", LISTS, ids=named)
def test_unpickled_copies_share_their_candidates(mechanism):
    one, other = (pickle.loads(pickle.dumps(mechanism)) for _ in range(2))
    assert one == other == mechanism
    assert all(a is b for a, b in zip(one.candidates, other.candidates, strict=True))
