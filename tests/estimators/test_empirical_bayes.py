"""The default RAPPOR decoder, on seeded draws."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rappor_accuracy import Score, decode, draw_cells, load_case
from hushtally.mechanisms.rappor import DECODERS, Rappor
from tests.support.deployment import needs_shared

WORDS = tuple(f"v{number}" for number in range(40))
RAPPOR = Rappor(bits=16, hashes=2, cohorts=16, f=0.25, p=0.25, q=0.75, candidates=WORDS)
TRUTH = {word: 60_000 // rank for rank, word in enumerate(WORDS[:10], 1)}
both_decoders = pytest.mark.parametrize("decoder", DECODERS)


def cells_of(mechanism=RAPPOR, truth=TRUTH, seed=0):
    return draw_cells(mechanism, truth, np.random.default_rng(seed))


def test_more_candidates_than_equations_keep_honest_errors_and_beat_the_plain_fit():
    many = replace(RAPPOR, candidates=tuple(f"v{number}" for number in range(600)))
    draws = [cells_of(seed=seed) for seed in range(4)]
    ours = [Score.of(decode(many, cells), TRUTH) for cells in draws]
    plain = [
        Score.of(decode(replace(many, decoder="least_squares"), cells), TRUTH) for cells in draws
    ]
    assert 0.93 <= sum(each.covered for each in ours) / 2400 <= 0.97
    assert [each.true_found for each in ours] == [10] * 4
    assert sum(each.error for each in ours) < 0.7 * sum(each.error for each in plain)


@both_decoders
def test_a_wrong_list_is_warned_of_and_a_right_one_is_not(decoder):
    mechanism, cells = replace(RAPPOR, decoder=decoder), cells_of()
    assert decode(mechanism, cells).warnings == ()
    wrong = decode(replace(mechanism, candidates=tuple(f"w{n}" for n in range(20))), cells)
    assert "do not explain the data" in wrong.warnings[0]
    assert not any(row.detected for row in wrong.estimates)
    assert wrong.unlisted.high == 1


@both_decoders
def test_the_unlisted_share_is_that_of_the_missing_values(decoder):
    tail = {f"rare{number}": 40 for number in range(1000)}
    result = decode(replace(RAPPOR, decoder=decoder), cells_of(truth=TRUTH | tail))
    share = 40_000 / (40_000 + sum(TRUTH.values()))
    assert share - 0.1 < result.unlisted.low < share < result.unlisted.high < share + 0.1


@both_decoders
def test_empty_cohorts_and_a_single_candidate(decoder):
    cells = cells_of(truth={"v0": 80_000})
    cells[4:] = 0
    (row,) = decode(replace(RAPPOR, candidates=("v0",), decoder=decoder), cells).estimates
    assert row.detected
    assert row.raw_count == pytest.approx(cells[:, -1].sum(), abs=4 * row.std_error)
    assert row.std_error < 500


@both_decoders
def test_candidates_with_the_same_bits_are_named_and_not_detected(decoder):
    mechanism = Rappor(bits=8, cohorts=1, f=0.25, p=0.25, q=0.75, decoder=decoder)
    bits = mechanism.bloom_bits(WORDS, [0] * len(WORDS))[:, 0].tolist()
    twin = WORDS[bits.index(bits[0], 1)]
    other = next(word for word, bit in zip(WORDS, bits, strict=True) if bit != bits[0])
    mechanism = replace(mechanism, candidates=("v0", twin, other))
    result = decode(mechanism, cells_of(mechanism, {"v0": 9000, other: 9000}))
    assert result.warnings[0].startswith(f"'v0', '{twin}' set the same bits")
    assert [row.detected for row in result.estimates] == [False, False, True]
    first, second, _ = result.estimates
    assert (first.high >= 9000, second.low) == (True, 0)


def test_a_negative_tally_decodes_to_zeros_and_always_the_same():
    assert {row.count for row in decode(RAPPOR, -abs(cells_of()) // 1000).estimates} == {0}
    assert decode(RAPPOR, cells_of()) == decode(replace(RAPPOR), cells_of())


@needs_shared
@pytest.mark.parametrize(
    ("case", "upstream_error"), [("paper", 0.13305), ("exp-small-loose", 0.06747)]
)
def test_it_beats_upstream_on_its_own_cases(case, upstream_error):
    mechanism, truth, cells = load_case(case, "empirical_bayes")
    score = Score.of(decode(mechanism, cells), truth)
    assert score.error < upstream_error
    assert score.covered >= 0.88 * score.candidates
