"""The settings of a metric that follow from the rest of the configuration."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal

from hushtally.base.checks import check_choice
from hushtally.config.accounting import UNITS_PER_RHO
from hushtally.config.model import Budget, Metric
from hushtally.errors import ConfigError, require
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.tally_kinds import TallyGoal
from hushtally.mechanisms.sketch import Sketch

TALLY_SETTINGS = ("least_noise", "open")
ASSUMED_REPORTS = 100_000


def even_epsilon(
    metric: Metric, budget: Budget, metrics: Mapping[str, Metric], even: Collection[str]
) -> Decimal:
    """Each "even" metric gets an equal part of what is left, spread over its own windows."""
    if budget.per is None:
        raise ConfigError(
            f'release_epsilon: "even" needs a renewing budget; set budgets.{metric.budget}.per, '
            "or write a number"
        )
    accounting = budget.accounting
    peers = [each for each in metrics.values() if each.budget == metric.budget]
    windows = {each.name: -(-budget.per // each.windows.length) for each in peers}
    fixed = [each for each in peers if each.name not in even]
    left = accounting.limit(budget.epsilon - budget.reserve)
    left -= sum(accounting.cost(e.release_epsilon, e.rho) * windows[e.name] for e in fixed)
    share = max(left, 0) // (len(peers) - len(fixed)) // windows[metric.name]
    millionths = math.floor(accounting.left(share) * 10**6)
    require(
        millionths > 0,
        "release_epsilon",
        f'is "even", but the reserve and the fixed epsilons leave nothing of budget '
        f"{metric.budget}; lower them, or raise the budget",
    )
    return Decimal(millionths) / 10**6


def with_tally_setting(metric: Metric, setting: str) -> Metric:
    """The metric with the kind of tally that `tally = setting` chooses for it."""
    check_choice(setting, "tally", TALLY_SETTINGS)
    current, *earlier = (_with_tally(each, setting) for each in metric.generations.values())
    kept = zip(metric.earlier, earlier, strict=True)
    generations = tuple(replace(each, mechanism=mechanism) for each, mechanism in kept)
    return replace(metric, mechanism=current, earlier=generations, tally=setting)


def _with_tally(metric: Metric, setting: str) -> Mechanism:
    if isinstance(metric.mechanism, Sketch) and not metric.mechanism.candidates:
        # A client tallies nothing, and all of a sketch's cells could exceed a tally's limit.
        return metric.mechanism
    if metric.rho is None:
        variance = 2 / float(metric.release_epsilon) ** 2
    else:
        variance = UNITS_PER_RHO / 2 / metric.rho
    goal = TallyGoal(
        may_fix_list=setting == "least_noise",
        is_gaussian=metric.rho is not None,
        unit_variance=variance * metric.max_reports_per_client**2 * metric.shape[0],
        reports=metric.expected_reports or ASSUMED_REPORTS,
    )
    return metric.mechanism.with_tally(metric.mechanism.least_noise_tally(goal))
