import numpy as np
import pytest

from hushtally.estimators.consistency import at_most, norm_sub
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from tests.mechanisms.contract import metric_of, publish, tally_of


@pytest.mark.parametrize(
    ("estimates", "total", "counts"),
    [
        ((0.7, 0.5, 0.02, -0.1), 1, (0.6, 0.4, 0, 0)),
        ((0.3, 0.1, -0.05), 1, (0.5167, 0.3167, 0.1667)),
        ((5.0, -9.0), -4, (0, 0)),
    ],
)
def test_norm_sub(estimates, total, counts):
    assert norm_sub(np.array(estimates), total) == pytest.approx(counts, abs=1e-4)


def test_an_incomplete_list_is_never_raised_to_the_total():
    assert at_most(np.array([0.3, 0.1, -0.05]), 1) == pytest.approx([0.3, 0.1, 0])
    assert at_most(np.array([0.7, 0.5, -0.1]), 1) == pytest.approx([0.6, 0.4, 0])


@pytest.mark.parametrize("clients", [0, 500])
@pytest.mark.parametrize(
    "mechanism",
    [
        RandomizedResponse(values=tuple("abcd"), local_epsilon=1),
        Rappor(bits=16, hashes=2, cohorts=2, f=0.25, p=0.25, q=0.75, candidates=tuple("abcd")),
    ],
    ids=lambda mechanism: mechanism.name,
)
def test_segments_add_up_to_the_total_and_stay_within_the_noisy_total(mechanism, clients):
    metric, generator = metric_of(mechanism, segments=("x", "y", "z")), np.random.default_rng(0)
    for _ in range(15):
        populations = ({"a": clients}, {"b": clients, "c": clients // 10}, {})
        cells = np.stack([tally_of(mechanism, each, generator) for each in populations])
        result = publish(metric, cells, generator)
        assert [row.segment for row in result.estimates[::4]] == ["", "x", "y", "z"]
        counts = np.array([row.count for row in result.estimates]).reshape(4, 4)
        assert counts[1:].sum(axis=0) == pytest.approx(counts[0], abs=1e-9)
        assert counts[0].sum() <= max(result.noisy_total, 0) + 1e-9
        for row in result.estimates:
            assert 0 <= row.low <= row.count <= row.high
            assert 0 <= row.share <= 1
        if clients:
            assert counts[1:3].argmax(axis=1).tolist() == [0, 1]


def test_a_lone_peak_among_many_small_counts_is_not_taken_for_noise():
    values = tuple(f"v{number}" for number in range(200))
    mechanism = RandomizedResponse(local_epsilon=3, values=values)
    population = dict.fromkeys(values, 5) | {"v0": 220}
    generator, clear = np.random.default_rng(1), 0
    for _ in range(40):
        cells = tally_of(mechanism, population, generator)[None]
        for row in publish(metric_of(mechanism), cells, generator).estimates:
            stands_out = row.raw_count > 4.01 * row.std_error
            clear += stands_out
            assert row.count >= row.raw_count - (0.5 if stands_out else 2) * row.std_error - 1e-4
    assert clear >= 3
