"""How much privacy one client can lose in any day, week or year, at the present settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple, Self

from hushtally.base.times import DAY
from hushtally.base.windows import Windows
from hushtally.config.accounting import Accounting
from hushtally.config.device_total import YEAR, counted_reports, lasting_values, windows_touched
from hushtally.config.epsilon import from_units
from hushtally.config.model import Budget, Metric
from hushtally.results.model import PrivacyTotal

SPANS = {"day": DAY, "week": 7 * DAY, "year": YEAR}


@dataclass(frozen=True)
class Loss:
    """What some releases reveal together. Laplace noise adds in epsilon, and Gaussian in rho."""

    pure: int = 0  # both in the units of config/accounting.py
    rho: int = 0
    delta: Decimal | None = None

    @classmethod
    def of(cls, units: int, delta: Decimal | None) -> Self:
        """From an amount of a budget that has this delta."""
        return cls(pure=units) if delta is None else cls(rho=units, delta=delta)

    @classmethod
    def total(cls, losses: Iterable[Self]) -> Self:
        """A rho holds at every delta, so the sum is stated at the smallest."""
        parts = list(losses)
        delta = min((each.delta for each in parts if each.delta), default=None)
        return cls(sum(each.pure for each in parts), sum(each.rho for each in parts), delta)

    def epsilon(self, group: int = 1) -> Decimal:
        """At `delta`, for so many clients together."""
        return from_units(group * self.pure) + Accounting(self.delta).spent(group**2 * self.rho)


class _Terms(NamedTuple):
    """All that the totals need of a metric. Unlike a metric, it is quick to hash."""

    windows: Windows
    max_reports_per_client: int
    generations: tuple[tuple[float, int, int | None], ...]  # epsilon, one_in and lasting values
    release_epsilon: Decimal
    rho: int | None
    delta: Decimal | None
    budget: str
    budget_terms: Budget

    @classmethod
    def of(cls, metric: Metric) -> Self:
        return cls(
            metric.windows,
            metric.max_reports_per_client,
            tuple((float(e.epsilon), e.one_in, lasting_values(e)) for e in metric.mechanisms),
            metric.release_epsilon,
            metric.rho,
            metric.delta,
            metric.budget,
            metric.budget_terms,
        )


def privacy_totals(metrics: Sequence[Metric], group: int = 1) -> tuple[PrivacyTotal, ...]:
    """The totals of `group` clients that each report to all these metrics."""
    return _totals(tuple(map(_Terms.of, metrics)), group)


@lru_cache(maxsize=1024)  # every window's result states them
def _totals(metrics: tuple[_Terms, ...], group: int) -> tuple[PrivacyTotal, ...]:
    budgets: dict[str, list[_Terms]] = {}
    for metric in metrics:
        budgets.setdefault(metric.budget, []).append(metric)
    totals = []
    for name, span in SPANS.items():
        local = sum(_on_the_device(each, span) for each in metrics)
        firsts = Loss.total(_first_releases(each, span) for each in budgets.values())
        most = Loss.total(_with_revisions(each, span) for each in budgets.values()).epsilon(group)
        totals.append(
            PrivacyTotal(
                span=name,
                local=round(group * local, 6),
                release=firsts.epsilon(group),
                release_with_revisions=most,
                delta=firsts.delta,
            )
        )
    return tuple(totals)


def _on_the_device(metric: _Terms, span: int) -> float:
    """An upgraded device spends on several generations, but its cap covers them all together."""
    windows, cap = _windows_touched(metric, span), metric.max_reports_per_client
    each_in_full = sum(
        epsilon * counted_reports(windows, one_in, values, cap)
        for epsilon, one_in, values in metric.generations
    )
    return min(each_in_full, windows * cap * max(epsilon for epsilon, _, _ in metric.generations))


def _windows_touched(metric: _Terms, span: int) -> int:
    windows = metric.windows
    in_all = -(-(windows.end - windows.start) // windows.length)
    return min(windows_touched(windows.length, span), in_all)


def _first_releases(metrics: Sequence[_Terms], span: int) -> Loss:
    """Of metrics that share a budget, if no window is revised."""
    terms, accounting = metrics[0].budget_terms, Accounting(metrics[0].delta)
    units = sum(
        _windows_touched(each, span) * accounting.cost(each.release_epsilon, each.rho)
        for each in metrics
    )
    unreserved = accounting.limit(terms.epsilon - terms.reserve)
    units = min(units, _periods_touched(metrics, span, terms.per) * unreserved)
    return Loss.of(units, accounting.delta)


def _with_revisions(metrics: Sequence[_Terms], span: int) -> Loss:
    """Only the budget limits revisions: those of one window may spend all of it."""
    terms = metrics[0].budget_terms
    periods = _periods_touched(metrics, span, terms.per)
    return Loss.of(periods * terms.accounting.limit(terms.epsilon), terms.delta)


def _periods_touched(metrics: Sequence[_Terms], span: int, per: int | None) -> int:
    """How many of a budget's periods are enough to hold the start of every touched window."""
    if per is None:
        return 1
    apart = sum(
        -(-_windows_touched(each, span) // -(-per // each.windows.length)) for each in metrics
    )
    together = -(-(span + max(each.windows.length for each in metrics)) // per)
    return min(apart, together)
