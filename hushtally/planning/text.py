"""A plan in words and tables, for a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from decimal import ROUND_CEILING, Context, Decimal

from hushtally.estimators.tails import FALSE_DISCOVERY_RATE
from hushtally.planning.exposure import Exposure
from hushtally.planning.forecast import MOST_CLIENTS, POWER
from hushtally.planning.gains import CLEARLY_BETTER
from hushtally.planning.overview import error_text, overview, percent, wrap
from hushtally.planning.plan import Detection, MetricPlan, Plan
from hushtally.planning.reach import MOST_DAYS, Reach
from hushtally.planning.ways_text import ways_text
from hushtally.text.render import table

_TO_ADD_IT = (
    "To add it to a direct configuration that you have, paste only the metric's table, without "
    "`budget` and `release_epsilon`. It then shares your budget, so plan that file again."
)
_WHAT_TOTALS_COVER = (
    "Each total covers the reports that a client makes in any span of that length, which touches "
    'one more window than fits in it. "release" counts each window once. "with revisions" is all '
    "that the budget allows, since revisions may spend its reserve and whatever else is left."
)


def plan_text(plan: Plan, *, is_new: bool) -> str:
    """The plan as text. An existing metric gets a block to paste only if that is clearly better."""
    parts = [overview(plan), *ways_text(plan, is_new=is_new)]
    parts += (part for each in plan.metrics for part in _metric(each, plan.group, is_new))
    if len(plan.metrics) > 1:
        parts += ["== All metrics together", _privacy(plan.privacy, plan.group)]
    parts.append(wrap(_WHAT_TOTALS_COVER))
    rows = (
        [
            each.budget,
            f"{each.epsilon:f}{_at(each.delta)}",
            each.per,
            each.runs_out or "never",
            "the ledger" if each.from_ledger else "nothing spent",
        ]
        for each in plan.budgets
    )
    parts += ["== Budgets", table(("budget", "epsilon", "per", "runs out", "starting from"), rows)]
    return "\n\n".join(parts)


def _metric(plan: MetricPlan, group: int, is_new: bool) -> Iterator[str]:
    yield (
        f"== {plan.metric}: {plan.mechanism}, local epsilon {plan.local_epsilon:.4g}, "
        f"release epsilon {plan.release_epsilon:f}{_at(plan.delta)}\n"
        f"Clients: {plan.clients:,}. Window: {plan.window}. "
        f"Reports from each client in a window: {plan.max_reports_per_client:,}."
    )
    if plan.one_in > 1:
        yield f"One in {plan.one_in:,} of them answers in a window. The local error includes that."
    if plan.relay:
        yield f"It goes through relay {plan.relay}, whose cover is part of the release error."
    if plan.mechanism == "histogram":
        yield "Each share below is that of one bucket."
    if plan.detection:
        yield wrap(_verdict(plan.detection))
    for reach in plan.reach:
        if reach.between or reach.verdict != "in_one_window" or not plan.detection:
            yield wrap(_reach(reach, plan))
    subject = "a share"
    if plan.mean_up_to is not None:
        subject = f"the mean (0 to {plan.mean_up_to:,.10g}), at most"
    subject += ", all segments together" * bool(plan.segments)
    errors = [error_text(plan, each) for each in astuple(plan.std_error)]
    yield table(("standard error", "local", "release", "total"), [[f"of {subject}", *errors]])
    if plan.segments:
        yield _segments(plan)
    for each in plan.earlier:
        yield wrap(
            f"The earlier generation {each.fingerprint} ({each.mechanism}, local epsilon "
            f"{each.local_epsilon:.4g}) adds release noise of {error_text(plan, each.added_noise)} "
            "until it ends, however few clients send it. The other figures include that noise, "
            "and assume that all clients have upgraded. While all of them still send this "
            f"generation, the total error is {error_text(plan, each.total_if_all_send_it)}. "
            f"During the upgrade it is at most {error_text(plan, each.total_at_most)}."
        )
    if plan.assumption:
        yield wrap(plan.assumption)
    for gain in plan.gains:
        yield wrap(
            f"With {gain.change}, the total error would be {error_text(plan, gain.std_error)}."
        )
    if not plan.gains and not is_new and not plan.relay:
        tried = "`tally`" if plan.delta else "`tally`, or a `delta`,"
        yield f"Another {tried} would not clearly lower the error."
    if best := plan.best:
        # The alternatives are ranked without the earlier generations' noise.
        alone = plan.std_error.total**2 - sum(each.added_noise**2 for each in plan.earlier)
        if is_new or best.std_errors[best.mechanism] ** 2 < CLEARLY_BETTER**2 * alone:
            rows = ([name, percent(error)] for name, error in best.std_errors.items())
            yield table(("mechanism", "standard error"), rows)
            use = "" if is_new else f", in place of {plan.metric}"
            caveat = (
                " It has no lifetime bound." if plan.lifetime_epsilon and not plan.lasting else ""
            )
            yield f"The best is {best.mechanism}.{caveat} Paste this{use}:"
            yield best.block.rstrip()
            if is_new:
                yield wrap(_TO_ADD_IT)
            elif ".earlier]]" in best.block:
                yield wrap(
                    "An `earlier` table keeps counting the apps that have not upgraded, and adds "
                    "its own release noise until you give it an `end`."
                )
        else:
            yield "No other mechanism is clearly better."
    yield _privacy(plan.privacy, group)
    yield wrap(plan.lifetime_note)


def _segments(plan: MetricPlan) -> str:
    header = ("segment", "of the clients", "clients", "standard error", "smallest share")
    rows = (
        [
            each.segment,
            percent(each.share_of_clients) + " (assumed)" * each.is_assumed,
            f"{each.clients:,}",
            error_text(plan, each.std_error.total),
            "none" if each.smallest_share is None else percent(each.smallest_share),
        ]
        for each in plan.segments
    )
    width = len(header) - (plan.detection is None)
    text = table(header[:width], (row[:width] for row in rows))
    if any(each.is_assumed for each in plan.segments):
        text += "\nAssumed shares are an even split. Give others with --segment-share NAME=SHARE."
    return text


def _reach(reach: Reach, plan: MetricPlan) -> str:
    subject = f"a {percent(reach.size)} share"
    if reach.between and plan.mean_up_to is not None:
        subject = f"a difference of {reach.size * plan.mean_up_to:,.4g} between {reach.between}"
    elif reach.between:
        subject = f"a {100 * reach.size:.3g}-point difference between {reach.between}"
    at_once = f"{_clients(reach.clients_needed)} clients"
    if reach.verdict == "in_one_window":
        return f"One window shows {subject}. That takes {at_once}."
    days = f"more than {MOST_DAYS:,}" if reach.days_needed is None else f"{reach.days_needed:,.4g}"
    wait = f"{days} day{'s' * (days != '1')} of reports"
    if reach.verdict == "in_time":
        return f"It takes {wait} to see {subject}. To see it in one window takes {at_once}."
    cause = " Remembered noise does not average out over days." * bool(plan.lifetime_epsilon)
    larger = (
        f"To see it within {reach.days_allowed:,} day{'s' * (reach.days_allowed > 1)} takes "
        f"{_clients(reach.clients_needed_in_time)} clients, and in one window {at_once}."
    )
    if reach.clients_needed_in_time is None:
        larger = "No realistic number of clients is enough with these settings."
    return (
        f"Not at this size: with {plan.clients:,} clients, it takes {wait} to see {subject}."
        f"{cause} {larger}"
    )


def _clients(needed: int | None) -> str:
    return f"more than {MOST_CLIENTS:,}" if needed is None else f"{needed:,}"


def _verdict(detection: Detection) -> str:
    share, smallest, needed = detection.share, detection.smallest_share, detection.clients_needed
    clients = _clients(needed)
    return (
        f"A {percent(share)} share {'can' if detection.detectable else 'cannot'} be seen. "
        + (
            "No share can be detected. "
            if smallest is None
            else f"The smallest share that can be detected is {percent(smallest)}. "
        )
        + f"Detecting {percent(share)} takes {clients} clients. A value counts as detected if it "
        f"is marked `detected` in {POWER:.0%} of windows, at a {FALSE_DISCOVERY_RATE:.0%} false "
        f"discovery rate over {detection.values:,} values."
    )


def _privacy(exposures: Sequence[Exposure], group: int) -> str:
    header = ("epsilon", "local", "release", "with revisions")
    rows = [
        [f"a {each.span}", *_totals(each.local, each.release, each.release_with_revisions)]
        for each in exposures
    ]
    rows += [
        [
            f"a {each.span}, group of {group:,}",
            *_totals(each.group_local, each.group_release, each.group_release_with_revisions),
        ]
        for each in exposures
    ]
    delta = exposures[0].delta
    return table(header, rows) + (f"\nThe release epsilons hold{_at(delta)}." if delta else "")


def _totals(*epsilons: float | Decimal) -> list[str]:
    upwards = Context(prec=6, rounding=ROUND_CEILING)
    return [f"{float(upwards.create_decimal(str(each))):,.8g}" for each in epsilons]


def _at(delta: Decimal | None) -> str:
    return f" at delta {delta:e}" if delta else ""
