"""Each tally that is tuned for speed gives the integers that its plain definition gives."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hadamard

from hushtally.base.hashing import buckets_of, keys_of
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts import list_tallies
from hushtally.mechanisms.parts.hadamard import transformed
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.parts.tally_kinds import TallyKind
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.sampled_flags import SampledFlags
from tests.mechanisms.contract import worst_report

SEEDED = settings(derandomize=True, deadline=None, max_examples=25, database=None)
SEEDS = st.integers(0, 2**32)
WORDS = tuple(f"v{number}" for number in range(70))
LISTS = [
    CountMeanSketch(local_epsilon=4, columns=320, rows=300, candidates=WORDS),
    CountMeanSketch(local_epsilon=4, columns=21, rows=16, candidates=WORDS[:1]),
    HadamardSketch(local_epsilon=4, columns=128, rows=16, candidates=WORDS),
    HadamardSketch(local_epsilon=4, columns=2, rows=300, candidates=WORDS),
    LocalHashing(local_epsilon=4, cohorts=300, candidates=WORDS),
    Rappor(bits=20, hashes=3, cohorts=40, candidates=WORDS, f=0.5, p=0.5, q=0.75),
]


def any_reports(layout, count, seed):
    """Valid reports, spread evenly or crowded, in the types that the parser gives."""
    generator = np.random.default_rng(seed)

    def below(limit):
        crowding = generator.choice([1, 5, 1000])
        return (generator.random(count) ** crowding * limit).astype(np.uint32)

    bits = generator.random((count, layout.bits)) < generator.choice([0, 0.5, 0.5, 1])
    return Payloads.of(
        count, cohort=below(layout.cohorts), index=below(layout.positions), bits=bits
    )


def scores_by_report(mechanism, reports):
    """What each report adds to each candidate's cell."""
    cohort = reports.cohort.astype(np.int64)
    signs = 2 * reports.unpacked(mechanism.layout.bits).astype(np.int64) - 1
    if isinstance(mechanism, Rappor):
        bits = mechanism.candidate_bits[:, cohort]
        return signs[np.arange(len(reports))[:, None], bits].sum(axis=2).T
    keys = keys_of(mechanism.candidates)
    if isinstance(mechanism, LocalHashing):
        buckets = buckets_of(keys, cohort[:, None], mechanism.response.buckets)
        return buckets == reports.index[:, None]
    if isinstance(mechanism, HadamardSketch):
        signs = signs * hadamard(mechanism.columns)[reports.index]
    return np.take_along_axis(signs, buckets_of(keys, cohort[:, None], mechanism.columns), axis=1)


def assert_list_is_plain(mechanism, reports):
    mechanism = mechanism.with_tally(TallyKind.parse("list:3"))
    cells = np.ones(mechanism.shape, np.int64)
    mechanism.tally(reports, cells)
    expected = [*scores_by_report(mechanism, reports).sum(axis=0), 3 * len(reports)]
    assert (cells - 1).tolist() == expected


@pytest.mark.parametrize("mechanism", LISTS, ids=lambda each: each.name)
@SEEDED
@given(st.sampled_from([0, 1, 9, 127, 128, 700, 3000]), st.sampled_from([50, 500, 1 << 15]), SEEDS)
def test_a_list_holds_the_sum_of_each_reports_scores(mechanism, count, step, seed):
    with pytest.MonkeyPatch.context() as patch:  # so that small lists also take several steps
        patch.setattr(list_tallies, "_HASHES_PER_STEP", step)
        patch.setattr(list_tallies, "_CELLS_PER_STEP", 16 * step)
        assert_list_is_plain(mechanism, any_reports(mechanism.layout, count, seed))


@pytest.mark.parametrize("mechanism", LISTS, ids=lambda each: each.name)
@pytest.mark.parametrize("count", [127, 128, 255, 256, 32_767, 32_768])
def test_equal_reports_overflow_no_narrow_sum(mechanism, count):
    mechanism = replace(mechanism, candidates=WORDS[:3]).with_tally(TallyKind.parse("list:3"))
    assert_list_is_plain(mechanism, worst_report(mechanism).take(np.zeros(count, np.int64)))


@settings(SEEDED, max_examples=80)
@given(
    st.sampled_from([0, 1, 15, 16, 255, 256, 600, 2000]),
    st.sampled_from([1, 2, 16, 257, 3000]),
    st.sampled_from([1, 8, 9, 64, 128, 257, 320, 520]),
    st.sampled_from("CF"),
    SEEDS,
)
def test_signs_add_up_as_they_do_unpacked(count, cohorts, bits, order, seed):
    reports = any_reports(Layout(cohorts=cohorts, bits=bits), count, seed)
    cells, expected = np.ones((2, cohorts, bits + 1), np.int64)
    replace(reports, bits=np.asarray(reports.bits, order=order)).add_signs(cells)
    signs = 2 * reports.unpacked(bits).astype(np.int64) - 1
    np.add.at(expected, reports.cohort, np.column_stack([signs, np.ones(count, np.int64)]))
    assert (cells == expected).all()


@pytest.mark.parametrize("bits", [200, 300])
@pytest.mark.parametrize("count", [255, 256, 511])
def test_rows_of_ones_overflow_no_byte(count, bits):
    cells = np.zeros((1, bits + 1), np.int64)
    Payloads.of(count, bits=np.ones((count, bits), np.bool_)).add_signs(cells)
    assert (cells == count).all()


@pytest.mark.parametrize(
    "mechanism",
    [
        LocalHashing(local_epsilon=2, cohorts=16),
        HeavyHitters(local_epsilon=2, cohorts=16, max_length=3, threshold=0.1),
        SampledFlags(local_epsilon=2, values=WORDS),
    ],
    ids=lambda each: each.name,
)
@SEEDED
@given(st.integers(0, 300), st.sampled_from("CF"), SEEDS)
def test_a_table_counts_each_answer(mechanism, count, order, seed):
    layout = mechanism.layout
    reports, cells = any_reports(layout, count, seed), np.zeros(mechanism.shape, np.int64, order)
    mechanism.tally(reports, cells)
    expected = np.zeros((layout.cohorts, layout.positions, 2**layout.bits), np.int64)
    for cohort, index, bits in zip(reports.cohort, reports.index, reports.bits, strict=True):
        expected[cohort, index, bits.sum()] += 1
    assert cells.ravel().tolist() == expected.ravel().tolist()


@SEEDED
@given(st.integers(2, 200), st.sampled_from([0.1, 1, 5]), st.integers(1, 200), SEEDS)
def test_a_histogram_counts_each_index_at_its_level(buckets, epsilon, count, seed):
    mechanism = Histogram(local_epsilon=epsilon, minimum=0, maximum=9, buckets=buckets)
    generator = np.random.default_rng(seed)
    held = generator.integers(3, size=count)
    reports = mechanism.encode(["0", "4", "9"], held, SimulatedCoins(generator))
    cells, expected = np.ones((2, *mechanism.shape), np.int64)
    mechanism.tally(reports, cells)
    for level, indexes in zip(reports.cohort, reports.indexes, strict=True):
        expected[level * buckets + indexes[: mechanism.levels[level].size]] += 1
    assert (cells == expected).all()


@pytest.mark.parametrize("columns", [2, 32, 64, 1024, 2048])
def test_the_transform_is_the_product_with_the_whole_matrix(columns):
    table = np.random.default_rng(0).integers(-(10**9), 10**9, (3, columns))
    assert (transformed(table.astype(float)) == table @ hadamard(columns)).all()


@pytest.mark.parametrize("buckets", [1, 2, 3, 56, 1024, 1 << 20, 1 << 31, 1 << 32])
def test_the_hash_is_the_same_in_plain_integers(buckets):
    def plain(key, number):
        mixed = (key + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
        return ((mixed ^ mixed >> 31) >> 32) * buckets >> 32

    keys, numbers = keys_of(WORDS), [0, 1, 65_535]
    expected = [[plain(key, number) for key in keys.tolist()] for number in numbers]
    assert buckets_of(keys, np.array(numbers)[:, None], buckets).tolist() == expected
