"""What protects a person from each party, in words that an app's user can follow."""

import math
from collections.abc import Collection, Iterable
from decimal import ROUND_CEILING, Context

from hushtally.base.times import DAY, format_span
from hushtally.config.cover import RelayedFigures, relayed_figures
from hushtally.config.device_total import device_total, epsilon_in_a_year, shown_total
from hushtally.config.model import Budget, Config, Metric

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


def protections(config: Config) -> dict[str, str]:
    """By title, what holds for all these metrics together, in every generation that they have."""
    metrics = config.metrics.values()
    if figures := relayed_figures(metrics):
        return through_relay(metrics, figures) | from_direct(metrics)
    total = from_operator(device_total(config), config.device_epsilon)
    return {"Device total": total, "Budget": from_readers(_budgets(metrics))}


def through_relay(
    metrics: Collection[Metric], figures: RelayedFigures, whose: str = "relayed reports"
) -> dict[str, str]:
    """Against each of the four parties. `whose` says which reports these metrics stand for."""
    changed = shown_total(figures.changed_epsilon)
    return {
        "The operator": (
            "In any 365 days, the operator learns at most an epsilon of "
            f"{shown_total(figures.epsilon)} (at delta {_shown_delta(figures.delta)}) about "
            f"whether a person sent reports through the relay, and {changed} (at delta "
            f"{_shown_delta(figures.changed_delta)}) about whether they gave one answer or "
            "another. Only the second figure holds for whether a person sent reports once the "
            "relay's limit for their network address or for the whole project is reached, which "
            "the operator can bring about. "
            "The relay, which someone else runs, mixes everyone's encrypted answers with "
            "made-up ones, so the operator sees only noisy counts, and no address or time. That "
            "holds for the present version of the app, and an upgrade can add to it."
        ),
        "Readers": from_readers(_budgets(metrics)),
        "The relay": (
            "The relay cannot read an answer. It sees a device's network address, the time, its "
            "segment and which questions it answers. From the results, it learns at most an "
            f"epsilon of {changed} (at delta {_shown_delta(figures.changed_delta)}) in any 365 "
            "days about whether a person gave one answer or another."
        ),
        "Both together": (
            "If the operator and the relay work together, they can read each device's reports, "
            "and only the noise that the device adds protects a person. In any 365 days, one "
            f"device's {whose} add up to an epsilon of at most "
            f"{shown_total(_yearly_total(metrics, relayed=True))}. Assume that the two together "
            "can learn a person's answers."
        ),
    }


def from_direct(metrics: Collection[Metric], whose: str = "direct reports") -> dict[str, str]:
    """For the generations that go round the relay, if there are any."""
    if not (total := _yearly_total(metrics, relayed=False)):
        return {}
    return {
        "Direct reports": (
            "Some apps, or versions of an app, report directly, and no relay protects them. "
            "Against whoever collects those reports, only the noise that a device adds protects a "
            f"person. In any 365 days, one device's {whose} add up to an epsilon of at most "
            f"{shown_total(total)}."
        )
    }


def _yearly_total(metrics: Iterable[Metric], *, relayed: bool) -> float:
    """For a device that sends each metric's costliest generation of this kind."""
    alike = (
        [each for each in metric.generations.values() if bool(each.mechanism.relay) == relayed]
        for metric in metrics
    )
    return math.fsum(max(map(epsilon_in_a_year, each), default=0) for each in alike)


def _budgets(metrics: Iterable[Metric]) -> Iterable[Budget]:
    return {each.budget: each.budget_terms for each in metrics}.values()


def _shown_delta(delta: float) -> str:
    return f"{float(Context(3, ROUND_CEILING).create_decimal(repr(delta))):g}"


def _allowance(budget: Budget) -> str:
    delta = f" (at delta {float(budget.delta):g})" if budget.delta else ""
    amount = f"an epsilon of {budget.epsilon:f}{delta}"
    if budget.per is None:
        return f"{amount} for all time"
    days, rest = divmod(budget.per, DAY)
    span = f"span of {format_span(budget.per)}" if rest else f"{days:,} days" if days > 1 else "day"
    return f"{amount} for any {span}"
