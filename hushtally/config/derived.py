"""The settings of a metric that follow from the rest of the configuration."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import TypeVar

from hushtally.base.checks import check_choice
from hushtally.base.limits import MAX_TALLY_CELLS
from hushtally.config.accounting import UNITS_PER_RHO
from hushtally.config.model import Budget, Metric
from hushtally.errors import ConfigError, require
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.tally_kinds import TallyGoal

AnyMetric = TypeVar("AnyMetric", bound=Metric)
TALLY_SETTINGS = ("least_noise", "open")
ASSUMED_REPORTS = 100_000


def even_epsilon(
    metric: Metric, budget: Budget, metrics: Mapping[str, Metric], even: Collection[str]
) -> Decimal:
    """Each "even" metric gets an equal part of what is left, spread over its own windows."""
    if budget.per is None:
        raise ConfigError(
            'release_epsilon: is "even" unless you write a number, and that needs a renewing '
            f"budget; set budgets.{metric.budget}.per, or write the epsilon of one window"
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
    chosen = (_best(each, setting == "least_noise") for each in metric.generations.values())
    return replace(with_mechanisms(metric, *chosen), tally=setting)


def with_fixed_lists(metric: AnyMetric, fixed: Collection[int]) -> AnyMetric:
    """The metric in a ledger that has fixed the candidates of these generations, by fingerprint.

    Such a generation has nothing left to keep open, so it goes on with its list.
    """
    chosen = []
    for fingerprint, own in metric.generations.items():
        mechanism = own.mechanism
        if fingerprint in fixed or mechanism.chosen_tally is None:  # as in a retired generation
            mechanism = _best(own, fingerprint in fixed)
        fixes_list = mechanism.tally_kind.fixes_list and bool(vars(mechanism)["candidates"])
        require(
            fingerprint in fixed or metric.tally != "open" or not fixes_list,
            f"metrics.{metric.name}.tally",
            'is "open", but the sketch has too many cells for that; choose fewer rows or columns, '
            'or write tally = "least_noise", which fixes the candidates for good',
        )
        chosen.append(mechanism)
    return with_mechanisms(metric, *chosen)


def with_mechanisms(metric: AnyMetric, current: Mechanism, *earlier: Mechanism) -> AnyMetric:
    """The metric with these in place of its generations' mechanisms, in the same order."""
    kept = zip(metric.earlier, earlier, strict=True)
    generations = tuple(replace(each, mechanism=mechanism) for each, mechanism in kept)
    return replace(metric, mechanism=current, earlier=generations)


def _best(metric: Metric, may_fix_list: bool) -> Mechanism:
    if metric.rho is None:
        variance = 2 / float(metric.release_epsilon) ** 2
    else:
        variance = UNITS_PER_RHO / 2 / metric.rho
    goal = TallyGoal(
        may_fix_list=may_fix_list,
        is_gaussian=metric.rho is not None,
        unit_variance=variance * metric.max_reports_per_client**2 * metric.shape[0],
        reports=math.ceil((metric.expected_reports or ASSUMED_REPORTS) / metric.mechanism.one_in),
        most_cells=MAX_TALLY_CELLS // metric.shape[0],
    )
    return metric.mechanism.with_tally(metric.mechanism.least_noise_tally(goal))
