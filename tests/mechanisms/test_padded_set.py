import math
from collections import Counter
from itertools import product

import numpy as np
import pytest

from hushtally.mechanisms.padded_set import PaddedSet
from hushtally.mechanisms.parts.randomness import SimulatedCoins

CLIENTS = 100_000


def sent_by(mechanism, value):
    coins = SimulatedCoins(np.random.default_rng(1))
    return mechanism.encode([value], np.zeros(CLIENTS, np.int64), coins).indexes


def test_the_rates_of_8_among_100_items():
    values = tuple(map(str, range(100)))
    mechanism = PaddedSet(values=values, max_items=8, local_epsilon=8, relay="r")
    assert mechanism.rates == pytest.approx((0.002588, 0.965428), abs=5e-7)
    assert (mechanism.epsilon, mechanism.shape, mechanism.envelopes) == (64, (108,), 8)
    shares = np.bincount(sent_by(mechanism, "3|70").ravel()) / CLIENTS
    assert shares[[3, 70]] == pytest.approx(0.965428, abs=0.003)
    assert np.delete(shares[:100], [3, 70]).mean() == pytest.approx(0.002588, rel=0.03)


@pytest.mark.parametrize(
    ("value", "kept"),
    [("", [(3, 4)]), ("c", [(2, 3)]), ("a|c", [(0, 2)]), ("a|b|c", [(0, 1), (0, 2), (1, 2)])],
)
def test_every_report_is_as_likely_as_the_rule_says(value, kept):
    mechanism = PaddedSet(values=("a", "b", "c"), max_items=2, local_epsilon=1, relay="r")
    expected = Counter()
    for truth, drawn in product(kept, product(range(5), repeat=2)):
        cells = set(drawn)
        cells |= set([pad for pad in (3, 4) if pad not in cells][: 2 - len(cells)])
        weight = math.exp(np.equal(truth, drawn).sum()) / (math.e + 4) ** 2
        expected[tuple(sorted(cells))] += weight / len(kept)
    seen = Counter(map(tuple, sent_by(mechanism, value).tolist()))
    assert {key: n / CLIENTS for key, n in seen.items()} == pytest.approx(expected, abs=0.006)
