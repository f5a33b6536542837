"""`detected` keeps its false discovery rate under collisions and each kind of noise."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.false_discoveries import SETTINGS, rolled_up, under_collisions
from hushtally.estimators.collisions import Collisions
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.tails import p_values


@pytest.mark.parametrize(
    ("setting", "unlisted_share", "draws", "least_found"),
    [
        ("hashing", 0.8, 20, 0.25),
        ("rappor-128", 0.5, 10, 0.1),
        ("mean-cells", 0.8, 20, 0.15),
        ("mean-list", 0.1, 20, 0.9),
    ],
)
def test_three_unlisted_values_cause_few_false_discoveries(
    setting, unlisted_share, draws, least_found
):
    outcome = under_collisions(SETTINGS[setting], unlisted_share, 3, draws)
    assert outcome.false <= 0.07
    assert outcome.found >= least_found


def test_remembered_noise_in_a_roll_up_causes_few_false_discoveries():
    outcome = rolled_up(clients=200, f=0.02, draws=100)
    assert outcome.false <= 0.07
    assert outcome.found >= 0.99


def absent(raw, local=0.0, release=0.0, **more):
    return Estimate(
        values=[""] * len(raw),
        total=0,
        raw=raw,
        local_variance=local,
        absent_variance=local,
        release_variance=release,
        largest_weight=1,
        **more,
    )


@pytest.mark.parametrize("sigma", [30, 1e3, 1e6])
@pytest.mark.parametrize("local_share", [0, 0.5])
def test_gaussian_release_noise_has_normal_p_values(sigma, local_share):
    scores, release = np.array([1, 2, 3, 4, 5.0]), sigma**2 * (1 - local_share)
    estimate = absent(scores * sigma + 0.5, sigma**2 * local_share, release)
    found = p_values(estimate, TallyNoise(release, largest_draw=0))
    assert found == pytest.approx(stats.norm.sf(scores), rel=0.05)


@pytest.mark.parametrize("rate", [0.02, 0.5, 5])
def test_collisions_alone_have_a_poisson_tail(rate):
    jump, hits = 1e4, np.ceil(2 * rate) + np.arange(1, 5)
    variance = rate * jump**2
    estimate = absent((hits - rate) * jump, variance, collisions=Collisions(variance, jump))
    found = p_values(estimate, TallyNoise())
    assert found == pytest.approx(stats.poisson.sf(hits - 1, rate), rel=0.15)
