import csv
import math

import numpy as np
import pytest

from hushtally.errors import ConfigError
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.unary_encoding import UnaryEncoding
from tests.support.deployment import SHARED, needs_shared

PAPER = {"bits": 128, "hashes": 2, "cohorts": 16, "f": 0.5, "p": 0.5, "q": 0.75}


@pytest.mark.parametrize(("values", "odds", "truth"), [(2, 2, 4 / 6), (2, 3, 0.75), (3, 3, 0.6)])
def test_how_often_the_truth_comes_back(values, odds, truth):
    mechanism = RandomizedResponse(values=tuple("abc"[:values]), local_epsilon=math.log(odds))
    coins = SimulatedCoins(np.random.default_rng(0))
    sent = mechanism.encode(["b"], np.zeros(200_000, np.int64), coins)
    assert (sent.index == 1).mean() == pytest.approx(truth, abs=0.004)


@pytest.mark.parametrize(("f", "once", "ever"), [(0.5, 1.0743, 4.3944), (0.75, 0.5343, 2.0433)])
def test_rappor_epsilons(f, once, ever):
    mechanism = Rappor(**PAPER | {"f": f})
    assert (mechanism.epsilon, mechanism.lifetime_epsilon) == pytest.approx((once, ever), abs=1e-4)


def test_the_standard_error_in_the_rappor_paper():
    mechanism = Rappor(**PAPER, candidates=tuple(map(str, range(200))))
    assert math.sqrt(estimator_for(mechanism).variances(1e6, 0)[0]) == pytest.approx(2900, rel=0.05)


@pytest.mark.parametrize(
    "changes",
    [{"f": 1}, {"q": 0.5}, {"f": 0, "q": 1}, {"p": math.nan}, {"bits": 257}, {"hashes": 0}],
    ids=str,
)
def test_rappor_refuses_settings_without_signal_or_privacy(changes):
    with pytest.raises(ConfigError, match=next(iter(changes))):
        Rappor(**PAPER | changes)


@needs_shared
def test_bloom_bits_match_the_upstream_client():
    path = SHARED / "rappor/client-reports/bloom_vectors.csv"
    with path.open(encoding="utf-8", newline="") as file:
        vectors = list(csv.DictReader(file))
    assert vectors
    for row in vectors:
        mechanism = Rappor(**PAPER | {"bits": int(row["k"]), "hashes": int(row["h"])})
        bits = mechanism.bloom_bits([row["value"]], [int(row["cohort"])])
        assert bits[0].tolist() == list(map(int, row["bits"].split())), row


@pytest.mark.parametrize(("epsilon", "unary", "hashing"), [(1, 3.683, 3.692), (4, 0.076, 0.076)])
def test_the_variance_of_one_report(epsilon, unary, hashing):
    both = (
        UnaryEncoding(local_epsilon=epsilon, values=("a", "b")),
        LocalHashing(local_epsilon=epsilon),
    )
    assert [estimator_for(each).variances(1, 0)[0] for each in both] == pytest.approx(
        [unary, hashing], abs=5e-4
    )


def test_output_flipping_lowers_the_epsilon_of_one_report():
    mechanism = OneBitMean(local_epsilon=1, maximum=360, gamma=0.2)
    assert (mechanism.epsilon, mechanism.lifetime_epsilon) == pytest.approx((0.5694, 1), abs=1e-4)
