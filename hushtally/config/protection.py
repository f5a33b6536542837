"""What protects a person from each of two parties, in words that an app's user can follow."""

from collections.abc import Iterable

from hushtally.base.times import DAY, format_span
from hushtally.config.device_total import device_total, shown_total
from hushtally.config.model import Budget, Config

EPSILON_MEANING = "Epsilon measures how much is revealed about a person. Smaller is more private."


def from_operator(total: float, bound: float | None) -> str:
    """The device total, beside `device_epsilon` if there is one."""
    limit = "" if bound is None else f", within a limit of {shown_total(bound)}"
    return (
        "Against whoever collects the reports, only the noise that a device adds protects a "
        "person. In any 365 days, one device's reports add up to an epsilon of at most "
        f"{shown_total(total)}{limit}. That holds for the present version of the app, and an "
        "upgrade can add to it."
    )


def from_readers(budgets: Iterable[Budget]) -> str:
    return (
        "Against whoever reads the results, the server adds more noise. Its budget holds the "
        f"results to {', plus '.join(map(_allowance, budgets))}."
    )


def protections(config: Config) -> tuple[str, str]:
    """Against the operator, and against readers of the results of all these metrics."""
    budgets = {each.budget: each.budget_terms for each in config.metrics.values()}
    total = device_total(config)
    return from_operator(total, config.device_epsilon), from_readers(budgets.values())


def _allowance(budget: Budget) -> str:
    delta = f" (at delta {float(budget.delta):g})" if budget.delta else ""
    amount = f"an epsilon of {budget.epsilon:f}{delta}"
    if budget.per is None:
        return f"{amount} for all time"
    days, rest = divmod(budget.per, DAY)
    span = f"span of {format_span(budget.per)}" if rest else f"{days:,} days" if days > 1 else "day"
    return f"{amount} for any {span}"
