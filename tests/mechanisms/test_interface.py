"""Plan, audit and report know a mechanism only through its interface."""

from dataclasses import dataclass

import numpy as np
import pytest

from hushtally.audit.local import audit_local
from hushtally.estimators.estimate import Noise
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.planning.plan import plan_from_config
from tests.mechanisms.contract import cases_by_mechanism, config_of, metric_of

CASES = [case for cases in cases_by_mechanism().values() for case in cases]


@dataclass(frozen=True, kw_only=True)
class Bare(RandomizedResponse):
    """Has only what a mechanism must have."""

    name = "bare"
    traits = Mechanism.traits
    evidence = Mechanism.evidence


def test_the_defaults_give_a_plan_and_an_audit_that_says_what_it_left_out():
    settings = {"values": ("no", "yes"), "local_epsilon": 1}
    bare, known = (metric_of(kind(**settings)) for kind in (Bare, RandomizedResponse))
    [plan], [expected] = (
        plan_from_config(config_of(each), metric=None, clients=10**5, share=0.01, group=1).metrics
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
    before = mechanism.estimate(cells, Noise(1, 1)).total
    cells.flat[-1] += 1
    # The total gives one weight to all the cells that it reads, and the last is among them.
    weight = mechanism.estimate(cells, Noise(1, 1)).total - before
    cells_read = before / 100 / weight
    assert mechanism.total_variance(3) == pytest.approx(3 * cells_read * weight**2)
