"""What each budget has spent and has left, and when it runs out at the configured rate."""

import heapq
import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

from hushtally.base.times import LATEST, format_time
from hushtally.config.model import Metric
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.account import Account
from hushtally.privacy.ledger.terms import describe_per

_FORECAST_WINDOWS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class BudgetStatus:
    budget: str
    epsilon: Decimal
    per: str
    reserve: Decimal
    spent_in_span: Decimal  # in the span that ends with the next window to be released
    lifetime_spend: Decimal
    left: Decimal
    runs_out: str | None  # the start of the first window that will not fit
    delta: Decimal | None = None  # at which the epsilons above hold


def budget_statuses(ledger: Ledger) -> list[BudgetStatus]:
    statuses = []
    for name in ledger.budget_names():
        metrics = [each for each in ledger.config.metrics.values() if each.budget == name]
        upcoming = [(ledger.next_window(metric.name), metric) for metric in metrics]
        date = min((first for first, _ in upcoming), default=int(time.time()))
        account = ledger.account(name, date, LATEST)
        terms = account.terms
        statuses.append(
            BudgetStatus(
                budget=name,
                epsilon=terms.epsilon,
                per=describe_per(terms.per),
                reserve=terms.reserve,
                spent_in_span=terms.accounting.spent(
                    account.everything.worst_span(date, terms.per)
                ),
                lifetime_spend=terms.accounting.spent(account.everything.lifetime),
                left=terms.accounting.left(account.left(date)),
                delta=terms.delta,
                runs_out=runs_out(account, upcoming),
            )
        )
    return statuses


def next_date(ledger: Ledger, budget: str) -> int:
    """The start of the next window that the budget will pay for."""
    names = (each.name for each in ledger.config.metrics.values() if each.budget == budget)
    return min(map(ledger.next_window, names), default=int(time.time()))


def runs_out(account: Account, upcoming: Sequence[tuple[int, Metric]]) -> str | None:
    """Given each metric's next window. It uses the account up."""
    schedules = [
        (range(first, metric.windows.end, metric.windows.length), account.cost_of(metric))
        for first, metric in upcoming
    ]
    if not schedules:
        return None
    if account.terms.per is None:
        return _lifetime_runs_out(account.available(0, 0), schedules)
    # Once every metric has run for a whole span, later spans only repeat it.
    horizon = (
        max([*account.everything.dates, *(first for first, _ in upcoming)]) + 2 * account.terms.per
    )
    rates: dict[range, int] = {}
    for windows, amount in schedules:
        rates[windows] = rates.get(windows, 0) + amount
    dates = heapq.merge(*(range(each.start, min(each.stop, horizon), each.step) for each in rates))
    for date in dict.fromkeys(islice(dates, _FORECAST_WINDOWS)):
        amount = sum(amount for windows, amount in rates.items() if date in windows)
        if not account.try_charge(date, 0, amount):
            return format_time(date)
    return None


def _lifetime_runs_out(available: int, schedules: list[tuple[range, int]]) -> str | None:
    def spent_through(date: int) -> int:
        return sum(
            amount * len(range(each.start, min(each.stop, date + 1), each.step))
            for each, amount in schedules
        )

    date = bisect_right(range(LATEST), available, key=spent_through)
    return format_time(date) if date < LATEST else None
