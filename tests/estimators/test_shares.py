from dataclasses import replace

import numpy as np
import pytest

from benchmarks.share_coverage import MECHANISMS, coverage, simulated_results
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.levels import levels_of
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.shares import fieller
from hushtally.estimators.tails import NORMAL_95
from tests.mechanisms.contract import cases_by_mechanism, tally_of

COUNTING = [
    case for cases in cases_by_mechanism().values() for case in cases if not case.measures_a_mean
]


def test_the_interval_spans_exactly_the_shares_that_noise_explains():
    generator = np.random.default_rng(1)
    count, total = generator.uniform(-50, 150, 500), generator.uniform(1, 200, 500)
    error, total_error = generator.uniform(1, 60, (2, 500))
    covariance = generator.uniform(-1, 1, 500) * error * total_error
    low, high = fieller(count, error**2, total, total_error**2, covariance)
    share = np.linspace(0, 1, 2001)[:, None]
    variance = error**2 - 2 * share * covariance + share**2 * total_error**2
    possible = count.clip(0, total)
    fits = np.where((possible - share * total) ** 2 <= NORMAL_95**2 * variance, share, np.nan)
    assert low == pytest.approx(np.nanmin(fits, axis=0), abs=1e-3)
    assert high == pytest.approx(np.nanmax(fits, axis=0), abs=1e-3)


@pytest.mark.parametrize(
    ("count", "total", "ends"), [(30, 100, (0.3, 0.3)), (0, 0, (0, 1)), (5, -20, (0, 1))]
)
def test_an_exact_share_is_a_point_and_no_reports_leave_it_open(count, total, ends):
    found = fieller(np.array([float(count)]), np.zeros(1), total, 0, 0)
    assert np.ravel(found) == pytest.approx(ends)


@pytest.mark.parametrize("case", COUNTING, ids=lambda case: case.name)
def test_the_stated_noise_in_the_total_is_the_real_one(case):
    generator, noise = np.random.default_rng(1), TallyNoise(9)
    estimator = estimator_for(case.mechanism)
    cells = tally_of(case.mechanism, case.population, generator).astype(float)
    stated = estimator.estimate(cells, noise).with_total_noise(estimator.total_variance(9))
    draws = [
        estimator.estimate_part(cells + generator.normal(0, 3, cells.shape), noise, stated.values)
        for _ in range(200)
    ]
    measured = np.cov([[each.total, each.raw[0]] for each in draws], rowvar=False)
    assert measured[0, 0] == pytest.approx(stated.total_variance, rel=0.35)
    allowed = np.ravel(stated.covariance_margin)[0] + 0.25 * np.sqrt(measured.diagonal().prod())
    assert abs(measured[0, 1] - np.ravel(stated.total_covariance)[0]) <= allowed


def test_an_unknown_covariance_only_widens_the_interval():
    estimator, noise = estimator_for(MECHANISMS["unary_encoding"]), TallyNoise(400)
    known = estimator.estimate(np.array([[-400.0, -700, -870, -930, -950, 1000]]), noise)
    (low, high), (wide_low, wide_high) = (
        levels_of(each.with_total_noise(400), noise).interval()
        for each in (known, replace(known, total_covariance=None))
    )
    assert (wide_low <= low).all()
    assert (wide_high > high).all()


@pytest.mark.parametrize(("gaussian", "segments", "windows"), [(False, 1, 1), (True, 2, 3)])
@pytest.mark.slow
def test_intervals_hold_when_the_total_is_mostly_noise(gaussian, segments, windows):
    mechanism = MECHANISMS["local_hashing"]
    results = list(simulated_results(mechanism, 1000, 200, gaussian, segments, windows))
    values, unlisted = coverage(mechanism, results)
    assert 0.93 <= values <= 0.99
    assert unlisted >= 0.92
    for result in results:
        assert result.estimates[0].noisy_total == result.noisy_total
        assert all(0 <= r.share_low <= r.share <= r.share_high <= 1 for r in result.estimates)
