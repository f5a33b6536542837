"""How epsilons add up over time and over people, and when each budget runs out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from hushtally.base.times import DAY
from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import ConfigError, LedgerError
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.account import Account
from hushtally.privacy.ledger.terms import describe_per
from hushtally.results.budget_status import budget_statuses, runs_out

SPANS = {"day": DAY, "week": 7 * DAY, "year": 365 * DAY}


@dataclass(frozen=True, kw_only=True)
class Exposure:
    """The epsilons of one span, added up."""

    span: str
    local: float
    release: Decimal
    group_local: float
    group_release: Decimal


@dataclass(frozen=True, kw_only=True)
class BudgetPlan:
    """When one budget runs out, if every window is released."""

    budget: str
    epsilon: Decimal
    per: str
    runs_out: str | None
    from_ledger: bool  # if not, as though nothing had been spent


def exposures_of(metrics: Sequence[Metric], group: int) -> list[Exposure]:
    """The epsilons of a client that reports to all these metrics, over a day, a week and a year.

    The group figures are for `group` such clients together.
    """
    exposures = []
    for name, span in SPANS.items():
        local, release = 0.0, Decimal(0)
        for metric in metrics:
            lasts = min(span, metric.windows.end - metric.windows.start)
            windows = -(-lasts // metric.windows.length)
            local += windows * metric.max_reports_per_client * metric.mechanism.epsilon
            release += windows * metric.release_epsilon
        exposures.append(
            Exposure(
                span=name,
                local=round(local, 6),
                release=release,
                group_local=round(group * local, 6),
                group_release=group * release,
            )
        )
    return exposures


def lifetime_note(mechanism: Mechanism) -> str:
    """Tells the reader whether the local epsilon is bounded over a client's lifetime."""
    if math.isfinite(mechanism.lifetime_epsilon):
        return (
            f"Remembered noise bounds any number of reports of one unchanged value by local "
            f"epsilon {mechanism.lifetime_epsilon:.4g}. The bound fails when the value changes, "
            "or when the client's secret is lost or reset: each new value or secret adds as much "
            "again, and the reports can show that there was a change."
        )
    cause = "Each report gets new noise"
    if hasattr(mechanism, "f"):
        cause = "With f = 0 no noise is remembered"
    return f"{cause}, so there is no lifetime bound: every report adds its local epsilon."


def budget_plans(config: Config, notes: list[str]) -> list[BudgetPlan]:
    """A plan for each budget, from the ledger if it can be read. Appends any caveat to `notes`."""
    known = {}
    try:
        if Ledger.exists(config):
            with Ledger(config) as ledger:
                known = {status.budget: status for status in budget_statuses(ledger)}
                notes += (
                    f"this change takes effect only after `budget --apply`: {each}"
                    for each in ledger.loosenings
                )
    except (ConfigError, LedgerError) as error:
        # Trying out a change that the ledger would refuse is a fair use of a plan.
        notes.append(
            f"the plan assumes that nothing is spent, because the ledger cannot be used: {error}"
        )
    plans = []
    for name, budget in config.budgets.items():
        if status := known.get(name):
            plans.append(
                BudgetPlan(
                    budget=name,
                    epsilon=status.epsilon,
                    per=status.per,
                    runs_out=status.runs_out,
                    from_ledger=True,
                )
            )
        else:
            metrics = [each for each in config.metrics.values() if each.budget == name]
            plans.append(unspent_plan(name, budget, metrics))
    return plans


def unspent_plan(name: str, budget: Budget, metrics: Sequence[Metric]) -> BudgetPlan:
    """The plan of a budget of which nothing has been spent."""
    account = Account(name, budget)
    return BudgetPlan(
        budget=name,
        epsilon=budget.epsilon,
        per=describe_per(budget.per),
        runs_out=runs_out(account, [(each.windows.start, each) for each in metrics]),
        from_ledger=False,
    )
