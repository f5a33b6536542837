"""The arithmetic of budgets with a delta, beside two independent implementations."""

import math
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opendp import combinators, domains, measurements, metrics, mod

from hushtally.config.accounting import UNITS_PER_RHO, Accounting, rho_of
from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.privacy.noise import ReleaseNoise
from tests.support.deployment import write_config
from tests.support.drafts import metric_table

DELTA = Decimal("1e-6")
YEAR = 'epsilon = 8\ndelta = 1e-6\nper = "365d"'


def load_even(folder, budget, more=""):
    path = write_config(folder, budget=budget, more=more)
    path.write_text(
        path.read_text().replace("release_epsilon = 0.1", 'release_epsilon = "even"', 1)
    )
    return load_config(path)


def test_known_values():
    one, eight = (rho_of(Decimal(each), DELTA) for each in (1, 8))
    assert (one / UNITS_PER_RHO, eight / UNITS_PER_RHO) == pytest.approx((0.024356, 1.05236), 1e-5)
    spent = [float(Accounting(DELTA).spent(times * eight)) for times in (1, 4, 16)]
    assert spent == pytest.approx([8, 18.4, 45.9], abs=0.05)


@pytest.mark.parametrize("delta", ["1e-3", "1e-6", "1e-12"])
@pytest.mark.parametrize("epsilon", ["0.01", "0.3", "1", "8", "50"])
@pytest.mark.parametrize("squared_sensitivity", [1, 257])
def test_opendps_privacy_map_gives_the_stated_epsilon(epsilon, delta, squared_sensitivity):
    rho = rho_of(Decimal(epsilon), Decimal(delta))
    noise = ReleaseNoise.gaussian(squared_sensitivity, rho)
    assert noise.cost(0, squared_sensitivity) <= Fraction(rho, UNITS_PER_RHO)
    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    measurement = measurements.make_gaussian(integers, metrics.l2_distance(T="f64"), noise.scale)
    distance = math.sqrt(squared_sensitivity)
    assert measurement.map(distance) == pytest.approx(rho / UNITS_PER_RHO, rel=1e-12)
    theirs = combinators.make_zCDP_to_approxDP(measurement).map(distance).epsilon(float(delta))
    assert float(epsilon) * (1 - 1e-6) <= theirs <= float(epsilon)


def test_googles_accountant_finds_a_year_of_even_releases_within_the_budget(tmp_path):
    from dp_accounting import GaussianDpEvent, rdp
    from dp_accounting.pld import privacy_loss_distribution

    sigma = ReleaseNoise.for_metric(load_even(tmp_path, YEAR).metrics["crashed"]).scale
    assert sigma == pytest.approx(13.17, abs=0.005)
    renyi = rdp.RdpAccountant([1 + each / 100 for each in range(1, 2000)])
    assert 7.999 < renyi.compose(GaussianDpEvent(sigma), 365).get_epsilon(1e-6) < 8.0001
    # The distribution of the privacy loss gives a tighter bound, for the discrete noise itself.
    loss = privacy_loss_distribution.from_discrete_gaussian_mechanism(sigma)
    assert 7 < loss.self_compose(365).get_epsilon_for_delta(1e-6) < 8


@given(st.integers(1, 10**24), st.sampled_from(["1e-2", "1e-6", "1e-30"]))
def test_conversions_never_favour_the_spender(units, delta):
    accounting = Accounting(Decimal(delta))
    left, spent = accounting.left(units), accounting.spent(units)
    assert accounting.limit(left) <= units
    assert 0 <= spent - left <= Decimal("1e-9")


def test_even_splits_the_rho_that_the_reserve_and_fixed_epsilons_leave(tmp_path):
    config = load_even(tmp_path, f"{YEAR}\nreserve = 2", metric_table("fixed"))
    spent = 365 * sum(metric.rho for metric in config.metrics.values())
    assert 0.9999 < spent / rho_of(Decimal(6), DELTA) <= 1


@pytest.mark.parametrize("delta", ["0", "1", "1e6", "-1e-6", "nan", '"small"'])
def test_a_delta_that_promises_nothing_is_refused(tmp_path, delta):
    with pytest.raises(ConfigError, match=r"budgets\.app\.delta"):
        load_config(write_config(tmp_path, budget=f"epsilon = 8\ndelta = {delta}"))
