"""Asks a metric's question the other way: through a relay, or directly."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from hushtally.config.derived import even_epsilon
from hushtally.config.device_total import YEAR
from hushtally.config.model import Budget, Metric
from hushtally.errors import ConfigError, require
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.padded_set import PaddedSet
from hushtally.mechanisms.parts.domains import JOINER, NO_NUMBER
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.sampled_flags import SampledFlags
from hushtally.mechanisms.subset_selection import SubsetSelection
from hushtally.planning.gains import SUGGESTED_DELTA, with_mechanism

RELAYED_EPSILON, DIRECT_EPSILON = 8.0, 2.0
PARTNER = "partner"
MOST_ITEMS = 8  # of a set that had no limit
YEARLY_BUDGET = Budget(epsilon=Decimal(8), per=YEAR, delta=Decimal(SUGGESTED_DELTA))
_INSTEAD = {
    "heavy_hitters": 'list the strings that matter under mechanism = "randomized_response"',
    "one_bit_mean": 'ask for the number with mechanism = "histogram"',
    "d_bit_flip": 'ask for the number with mechanism = "histogram"',
}


def relayed_metric(metric: Metric, relay: str) -> Metric:
    """Its current generation through this relay, with every device answering.

    Raises a ConfigError that says what to do if the question cannot be relayed.
    """
    old: Any = metric.mechanism
    if old.relay:
        return metric
    if old.name in _INSTEAD:
        raise ConfigError(
            f"metrics.{metric.name}: {old.name} has no relayed form; remove the metric, or "
            f"{_INSTEAD[old.name]} under a new name"
        )
    require(
        metric.max_reports_per_client == 1,
        f"metrics.{metric.name}.max_reports_per_client",
        "must be 1 for a relay; ask for one answer in each window, such as a histogram of how "
        "often the event happened",
    )
    require(
        not (metric.optional and old.field_names),
        f"metrics.{metric.name}.optional",
        "cannot be relayed; in its place, give each field a value for no answer, and name those "
        "in `default`",
    )
    common = {"local_epsilon": RELAYED_EPSILON, "relay": relay, "one_in": 1, "lasting": old.lasting}
    default, is_open = metric.default, not getattr(old, "values", ())
    new: Mechanism
    if isinstance(old, Histogram):
        default = default or NO_NUMBER
        common["default"] = NO_NUMBER if default == NO_NUMBER else None
        new = replace(old, chosen_tally=None, **common)
    elif old.takes_sets:
        values = old.candidates if is_open else old.values
        default = JOINER.join(each for each in (default or "").split(JOINER) if each in values)
        most = min(getattr(old, "max_items", MOST_ITEMS), len(values))
        new = PaddedSet(values=values, max_items=most, **common)
    else:
        values = old.candidates if is_open else old.values
        if default is None and (is_open or metric.optional):
            default = "other" if is_open else "none"
        values += (default,) * (default not in (None, *values))
        new = RandomizedResponse(values=values, field_names=old.field_names, **common)
    terms = relayed_budget(metric.budget_terms)
    changes: dict[str, Any] = {"budget_terms": terms, "delta": terms.delta, "default": default}
    return replace(metric, mechanism=new, earlier=(), optional=False, tally="open", **changes)


def relayed_budget(budget: Budget) -> Budget:
    """A relay needs a budget that renews and has a delta."""
    return replace(budget, per=budget.per or YEAR, delta=budget.delta or YEARLY_BUDGET.delta)


def relayed_metrics(
    metrics: Mapping[str, Metric], relay: str, *, even: bool = False
) -> tuple[dict[str, Metric], dict[str, str]]:
    """Those that can be relayed, and why each other cannot.

    A budget that has to change is divided evenly, as all are with `even`.
    """
    relayed, refused = {}, {}
    for name, metric in metrics.items():
        try:
            relayed[name] = relayed_metric(metric, relay)
        except ConfigError as error:
            refused[name] = str(error)
    shared = [n for n, e in relayed.items() if even or e.budget_terms != metrics[n].budget_terms]
    for name in shared:
        epsilon = even_epsilon(relayed[name], relayed[name].budget_terms, relayed, shared)
        relayed[name] = replace(relayed[name], release_epsilon=epsilon)
    return relayed, refused


def direct_metric(metric: Metric) -> Metric:
    """Its current generation without a relay, under the same budget."""
    old: Any = metric.mechanism
    if not old.relay:
        return metric
    common: dict[str, Any] = old.reporting() | {"local_epsilon": DIRECT_EPSILON, "relay": ""}
    new: Mechanism
    if isinstance(old, Histogram):
        new = replace(old, **common)
    else:
        kind = SampledFlags if old.takes_sets else SubsetSelection
        new = kind(values=old.values, field_names=old.field_names, **common)
    return with_mechanism(replace(metric, earlier=()), new)
