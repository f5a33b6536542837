"""Divides `device_epsilon` and each budget among the metrics, for the least error.

The error is the sum, over the metrics, of the variance of a share in one window.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from hushtally.config.device_total import YEAR, epsilon_in_a_year, shown_total
from hushtally.config.epsilon import from_units, to_units
from hushtally.config.metric_section import MAX_ONE_IN
from hushtally.config.model import Budget, Config, Generation, Metric
from hushtally.errors import require
from hushtally.planning.forecast import Forecast

_FOUR_DIGITS = Context(prec=4, rounding=ROUND_FLOOR)
_ROUNDS = 6
_NEGLIGIBLE = 1e-4  # of the error
_ROUNDING = 1e-13  # in a sum of epsilons


@dataclass(frozen=True)
class Choice:
    """A metric at one `one_in`. Its variance is `settled`, plus the release noise's."""

    metric: Metric
    cost: float  # its part of the device total
    settled: float
    need: float  # a budget is best divided in proportion to this; 0 if it is not divided


def best_choices(
    config: Config, clients: Mapping[str, int], share: float, recorded: Collection[str]
) -> list[Choice]:
    """One for each metric. A `recorded` one keeps its generation if its `one_in` changes."""
    bound, options = config.device_epsilon, []
    for name, metric in config.metrics.items():
        rates = [metric.mechanism.one_in] if bound is None else _rates(metric)
        sampled = (_sampled(metric, each, name in recorded) for each in rates)
        options.append([_choice(each, clients[name], share) for each in sampled])
    if bound is None:
        return [each for (each,) in options]
    least = math.fsum(min(each.cost for each in own) for own in options)
    require(
        least <= bound * (1 + _ROUNDING),
        "device_epsilon",
        f"is {bound:,.12g}, and no `one_in` can meet that: a year touches two blocks of each "
        f"metric, so the least device total is {shown_total(least)}. Remove metrics, lower "
        "`local_epsilon`, or raise `device_epsilon`",
    )
    # What a need costs depends on the others' needs. So each round takes its prices from the last.
    prices, tried = dict.fromkeys(config.budgets, 0.0), []
    for _ in range(_ROUNDS):
        scores = [[e.settled + prices[e.metric.budget] * e.need for e in own] for own in options]
        chosen = _least_within(bound * (1 + _ROUNDING), options, scores)
        variance = sum(each.settled for each in chosen)
        for name, budget in config.budgets.items():
            power, need = _power(budget), _need_of(name, chosen)
            prices[name] = (power + 1) * need**power
            variance += need ** (power + 1)
        tried.append((variance, chosen))
    return min(tried, key=lambda pair: pair[0])[1]


def release_epsilon(choice: Choice, chosen: Sequence[Choice], used: float) -> Decimal:
    """The metric's part of a renewing budget, if `used` of what is not reserved is divided."""
    metric = choice.metric
    part = used * choice.need / _need_of(metric.budget, chosen)
    units = math.floor(part * _units_of_a_window(metric) * (1 - _ROUNDING))
    epsilon = from_units(to_units(_FOUR_DIGITS.plus(metric.budget_terms.accounting.left(units))))
    require(
        epsilon > 0,
        f"budgets.{metric.budget}",
        f"leaves nothing for a window of {metric.name}; raise its epsilon, or use longer windows",
    )
    return epsilon


def _rates(metric: Metric) -> list[int]:
    """The least `one_in` for each cost that the metric can have, and the present one."""
    windows = -(-YEAR // metric.windows.length)
    rates = [1]
    while rates[-1] < min(windows, MAX_ONE_IN):
        blocks = -(-windows // rates[-1])
        # Short windows allow thousands of rates, of which those 2% apart are enough.
        fewer = max(-(-windows // (blocks - 1)), math.floor(1.02 * rates[-1]))
        rates.append(min(fewer, windows, MAX_ONE_IN))
    return sorted({*rates, metric.mechanism.one_in})


def _sampled(metric: Metric, one_in: int, is_recorded: bool) -> Metric:
    if one_in == metric.mechanism.one_in:
        return metric
    mechanism = replace(metric.mechanism, one_in=one_in)
    earlier = [e for e in metric.earlier if e.mechanism.fingerprint != mechanism.fingerprint]
    earlier += [Generation(metric.mechanism)] * is_recorded
    return replace(metric, mechanism=mechanism, earlier=tuple(earlier))


def _choice(metric: Metric, clients: int, share: float) -> Choice:
    budget, cost = metric.budget_terms, epsilon_in_a_year(metric)
    if budget.per is None:
        errors = Forecast.of(metric).errors(clients, share)
        return Choice(metric, cost, (errors.total / errors.reports) ** 2, 0)
    # Small noise is too discrete to follow a power law, so the law is measured on larger noise.
    probe = replace(metric, release_epsilon=min(metric.release_epsilon, Decimal("0.5")))
    errors, power = Forecast.of(probe).errors(clients, share), _power(budget)
    part = budget.accounting.cost(probe.release_epsilon, probe.rho) / _units_of_a_window(metric)
    with_whole_budget = (errors.release / errors.reports) ** 2 * part**power
    settled = (errors.local / errors.reports) ** 2
    return Choice(metric, cost, settled, with_whole_budget ** (1 / (power + 1)))


def _power(budget: Budget) -> int:
    """A release's variance falls as this power of its cost: of epsilon, or with a delta of rho."""
    return 1 if budget.delta else 2


def _units_of_a_window(metric: Metric) -> int:
    """What one window could spend if the metric had its renewing budget to itself."""
    budget = metric.budget_terms
    windows = -(-(budget.per or 1) // metric.windows.length)
    return max(budget.accounting.limit(budget.epsilon - budget.reserve) // windows, 1)


def _need_of(budget: str, chosen: Sequence[Choice]) -> float:
    return math.fsum(each.need for each in chosen if each.metric.budget == budget)


def _least_within(
    bound: float, options: Sequence[Sequence[Choice]], scores: Sequence[Sequence[float]]
) -> list[Choice]:
    """One of each metric's options, with the least total score whose total cost is in the bound.

    Metric by metric, it keeps the combinations that no cheaper one matches.
    """
    costs, totals, steps = np.zeros(1), np.zeros(1), []
    for own, own_scores in zip(options, scores, strict=True):
        costs = np.add.outer(costs, [each.cost for each in own]).ravel()
        totals = np.add.outer(totals, own_scores).ravel()
        order = np.lexsort((totals, costs))
        order = order[costs[order] <= bound]
        levels = np.minimum.accumulate(np.log(totals[order] + 1e-300) // _NEGLIGIBLE)
        kept = order[np.diff(levels, prepend=np.inf) < 0]
        costs, totals = costs[kept], totals[kept]
        steps.append(kept)
    chosen, position = [], len(costs) - 1
    for own, kept in zip(reversed(options), reversed(steps), strict=True):
        position, option = divmod(int(kept[position]), len(own))
        chosen.append(own[option])
    return chosen[::-1]
