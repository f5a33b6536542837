"""A plan: what each metric will show, which mechanism suits it, and how its privacy adds up."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context, Decimal

from hushtally.base.checks import check_range
from hushtally.base.limits import MAX_LISTED_VALUES
from hushtally.base.times import DAY, format_span
from hushtally.base.windows import Windows
from hushtally.config.derived import ASSUMED_REPORTS
from hushtally.config.epsilon import check_epsilon, from_units
from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import require
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.planning.exposure import (
    BudgetPlan,
    Exposure,
    budget_plans,
    exposures_of,
    lifetime_note,
    unspent_plan,
)
from hushtally.planning.forecast import MOST_CLIENTS, Forecast, helpful_changes, noise_warning
from hushtally.planning.recommendation import Recommendation, ranked_alternatives, recommend

_LARGEST_RELEASE_EPSILON = 10**7  # so that 30 days of it are a valid budget


@dataclass(frozen=True)
class StandardError:
    """The standard error of a share, or of a mean in the metric's own unit."""

    local: float
    release: float
    total: float


@dataclass(frozen=True, kw_only=True)
class Detection:
    """Whether a value with this share, among so many values, is marked `detected`."""

    values: int
    share: float
    detectable: bool
    smallest_share: float | None
    clients_needed: int | None


@dataclass(frozen=True)
class Gain:
    """The standard error after a change of `tally` or delta, which devices do not see."""

    change: str
    std_error: float


@dataclass(frozen=True, kw_only=True)
class MetricPlan:
    """The predicted error and privacy of one metric."""

    metric: str
    mechanism: str
    clients: int
    window: str
    max_reports_per_client: int
    local_epsilon: float
    release_epsilon: Decimal
    delta: Decimal | None
    tally: str  # its kind
    mean_up_to: float | None
    std_error: StandardError
    assumption: str | None  # about what the clients hold, if the error depends on it
    detection: Detection | None
    gains: list[Gain]
    best: Recommendation | None
    privacy: list[Exposure]
    lifetime_epsilon: float | None  # None: there is no bound
    lifetime_note: str
    warning: str | None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Everything that `plan` prints. Its fields are the keys of the JSON output."""

    group: int
    metrics: list[MetricPlan]
    privacy: list[Exposure]  # of a client that reports to all of them
    budgets: list[BudgetPlan]
    notes: list[str]


def plan_from_numbers(
    *,
    clients: int,
    local_epsilon: float,
    release_epsilon: Decimal,
    values: int,
    share: float,
    reports_per_day: int,
    group: int,
    delta: Decimal | None = None,
) -> Plan:
    """Plans one new metric with daily windows, under the mechanism with the least error."""
    _check(clients, share, group)
    check_range(values, "values", 2, MAX_LISTED_VALUES)
    check_range(reports_per_day, "reports_per_day", 1, 10_000)
    require(
        release_epsilon.is_finite() and 0 < release_epsilon <= _LARGEST_RELEASE_EPSILON,
        "release_epsilon",
        f"is {release_epsilon}; write a number above 0 and at most "
        f"{_LARGEST_RELEASE_EPSILON:,}, such as 0.5",
    )
    check_epsilon(release_epsilon, "release_epsilon")
    budget = _budget_for_30_days(release_epsilon, delta)
    listed = ("no", "yes") if values == 2 else tuple(f"value {i + 1}" for i in range(values))
    draft = Metric(
        name="planned",
        mechanism=RandomizedResponse(values=listed, local_epsilon=local_epsilon),
        windows=Windows(start=0, length=DAY, lateness=0),
        budget="planned",
        release_epsilon=release_epsilon,
        max_reports_per_client=reports_per_day,
        expected_reports=min(clients * reports_per_day, MOST_CLIENTS),
        delta=delta,
        budget_terms=budget,
    )
    best = ranked_alternatives(draft, clients, share)[0][1]
    planned = _metric_plan(best, clients, share, group, recommend(draft, clients, share, budget))
    return Plan(
        group=group,
        metrics=[planned],
        privacy=planned.privacy,
        budgets=[unspent_plan(draft.budget, budget, [draft])],
        notes=[],
    )


def _budget_for_30_days(release_epsilon: Decimal, delta: Decimal | None) -> Budget:
    budget = Budget(epsilon=30 * release_epsilon, per=30 * DAY, delta=delta)
    if delta is None:
        return budget
    needed = budget.accounting.spent(30 * budget.accounting.limit(release_epsilon))
    # The margin covers the rounding of a limit.
    padded = needed + from_units(1 + int(needed))
    return replace(budget, epsilon=Context(prec=3, rounding=ROUND_CEILING).plus(padded))


def plan_from_config(
    config: Config, *, metric: str | None, clients: int | None, share: float, group: int
) -> Plan:
    """Plans one or all of the metrics. Reads the ledger if there is one, and changes nothing."""
    _check(ASSUMED_REPORTS if clients is None else clients, share, group)
    chosen = list(config.metrics.values()) if metric is None else [config.metric(metric)]
    plans, notes = [], []
    for each in chosen:
        expected = each.expected_reports and -(
            -each.expected_reports // each.max_reports_per_client
        )
        size = clients or expected or ASSUMED_REPORTS
        plans.append(_metric_plan(each, size, share, group, recommend(each, size, share)))
    if clients is None and not all(each.expected_reports for each in chosen):
        notes.append(
            f"the plan assumes {ASSUMED_REPORTS:,} clients for metrics without expected_reports; "
            "give --clients for another number"
        )
    budgets = budget_plans(config, notes)
    return Plan(
        group=group,
        metrics=plans,
        privacy=exposures_of(chosen, group),
        budgets=[each for each in budgets if metric is None or each.budget == chosen[0].budget],
        notes=notes,
    )


def _check(clients: int, share: float, group: int) -> None:
    check_range(clients, "clients", 1, MOST_CLIENTS)
    check_range(group, "group", 1, MOST_CLIENTS)
    require(
        0 < share <= 1,
        "share",
        f"is {share:g}; write a share above 0 and up to 1, such as 0.01 or 1%",
    )


def _metric_plan(
    metric: Metric, clients: int, share: float, group: int, best: Recommendation | None
) -> MetricPlan:
    mechanism = metric.mechanism
    forecast = Forecast(metric, len(estimator_for(mechanism).listed))
    errors = forecast.errors(clients, share)
    maximum = estimator_for(mechanism).mean_up_to
    unit = (maximum or 1) / errors.reports
    detection = None
    if forecast.values:
        detection = Detection(
            values=forecast.values,
            share=share,
            detectable=forecast.detects(clients, share),
            smallest_share=forecast.smallest_share(clients),
            clients_needed=forecast.clients_needed(share),
        )
    changes = helpful_changes(
        metric, lambda each: Forecast(each, forecast.values).errors(clients, share).total
    )
    bound = mechanism.lifetime_epsilon
    return MetricPlan(
        metric=metric.name,
        mechanism=mechanism.name,
        clients=clients,
        window=format_span(metric.windows.length),
        max_reports_per_client=metric.max_reports_per_client,
        local_epsilon=mechanism.epsilon,
        release_epsilon=metric.release_epsilon,
        delta=metric.delta,
        tally=str(mechanism.tally_kind),
        gains=[Gain(change, error * unit) for change, error in changes],
        mean_up_to=maximum,
        std_error=StandardError(errors.local * unit, errors.release * unit, errors.total * unit),
        assumption=forecast.assumption(),
        detection=detection,
        best=best,
        privacy=exposures_of([metric], group),
        lifetime_epsilon=bound if math.isfinite(bound) else None,
        lifetime_note=lifetime_note(mechanism),
        warning=noise_warning(metric, int(errors.reports)),
    )
