"""Plan, audit and report know a mechanism only through its interface and its estimator's."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from hushtally.audit.local import audit_local
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.registry import ESTIMATORS, estimator_for
from hushtally.estimators.subset_selection import SubsetSelectionEstimator
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.registry import MECHANISMS
from hushtally.planning.plan import plan_from_config
from hushtally.planning.reach import Goal
from tests.mechanisms.contract import cases_by_mechanism, config_of, metric_of

CASES = [case for cases in cases_by_mechanism().values() for case in cases]


@dataclass(frozen=True, kw_only=True)
class Bare(LocallyPrivate):
    """Has only what a mechanism must have, and the audit does not know it."""

    name = "bare"
    values: tuple[str, ...]

    layout, shape = RandomizedResponse.layout, RandomizedResponse.shape
    sensitivity, response = RandomizedResponse.sensitivity, RandomizedResponse.response
    encode, tally = RandomizedResponse.encode, RandomizedResponse.tally


class BareEstimator(Estimator):
    _sent, _rates = SubsetSelectionEstimator._sent, SubsetSelectionEstimator._rates
    estimate = SubsetSelectionEstimator.estimate
    variances = SubsetSelectionEstimator.variances


def test_every_mechanism_has_an_estimator_of_its_own():
    assert set(MECHANISMS.values()) <= set(ESTIMATORS)


def test_a_subclass_gets_the_estimator_of_its_base():
    class Special(RandomizedResponse):
        pass

    mechanism = Special(values=("no", "yes"), local_epsilon=1)
    assert type(estimator_for(mechanism)) is SubsetSelectionEstimator
    assert estimator_for(mechanism).mechanism is mechanism


def test_a_mechanism_without_an_estimator_is_named():
    with pytest.raises(LookupError, match="Bare has no estimator"):
        estimator_for(Bare(values=("no", "yes"), local_epsilon=1))


def test_finding_an_estimator_does_not_import_scipy():
    code = "import sys, hushtally.estimators.registry; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_defaults_give_a_plan_and_an_audit_that_says_what_it_left_out(monkeypatch):
    monkeypatch.setitem(MECHANISMS, Bare.name, Bare)
    monkeypatch.setitem(ESTIMATORS, Bare, BareEstimator)
    settings = {"values": ("no", "yes"), "local_epsilon": 1}
    bare, known = (metric_of(kind(**settings)) for kind in (Bare, RandomizedResponse))
    [plan], [expected] = (
        plan_from_config(
            config_of(each), Goal(share=0.01), metric=None, clients=10**5, group=1
        ).metrics
        for each in (bare, known)
    )
    assert plan.std_error.total == pytest.approx(expected.std_error.total)
    assert plan.detection.smallest_share == pytest.approx(expected.detection.smallest_share, 0.02)
    [finding] = audit_local(config_of(bare), bare, 100, 0.01)
    assert finding.verdict == "note"
    assert "not tested" in finding.detail


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_total_has_its_stated_release_noise(case):
    mechanism, cells = case.mechanism, np.full(case.mechanism.shape, 100.0)
    before = estimator_for(mechanism).estimate(cells, TallyNoise(1, 1)).total
    if mechanism.layout.by_cohort:  # each cohort's cells have a weight of their own
        steps = np.eye(cells.size)
        totals = [estimator_for(mechanism).estimate(each, TallyNoise(1, 1)).total for each in steps]
        assert estimator_for(mechanism).total_variance(3) == pytest.approx(
            3 * np.dot(totals, totals)
        )
        return
    cells.flat[-1] += 1
    # The total gives one weight to all the cells that it reads, and the last is among them.
    weight = estimator_for(mechanism).estimate(cells, TallyNoise(1, 1)).total - before
    cells_read = before / 100 / weight
    assert estimator_for(mechanism).total_variance(3) == pytest.approx(3 * cells_read * weight**2)
