"""The direct way beside the relayed way, in words and a table."""

from collections.abc import Iterator

from hushtally.config.device_total import shown_total
from hushtally.planning.overview import error_text, wrap
from hushtally.planning.plan import MetricPlan, Plan
from hushtally.planning.relaying import DIRECT_EPSILON, RELAYED_EPSILON
from hushtally.planning.ways import Way
from hushtally.text.render import table

_FLOOR = (
    "A year of release noise is the floor of a relayed error, and the cover adds as much variance "
    "again. It is the same number of devices in a fleet of any size, and grows as the root of the "
    "releases that share the budget. So a small fleet wants few metrics and weekly windows."
)


def ways_text(plan: Plan, *, is_new: bool) -> Iterator[str]:
    ways, figures = plan.ways, plan.ways.relayed_figures
    yield "== Direct or relayed"
    if ways.relayed and figures:
        both = ways.direct, ways.relayed
        rows = [
            [f"standard error of {each.metric}", *(_error(each, way) for way in both)]
            for each in plan.metrics
        ]
        learned = (shown_total(way.operator_epsilon) for way in both)
        rows.append(["epsilon that the operator learns in a year", *learned])
        yield table(("", "direct", "relayed"), rows)
        yield wrap(_assumption(plan, is_new))
        yield wrap(
            "Directly, the operator holds each device's reports, and the budget binds only readers "
            "of the results. Through a relay, the operator and the readers learn at most epsilon "
            f"{shown_total(figures.epsilon)} at delta {figures.delta:.3g} in a year. "
            "The relay sees each device's address, time, segment and "
            "which metrics it sends, and learns at most epsilon "
            f"{shown_total(figures.changed_epsilon)} of its values. If the operator and the "
            "relay collude, only the local noise is left: epsilon "
            f"{shown_total(ways.relayed.device_total)} in a year."
        )
        yield wrap(_FLOOR)
    if ways.cannot_be_relayed:
        yield "\n".join(map(wrap, ("Not through a relay:", *ways.cannot_be_relayed.values())))


def _error(plan: MetricPlan, way: Way) -> str:
    asked = way.metrics.get(plan.metric)
    return "none" if asked is None else error_text(plan, asked.std_error)


def _assumption(plan: Plan, is_new: bool) -> str:
    if all(each.relay for each in plan.metrics):
        return f"The direct figures are for local epsilon {DIRECT_EPSILON:g}, in the same budget."
    budget = "a yearly budget that this question has to itself" if is_new else "the same budget"
    cure = "`init CONFIG --relay URL` writes a relayed starter"
    if not is_new:
        budget += ", made to renew and given a delta if need be"
        cure = "`plan CONFIG --fit --relay` converts the configuration"
    return (
        f"The relayed figures are for local epsilon {RELAYED_EPSILON:g}, every device answering, "
        f"and {budget}. {cure}."
    )
