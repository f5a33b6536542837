"""How much of each budget is used, and how long it lasts."""

from dataclasses import dataclass

from hushtally.base.times import DAY, LATEST, parse_time
from hushtally.privacy.ledger import Ledger
from hushtally.queries.budget_status import BudgetStatus, budget_statuses, next_date

# The first screen warns this long before a budget runs out, or this many windows if that is longer.
WARNING_SPAN, WARNING_WINDOWS = 30 * DAY, 3


@dataclass(frozen=True)
class Outlook:
    status: BudgetStatus
    used: float  # from 0 to 1
    lasts: int | None  # seconds of windows that it still pays for; None if it does not run out
    is_urgent: bool


def budget_outlooks(ledger: Ledger) -> list[Outlook]:
    outlooks = []
    for status in budget_statuses(ledger):
        date = next_date(ledger, status.budget)
        account = ledger.account(status.budget, date, LATEST)
        # With a delta, epsilons do not add up, but the costs behind them do.
        used = 1 - account.left(date) / account.terms.accounting.limit(status.epsilon)
        lasts = parse_time(status.runs_out) - date if status.runs_out else None
        metrics = (e for e in ledger.config.metrics.values() if e.budget == status.budget)
        notice = max([WARNING_SPAN, *(WARNING_WINDOWS * each.windows.length for each in metrics)])
        outlooks.append(Outlook(status, used, lasts, lasts is not None and lasts <= notice))
    return outlooks
