from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from hushtally.base.times import DAY
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import Release, draft
from hushtally.privacy.tally import Tally
from hushtally.results.guarantee import combined_guarantee, guarantee_of
from hushtally.results.privacy_totals import privacy_totals
from tests.support.deployment import day, deploy, write_config

YEARLY = 'epsilon = 8\ndelta = 1e-6\nper = "365d"'


def metric_under(folder, budget):
    return RecordedConfig.assumed(load_config(write_config(folder, budget=budget))).metrics[
        "crashed"
    ]


def charged(config, keys):
    metric, cells = config.metrics["crashed"], np.array([[9, 1]])
    with Ledger(config) as ledger:
        ledger.enroll(apply=True)
        drafts = [draft(metric, Tally("crashed", day(n), cells), revision) for n, revision in keys]
        outcomes = ledger.charge(drafts, 0)
    return [guarantee_of(metric, each) for each in outcomes if isinstance(each, Release)]


def test_a_span_touches_one_more_window_than_fits_and_up_to_twice_the_budget(tmp_path):
    totals = privacy_totals([metric_under(tmp_path, 'epsilon = 1\nper = "7d"')])
    assert [(e.local, float(e.release), e.release_with_revisions) for e in totals] == [
        (4, 0.2, 1),
        (16, 0.8, 2),
        (732, 36.6, 53),
    ]


def test_revisions_reach_the_weekly_total_and_cannot_pass_it(tmp_path):
    config = deploy(tmp_path, budget='epsilon = 1\nper = "7d"\nreserve = 0.3')
    paid = charged(config, [(n, revision) for n in (0, 7, 3) for revision in range(12)])
    assert sum(each.release_epsilon for each in paid) == 2
    assert paid[0].totals[1].release_with_revisions == 2


def test_a_lifetime_budget_and_an_end_limit_the_totals(tmp_path):
    metric = metric_under(tmp_path, "epsilon = 3\nreserve = 1")
    year = privacy_totals([metric])[2]
    assert (year.release, year.release_with_revisions) == (2, 3)
    short = replace(metric, windows=replace(metric.windows, end=metric.windows.start + 3 * DAY))
    assert privacy_totals([short])[2].release == Decimal("0.3")


@pytest.mark.parametrize(("group", "epsilon"), [(1, 8), (2, 18.4), (4, 45.9)])
def test_a_group_costs_the_square_of_its_size_in_rho(tmp_path, group, epsilon):
    week = privacy_totals([metric_under(tmp_path, YEARLY)], group)[1]
    assert float(week.release_with_revisions) == pytest.approx(epsilon, abs=0.05)
    assert week.delta == Decimal("1e-6")


def test_a_roll_up_adds_gaussian_releases_in_rho_and_takes_in_laplace_ones(tmp_path):
    laplace = charged(deploy(tmp_path), [(0, 0), (1, 0)])
    config = RecordedConfig.assumed(
        load_config(write_config(tmp_path, budget="epsilon = 10\ndelta = 1e-6"))
    )
    gaussian = charged(config, [(n, 0) for n in range(2, 11)])
    assert combined_guarantee(laplace).release_epsilon == Decimal("0.2")
    nine = combined_guarantee(gaussian)
    assert (nine.rho, nine.l2_sensitivity) == (9 * gaussian[0].rho, 3)
    assert 0.3 < nine.release_epsilon < 0.33
    mixed = combined_guarantee(laplace + gaussian)
    assert (mixed.noise, mixed.rho) == ("mixed", nine.rho + Decimal("0.01"))
    assert mixed.release_epsilon == nine.release_epsilon + Decimal("0.2")
