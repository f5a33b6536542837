"""A relay's cover, the envelopes that it adds to each cell: its size, and what it guarantees."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from hushtally.config.accounting import Accounting, sigma_of
from hushtally.config.device_total import YEAR
from hushtally.config.model import Metric

_CHANCE_OF_A_CUT = 1e-23


def cover_mean(sigma: float) -> int:
    """So far above zero that a draw is cut there with less than _CHANCE_OF_A_CUT."""
    return math.ceil(10 * sigma) + 1


def configured_sigma(generation: Metric) -> float:
    """That of its release noise. `Ledger.cover_sigma` may remember a larger one."""
    if generation.rho is None:
        raise ValueError("a cover needs a budget with a delta")
    return sigma_of(generation.squared_sensitivity, generation.rho)


def _windows_in(span: int, metric: Metric) -> int:
    return -(-span // metric.windows.length)


def delivered_rho(metric: Metric) -> int:
    """What its deliveries reveal in the span of its budget, in the units of `accounting`."""
    return _windows_in(metric.budget_terms.per or 0, metric) * (metric.rho or 0)


@dataclass(frozen=True, kw_only=True)
class RelayedFigures:
    """What the operator learns of one person from the windows that start in any 365 days.

    The deltas include the chance of a cut. The relay, reading the results, learns no more than
    `changed_epsilon`.
    """

    epsilon: float  # of being there at all
    delta: float
    changed_epsilon: float  # of one value in place of another, which costs twice the rho
    changed_delta: float


def relayed_figures(metrics: Iterable[Metric]) -> RelayedFigures | None:
    """Over every relayed generation of these metrics. None if there is none."""
    rho, cells, deltas, budgets = 0, 0, [], {}
    delivered: dict[str, int] = {}
    for metric in metrics:
        if metric.delta and (envelopes := [e.envelopes for e in metric.mechanisms if e.relay]):
            budgets[metric.budget] = metric.budget_terms
            delivered[metric.budget] = delivered.get(metric.budget, 0) + delivered_rho(metric)
            cells += max(envelopes) * _windows_in(YEAR, metric)
            deltas.append(metric.delta)
    for name, budget in budgets.items():
        if budget.per is None:  # only retired generations are relayed, and their terms are gone
            return None
        # The ledger cannot withhold a delivery, so metrics that are over their budget count fully.
        in_span = max(budget.accounting.limit(budget.epsilon), delivered[name])
        rho += in_span * -(-YEAR // budget.per)
    if not budgets:
        return None
    delta = min(deltas)
    epsilon, changed = (float(Accounting(delta).spent(each)) for each in (rho, 2 * rho))

    def with_cut(epsilon: float, cells: int) -> float:
        return min(1, float(delta) + (1 + math.exp(min(epsilon, 100))) * cells * _CHANCE_OF_A_CUT)

    return RelayedFigures(
        epsilon=round(epsilon, 6),
        delta=with_cut(epsilon, cells),
        changed_epsilon=round(changed, 6),
        changed_delta=with_cut(changed, 2 * cells),
    )
