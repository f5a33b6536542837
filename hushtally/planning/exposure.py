"""How epsilons add up over time and over people, and when each budget runs out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import ConfigError, LedgerError
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.account import Account
from hushtally.privacy.ledger.terms import describe_per
from hushtally.queries.budget_status import budget_statuses, runs_out
from hushtally.results.privacy_totals import privacy_totals


@dataclass(frozen=True, kw_only=True)
class Exposure:
    """The totals of any one span of a person's life, and the same for a group."""

    span: str
    local: float
    release: Decimal
    group_local: float
    group_release: Decimal
    release_with_revisions: Decimal
    group_release_with_revisions: Decimal
    delta: Decimal | None  # at which the release epsilons hold


@dataclass(frozen=True, kw_only=True)
class BudgetPlan:
    """When one budget runs out, if every window is released."""

    budget: str
    epsilon: Decimal
    per: str
    runs_out: str | None
    from_ledger: bool  # if not, as though nothing had been spent
    delta: Decimal | None = None


def exposures_of(metrics: Sequence[Metric], group: int) -> list[Exposure]:
    """The epsilons of a client that reports to all these metrics, over a day, a week and a year.

    The group figures are for `group` such clients together.
    """
    return [
        Exposure(
            span=one.span,
            local=one.local,
            release=one.release,
            group_local=many.local,
            group_release=many.release,
            release_with_revisions=one.release_with_revisions,
            group_release_with_revisions=many.release_with_revisions,
            delta=one.delta,
        )
        for one, many in zip(privacy_totals(metrics), privacy_totals(metrics, group), strict=True)
    ]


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
                    delta=status.delta,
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
        delta=budget.delta,
    )
