"""What a plan leads with: both bounds, each metric's error, and what cannot be answered."""

import textwrap
from collections.abc import Iterator

from hushtally.changes.figures import figure_name
from hushtally.changes.significance import BASELINE
from hushtally.config.device_total import shown_total
from hushtally.config.watch import SEGMENTS, TIME
from hushtally.planning.plan import MetricPlan, Plan
from hushtally.planning.watching import WATCH_POWER, WatchPlan
from hushtally.text.render import table


def overview(plan: Plan) -> str:
    header = ("metric", "window", "one_in", "release_epsilon", "device total", "standard error")
    rows = (
        [
            each.metric,
            each.window,
            f"{each.one_in:,}",
            f"{each.release_epsilon:f}",
            shown_total(each.device_total),
            error_text(each, each.std_error.total),
            _wait(each),
        ]
        for each in plan.metrics
    )
    errors = table((*header, "answer in"), rows, left=2)
    parts = ["\n".join(map(wrap, _bounds(plan))), errors, wrap(_verdict(plan))]
    parts += (wrap(_watch(each, metric)) for metric in plan.metrics for each in metric.watches)
    return "\n\n".join(parts)


def swamped_warning(plan: Plan) -> str | None:
    """One warning for all the metrics whose release noise is too large."""
    swamped = [each for each in plan.metrics if each.warning]
    if len(swamped) < 2:
        return swamped[0].warning if swamped else None
    return (
        f"the release noise more than doubles the error of {len(swamped)} metrics: "
        f"{', '.join(each.metric for each in swamped)}. `plan CONFIG --metric NAME` lists the "
        "cures for one, and `plan CONFIG --fit` divides the budget by need"
    )


def _bounds(plan: Plan) -> Iterator[str]:
    bound = "No `device_epsilon` bounds it."
    if plan.device_epsilon is not None:
        bound = f"`device_epsilon` allows {plan.device_epsilon:,.12g}."
    holder, readers = "whoever holds the reports", "readers of the results"
    if all(each.relay for each in plan.metrics):
        holder, readers = "an operator and a relay that collude", f"the operator and {readers}"
    yield (
        f"Device total: a local epsilon of {shown_total(plan.device_total)} in any 365 days, "
        f"against {holder}. {bound}"
    )
    for each in plan.budgets:
        delta = f" at delta {each.delta:e}" if each.delta else ""
        span = "in all" if each.per == "lifetime" else f"per {each.per}"
        end = f" It runs out at {each.runs_out}." if each.runs_out else ""
        amount = f"epsilon {each.epsilon:f}{delta} {span}"
        yield f"Budget {each.budget}: {amount}, against {readers}.{end}"


def _wait(plan: MetricPlan) -> str:
    days = plan.answer.days_needed
    if plan.answer.verdict == "not_at_this_size" or days is None:
        return "not at this size"
    return f"{days:,.4g} day{'s' * (days != 1)}"


def _verdict(plan: Plan) -> str:
    share, difference, days = plan.share, plan.difference, plan.metrics[0].answer.days_allowed
    goal = f"a {percent(share)} share"
    if difference is not None:
        goal = f"a rise of {100 * difference:.3g} points from {goal}"
    elif any(each.mean_up_to for each in plan.metrics):
        goal += f", or a mean's move by {percent(share)} of its range,"
    sizes = {each.clients for each in plan.metrics}
    fleet = f"With {min(sizes):,} clients" if len(sizes) == 1 else "With the expected clients"
    meaning = f"The error is that of one window. An answer is to see {goal} within {days:,} days."
    lost = [each.metric for each in plan.metrics if each.answer.verdict == "not_at_this_size"]
    if not lost:
        return f"{meaning} {fleet}, every question can be answered."
    return (
        f"{meaning} {fleet}, these questions cannot be answered: {', '.join(lost)}. Remove them, "
        "which leaves more for the others, or ask them with fewer values. --share and --days say "
        "what counts as an answer."
    )


def _watch(plan: WatchPlan, metric: MetricPlan) -> str:
    watch, subject = plan.watch, f"The watch on {metric.metric}"
    if watch.across != TIME and len(plan.sides) < 2:
        return f"{subject} has nothing to compare until a second segment is listed."
    before, after = (
        percent(each) if watch.value is not None else f"{float(f'{each:.3g}'):,.12g}"
        for each in (plan.before, plan.after)
    )
    way = "rise" if plan.after > plan.before else "fall"
    change = f"a {way} in {figure_name(watch)} from {before} to {after}"
    if plan.sides:
        field = "" if watch.across == SEGMENTS else f"{watch.across} "
        (old, its_part), (new, part) = plan.sides.items()
        change += (
            f" between {field}{old} and {field}{new}, which have {percent(its_part)} and "
            f"{percent(part)} of the clients"
        )
    else:
        change += f" after {BASELINE} steady windows"
    days, allowed = plan.days_needed, metric.answer.days_allowed
    text = f"{subject} cannot be relied on, with {metric.clients:,} clients, to name {change}."
    if days is not None:
        wait = f"{days:,.4g} day{'s' * (days != 1)}"
        text = f"{subject} takes {wait} to name, in {WATCH_POWER:.0%} of cases, {change}."
        if days <= allowed or plan.windows_needed == 1:
            return text
    if needed := plan.clients_needed_in_time:
        text += f" To name it within {allowed:,} days takes {needed:,} clients."
    is_tail = watch.quantile and not 0.25 <= watch.quantile <= 0.75
    return text + " A watch on the median needs fewer." * bool(is_tail)


def error_text(plan: MetricPlan, error: float) -> str:
    return percent(error) if plan.mean_up_to is None else f"{error:,.4g}"


def percent(share: float) -> str:
    return f"{100 * share:,.0f}%" if share >= 1 else f"{100 * share:.3g}%"


def wrap(text: str) -> str:
    return textwrap.fill(text, 88)
