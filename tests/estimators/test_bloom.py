from itertools import combinations

import pytest

from hushtally.mechanisms.rappor import Rappor
from tests.mechanisms.contract import Trials, metric_of

WORDS = tuple(f"v{number}" for number in range(300))


def rappor(candidates, bits=16, cohorts=4):
    return Rappor(
        bits=bits, hashes=2, cohorts=cohorts, f=0.25, p=0.25, q=0.75, candidates=candidates
    )


def run(mechanism, population, count):
    trials = Trials(metric_of(mechanism, "5"), population, count)
    print(
        f"\nin the interval: {trials.interval_coverage:.1%}; "
        f"false discoveries: {trials.false_discovery_rate:.1%}"
    )
    return trials


@pytest.mark.parametrize("candidates", [100, 127, 300])
@pytest.mark.slow
def test_about_as_many_candidates_as_equations_or_more(candidates):
    population = {"v0": 2500, "v1": 1000, "v2": 500}
    trials = run(rappor(WORDS[:candidates], bits=16, cohorts=8), population, 80)
    assert trials.interval_coverage >= 0.93
    assert trials.false_discovery_rate <= 0.05
    assert trials.detected[:, 0].mean() > 0.9
    assert trials.raw[:, 0].mean() == pytest.approx(2500, rel=0.1)


def test_one_candidate_among_unlisted_values():
    trials = run(rappor(WORDS[:1]), dict.fromkeys(WORDS, 5) | {"v0": 1500}, 150)
    assert trials.interval_coverage >= 0.9
    assert trials.raw.mean() == pytest.approx(1500, rel=0.05)


def test_candidates_with_identical_bits_are_not_told_apart():
    bits = rappor((), cohorts=1).bloom_bits(WORDS, [0] * len(WORDS))
    sets = dict(zip(WORDS, map(set, bits.tolist()), strict=True))
    held, twin = next((a, b) for a, b in combinations(WORDS, 2) if sets[a] == sets[b])
    other = next(word for word in WORDS if not sets[word] & sets[held])
    trials = run(rappor((held, twin, other), cohorts=1), {held: 2000, other: 1000}, 40)
    assert ((trials.low <= trials.truth) & (trials.truth <= trials.high))[:, :2].all()
    assert not trials.detected[:, :2].any()
    assert trials.detected[:, 2].all()
    assert trials.raw[:, 2].mean() == pytest.approx(1000, rel=0.05)
