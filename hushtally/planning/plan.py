"""A plan: what each metric will show, which mechanism suits it, and how its privacy adds up."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context, Decimal
from functools import partial

from hushtally.base.checks import check_range
from hushtally.base.times import DAY, format_span, format_time
from hushtally.base.windows import Windows
from hushtally.config.derived import ASSUMED_REPORTS
from hushtally.config.device_total import device_total, epsilon_in_a_year
from hushtally.config.epsilon import check_epsilon, from_units
from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import require
from hushtally.estimators.registry import estimator_for
from hushtally.planning.blocks import budget_block, change_block, metric_block
from hushtally.planning.exposure import (
    BudgetPlan,
    Exposure,
    budget_plans,
    exposures_of,
    lifetime_note,
    unspent_plan,
)
from hushtally.planning.forecast import (
    MOST_CLIENTS,
    Forecast,
    StandardError,
    helpful_changes,
    noise_warning,
)
from hushtally.planning.questions import Question
from hushtally.planning.reach import Goal, Reach, reaches
from hushtally.planning.recommendation import (
    Recommendation,
    ranked_alternatives,
    ranked_sizes,
    recommend,
)
from hushtally.planning.relaying import PARTNER, YEARLY_BUDGET, relayed_metrics
from hushtally.planning.segments import ROUNDING, SegmentPlan, check_segment_shares, segment_plans
from hushtally.planning.watching import WatchPlan, watch_plans
from hushtally.planning.ways import Ways, both_ways

_LARGEST_RELEASE_EPSILON = 10**7  # so that 30 days of it are a valid budget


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
class EarlierPlan:
    """What an earlier generation that has not ended does to the standard error."""

    fingerprint: int
    mechanism: str
    local_epsilon: float
    added_noise: float  # of its part of the tally, which is there even if no client sends it
    total_with_noise: float  # if all clients send the current generation, as in `std_error`
    total_if_all_send_it: float
    total_at_most: float  # however the clients divide between it and the current generation


@dataclass(frozen=True, kw_only=True)
class MetricPlan:
    """The predicted error and privacy of one metric."""

    metric: str
    mechanism: str
    relay: str | None
    clients: int
    window: str
    max_reports_per_client: int
    one_in: int
    lasting: bool
    local_epsilon: float
    device_total: float  # its part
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
    segments: list[SegmentPlan]
    reach: list[Reach]
    answer: Reach  # of the difference if one was asked for, and else of the share
    watches: list[WatchPlan]
    earlier: list[EarlierPlan]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Everything that `plan` prints. Its fields are the keys of the JSON output."""

    device_total: float  # of all metrics, also if only one is planned
    device_epsilon: float | None
    share: float
    difference: float | None
    group: int
    metrics: list[MetricPlan]
    privacy: list[Exposure]  # of a client that reports to all of them
    budgets: list[BudgetPlan]
    ways: Ways
    notes: list[str]


def plan_from_question(
    question: Question,
    goal: Goal,
    *,
    clients: int,
    release_epsilon: Decimal,
    reports_per_day: int,
    group: int,
    delta: Decimal | None = None,
    start: int | None = None,
) -> Plan:
    """Plans one new metric with daily windows, under the mechanism with the least error.

    With `start`, the block to paste is a whole configuration.
    """
    _check(clients, group)
    check_range(reports_per_day, "reports_per_day", 1, 10_000)
    require(
        release_epsilon.is_finite() and 0 < release_epsilon <= _LARGEST_RELEASE_EPSILON,
        "release_epsilon",
        f"is {release_epsilon}; write a number above 0 and at most "
        f"{_LARGEST_RELEASE_EPSILON:,}, such as 0.5",
    )
    check_epsilon(release_epsilon, "release_epsilon")
    budget = _budget_for_30_days(release_epsilon, delta)
    segments = list(goal.segment_shares)
    check_segment_shares(goal.segment_shares, segments)
    if segments and sum(goal.segment_shares.values()) < 1 - ROUNDING and "other" not in segments:
        segments.append("other")
    draft = Metric(
        name="planned",
        mechanism=question.mechanism,
        default=question.default,
        fixed=question.mechanism.field_names[:1] or None,
        segments=tuple(segments),
        other_segment="other" if "other" in segments else None,
        tally="least_noise",
        windows=Windows(start=0, length=DAY, lateness=0),
        budget="planned",
        release_epsilon=release_epsilon,
        max_reports_per_client=reports_per_day,
        expected_reports=min(clients * reports_per_day, MOST_CLIENTS),
        delta=delta,
        budget_terms=budget,
    )
    if not (ranked := ranked_alternatives(draft, clients, goal.share)):
        ranked = ranked_sizes(draft, clients, goal.share)
    top, total = "", epsilon_in_a_year(draft)
    if start is not None:
        top = (
            f'start = {format_time(start)}\nwindow = "1d"\ndevice_epsilon = {math.ceil(total)}\n\n'
        )
    top += f"{budget_block(draft.budget, budget)}\n"
    best = recommend(ranked, lambda each: top + metric_block(each, draft.name))
    planned = _metric_plan(ranked[0][1], clients, goal, group, best, watches=0)
    yearly = {draft.name: draft.under(YEARLY_BUDGET)}
    relayed, refused = relayed_metrics(yearly, PARTNER, even=True)
    return Plan(
        device_total=total,
        device_epsilon=None if start is None else math.ceil(total),
        share=goal.share,
        difference=goal.difference,
        group=group,
        metrics=[planned],
        privacy=planned.privacy,
        budgets=[unspent_plan(draft.budget, budget, [draft])],
        ways=both_ways(
            [ranked[0][1]], relayed.values(), refused, {draft.name: clients}, goal.share
        ),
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
    config: Config, goal: Goal, *, metric: str | None, clients: int | None, group: int
) -> Plan:
    """Plans one or all of the metrics. Reads the ledger if there is one, and changes nothing."""
    _check(ASSUMED_REPORTS if clients is None else clients, group)
    chosen = list(config.metrics.values()) if metric is None else [config.metric(metric)]
    known = dict.fromkeys(name for each in chosen for name in each.segments)
    check_segment_shares(goal.segment_shares, known)
    plans, notes = [], []
    watches = sum(len(each.watches) for each in config.metrics.values())
    for each in chosen:
        size = clients_of(each, clients)
        ranked = ranked_alternatives(each.generations[each.mechanism.fingerprint], size, goal.share)
        best = recommend(ranked, partial(change_block, each))
        plans.append(_metric_plan(each, size, goal, group, best, watches))
    if clients is None and not all(each.expected_reports for each in chosen):
        notes.append(
            f"the plan assumes {ASSUMED_REPORTS:,} clients for metrics without expected_reports; "
            "give --clients for another number"
        )
    budgets = budget_plans(config, notes)
    relayed, refused = relayed_metrics(config.metrics, next(iter(config.relays), PARTNER))
    sizes = {each.metric: each.clients for each in plans}
    return Plan(
        device_total=device_total(config),
        device_epsilon=config.device_epsilon,
        share=goal.share,
        difference=goal.difference,
        group=group,
        metrics=plans,
        privacy=exposures_of(chosen, group),
        budgets=[each for each in budgets if metric is None or each.budget == chosen[0].budget],
        ways=both_ways(config.metrics.values(), relayed.values(), refused, sizes, goal.share),
        notes=notes,
    )


def clients_of(metric: Metric, given: int | None) -> int:
    """How many clients are active in a window, whether or not `one_in` lets them answer."""
    if given is not None:
        check_range(given, "clients", 1, MOST_CLIENTS)
    expected = -(-(metric.expected_reports or 0) // metric.max_reports_per_client)
    return given or expected or ASSUMED_REPORTS


def _check(clients: int, group: int) -> None:
    check_range(clients, "clients", 1, MOST_CLIENTS)
    check_range(group, "group", 1, MOST_CLIENTS)


def _metric_plan(
    whole: Metric, clients: int, goal: Goal, group: int, best: Recommendation | None, watches: int
) -> MetricPlan:
    forecast = Forecast.of(whole)
    whole = forecast.metric
    metric, *earlier = whole.generations.values()
    mechanism, share = metric.mechanism, goal.share
    error = forecast.std_error(clients, share)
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
        whole, lambda each: Forecast(each, forecast.values).std_error(clients, share).total
    )
    segments = segment_plans(forecast, clients, share, goal.segment_shares)
    reach = reaches(forecast, clients, goal, segments)
    # A mean has no share to detect, so it is asked for a move by that share of its range.
    move = replace(goal, share=min(share, 0.5), difference=min(share, 0.5))
    bound = mechanism.lifetime_epsilon
    return MetricPlan(
        metric=metric.name,
        mechanism=mechanism.name,
        relay=mechanism.relay or None,
        clients=clients,
        window=format_span(metric.windows.length),
        max_reports_per_client=metric.max_reports_per_client,
        one_in=mechanism.one_in,
        lasting=mechanism.lasting,
        local_epsilon=mechanism.epsilon,
        device_total=epsilon_in_a_year(metric),
        release_epsilon=metric.release_epsilon,
        delta=metric.delta,
        tally=str(mechanism.tally_kind),
        gains=[Gain(*each) for each in changes],
        mean_up_to=estimator_for(mechanism).mean_up_to,
        std_error=error,
        assumption=forecast.assumption(),
        detection=detection,
        best=best,
        privacy=exposures_of([whole], group),
        lifetime_epsilon=bound if math.isfinite(bound) else None,
        lifetime_note=lifetime_note(mechanism),
        warning=noise_warning(whole, clients * metric.max_reports_per_client),
        segments=segments,
        reach=reach,
        answer=(reach or reaches(forecast, clients, move, segments))[-1],
        watches=watch_plans(forecast, clients, goal, segments, watches),
        earlier=[_earlier_plan(each, metric, error, clients, share) for each in earlier],
    )


def _earlier_plan(
    own: Metric, current: Metric, whole: StandardError, clients: int, share: float
) -> EarlierPlan:
    error = Forecast(own, len(estimator_for(own.mechanism).listed)).std_error(clients, share)
    # A result adds up the local errors of hashed generations in full, as they may collide alike.
    both_hashed = min(each.mechanism.layout.cohorts for each in (own, current)) > 1
    worst = math.hypot(error.local, whole.local) if both_hashed else max(error.local, whole.local)
    return EarlierPlan(
        fingerprint=own.mechanism.fingerprint,
        mechanism=own.mechanism.name,
        local_epsilon=own.mechanism.epsilon,
        added_noise=error.release,
        total_with_noise=whole.total,
        total_if_all_send_it=math.hypot(error.local, whole.release),
        total_at_most=math.hypot(worst, whole.release),
    )
