"""Budgets with a delta: Gaussian releases, charged in rho."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from hushtally.config.accounting import Accounting, rho_of
from hushtally.errors import ConfigError, LedgerError
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.queries.budget_status import budget_statuses
from tests.support.deployment import day
from tests.support.drafts import charge, fits

DELTA = Decimal("1e-6")
ONE = "epsilon = 1\ndelta = 1e-6"


def how_many_fit(epsilon, each="0.1", spent=0):
    return (rho_of(Decimal(epsilon), DELTA) - spent) // rho_of(Decimal(each), DELTA)


def test_rhos_add_up_until_the_budget_is_spent(open_ledger):
    ledger, fitting = open_ledger(budget="epsilon = 0.3\ndelta = 1e-6"), how_many_fit("0.3")
    assert fitting == 7, "where three Laplace releases would fit"
    assert budget_statuses(ledger)[0].runs_out == "2026-01-08T00:00:00Z"
    first = charge(ledger, 0)
    assert (first.noise.is_gaussian, first.delta, first.lifetime_spend) == (
        True,
        DELTA,
        first.epsilon,
    )
    assert first.budget_left == Accounting(DELTA).left(rho_of(Decimal("0.3"), DELTA) - first.rho)
    assert [fits(ledger, number) for number in range(1, 8)] == [True] * 6 + [False]
    (withheld,) = ledger.withheld("crashed")
    assert withheld.budget_left < withheld.epsilon


def test_a_span_renews_and_only_revisions_spend_the_reserve(open_ledger):
    ledger = open_ledger(budget='epsilon = 0.2\nreserve = 0.05\ndelta = 1e-6\nper = "4d"')
    assert (how_many_fit("0.15"), how_many_fit("0.2")) == (2, 3)
    assert [fits(ledger, number) for number in range(4)] == [True, True, False, False]
    assert [fits(ledger, 0, revision=each) for each in (1, 2)] == [True, False]
    assert fits(ledger, 4)


@pytest.mark.parametrize("per", ["lifetime", "300d"])
def test_a_new_delta_takes_apply_and_counts_laplace_charges_as_half_their_square(open_ledger, per):
    pure = open_ledger(budget=f'epsilon = 1\nper = "{per}"')
    assert [fits(pure, 0), fits(pure, 1), fits(pure, 1, revision=1)] == [True] * 3
    ledger = open_ledger(budget=f'{ONE}\nper = "{per}"')
    assert ledger.loosenings == ["budgets.app.delta grows from 0 to 0.000001"]
    with pytest.raises(LedgerError, match="has no delta"):
        charge(ledger, 2)
    ledger.enroll(apply=True)
    assert fits(pure, 2), "a job that began before the change still draws Laplace noise"
    fitting = how_many_fit("1", spent=4 * 5 * 10**15)
    assert [fits(ledger, 3 + number) for number in range(fitting + 1)] == [True] * fitting + [False]


def test_a_delta_can_be_dropped_only_until_a_gaussian_release(open_ledger):
    assert fits(open_ledger(budget="epsilon = 1"), 0)
    open_ledger(budget=ONE).enroll(apply=True)
    pure = open_ledger(budget="epsilon = 1")
    pure.enroll()
    assert budget_statuses(pure)[0].left == Decimal("0.9")
    (gaussian := open_ledger(budget=ONE)).enroll(apply=True)
    assert fits(gaussian, 1)
    with pytest.raises(ConfigError, match="delta: cannot be removed"):
        open_ledger(budget="epsilon = 1")


def test_a_smaller_delta_binds_at_once_and_a_larger_one_takes_apply(open_ledger):
    running = open_ledger(budget="epsilon = 0.15\ndelta = 1e-6")
    assert open_ledger(budget="epsilon = 0.15\ndelta = 1e-5").loosenings
    open_ledger(budget="epsilon = 0.15\ndelta = 1e-12").enroll()
    assert (how_many_fit("0.15"), fits(running, 0)) == (2, False)


@pytest.mark.parametrize(
    "lie",
    [
        lambda honest: {"noise_scale": honest.noise_scale * (1 - 1e-12)},
        lambda honest: {"noise_scale": honest.noise_scale / math.sqrt(3), "squared_sensitivity": 3},
        lambda honest: {"rho": honest.rho - 10**6},
        lambda honest: {"rho": honest.rho * 2},
        lambda honest: {"rho": -1},
        lambda honest: {"rho": None},
        lambda honest: {"delta": None},
        lambda honest: {"delta": Decimal("1e-9")},
        lambda honest: {"epsilon": Decimal("0.09")},
    ],
)
def test_the_ledger_checks_the_noise_against_the_rho_and_the_stated_epsilon(open_ledger, lie):
    ledger = open_ledger(budget=ONE, more="max_reports_per_client = 3")
    honest = draft(ledger.config.metrics["crashed"], Tally("crashed", day(0), np.ones((1, 2), int)))
    assert honest.squared_sensitivity == 9
    with pytest.raises(LedgerError, match="too little"):
        ledger.charge([replace(honest, **lie(honest))], 0)
    assert ledger.charge([honest], 0)[0].cells.tolist() == honest.cells.tolist()
