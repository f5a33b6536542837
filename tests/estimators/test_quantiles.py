import numpy as np
import pytest

from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.histogram import Histogram
from tests.mechanisms.contract import tally_of

MECHANISMS = [
    Histogram(local_epsilon=1, minimum=0, maximum=14, buckets=14),
    DBitFlip(local_epsilon=4, buckets=14, d=3, maximum=14),
]
WITH_NONE = Histogram(local_epsilon=2, minimum=0, maximum=14, buckets=14, default="none")
# The median is an exact value on an edge, with just under half below: the hardest to cover.
POPULATION = {"3.5": 999, "7": 1, "7.999": 700, "12": 300}


@pytest.mark.parametrize("scale", [0, 15])
@pytest.mark.parametrize(
    ("mechanism", "without_number"),
    [*((each, 0) for each in MECHANISMS), (WITH_NONE, 0), (WITH_NONE, 1000), (WITH_NONE, 18_000)],
    ids=lambda each: getattr(each, "name", None),
)
@pytest.mark.slow
def test_running_sums_have_their_stated_errors_and_intervals_hold(mechanism, without_number, scale):
    population = POPULATION | ({"none": without_number} if without_number else {})
    generator, estimator = np.random.default_rng(1), estimator_for(mechanism)
    trials = []
    for _ in range(500):
        cells = tally_of(mechanism, population, generator)
        noisy = cells + generator.laplace(0, scale, cells.shape)
        trials.append(estimator.running_sums(noisy, TallyNoise(2 * scale**2, 2 * scale**2)))
    truth = [sum(n for value, n in POPULATION.items() if float(value) < e) for e in range(15)]
    errors = np.array([each.below for each in trials]) - truth
    stated = np.mean([each.variance for each in trials], axis=0)
    assert np.sqrt((errors**2).mean(axis=0)) == pytest.approx(np.sqrt(stated), rel=0.12, abs=1e-3)
    covariance = (errors * errors[:, -1:]).mean(axis=0)
    assert (
        abs(covariance - trials[0].total_covariance) <= 0.2 * np.sqrt(stated * stated[-1]) + 1e-3
    ).all()
    for quantile, value in ((0.5, 7), (0.85, 7.999), (0.95, 12)):
        low, high = np.transpose([each.interval(quantile) for each in trials])
        assert ((low <= value) & (value <= high)).mean() >= 0.95


@pytest.mark.parametrize("mechanism", [*MECHANISMS, WITH_NONE], ids=lambda each: each.name)
def test_noise_alone_gives_ordered_quantiles_within_the_range(mechanism):
    generator, estimator = np.random.default_rng(2), estimator_for(mechanism)
    for _ in range(50):
        sums = estimator.running_sums(generator.laplace(0, 5, mechanism.shape), TallyNoise(50, 50))
        for quantile in (0.001, 0.5, 0.999):
            low, high = sums.interval(quantile)
            assert 0 <= low <= sums.estimate(quantile) <= high <= 14
    assert estimator.running_sums(np.zeros(mechanism.shape), TallyNoise()).interval(0.5) == (0, 14)
