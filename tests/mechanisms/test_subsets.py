"""The subsets that a client draws have exactly the stated probabilities."""

import math
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.parts.subsets import Subsets
from hushtally.mechanisms.subset_selection import SubsetSelection
from tests.mechanisms.contract import tally_of


@pytest.mark.parametrize("truth", [0, 3, 7])
def test_a_subset_with_the_truth_is_likelier_by_epsilon_and_no_other_is_favoured(truth):
    coins = SimulatedCoins(np.random.default_rng(truth))
    sent = Counter(map(tuple, Subsets(8, 0.5).randomize(np.full(60_000, truth), coins).tolist()))
    possible = list(combinations(range(8), 3))
    weights = np.array([math.exp(0.5 * (truth in each)) for each in possible])
    counts = [sent[each] for each in possible]
    assert stats.chisquare(counts, 60_000 * weights / weights.sum()).pvalue > 0.001


def test_a_flood_of_one_subset_is_an_anomaly_and_a_unanimous_window_is_not():
    mechanism = SubsetSelection(values=tuple(map(str, range(36))), local_epsilon=2)
    estimator, noise = estimator_for(mechanism), TallyNoise(variance=32, largest_draw=32)

    def anomalies(cells):
        return list(estimator.anomalies(cells, noise, estimator.estimate(cells, noise)))

    cells = tally_of(mechanism, {"0": 20_000}, np.random.default_rng(0)).astype(float)
    assert not anomalies(cells)
    cells[:4] += 5000
    assert anomalies(cells)
