"""What a metric would gain from another `tally`, or from a delta in its budget."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction

from hushtally.config.accounting import Accounting
from hushtally.config.derived import with_tally_setting
from hushtally.config.model import Metric
from hushtally.errors import ConfigError
from hushtally.mechanisms.interface import Mechanism

CLEARLY_BETTER = 0.95  # of the present error
SUGGESTED_DELTA = "1e-6"
_THREE_DIGITS = Context(prec=3, rounding=ROUND_FLOOR)


def release_changes(metric: Metric) -> Iterator[tuple[str, Metric]]:
    """Changes that devices do not see: each as its settings in words, and the changed metric."""
    starts = [("", metric)]
    if metric.delta is None:
        with suppress(ConfigError):  # its share of the budget is too small
            gaussian = _with_delta(metric)
            settings = (
                f"delta = {SUGGESTED_DELTA} in budget {metric.budget} with release_epsilon = "
                f"{gaussian.release_epsilon:f} (the same share of the budget)"
            )
            starts.append((settings, gaussian))
    for settings, start in starts:
        if settings:
            yield settings, start
        with suppress(ConfigError):  # its tally is too large
            changed = with_tally_setting(start, "least_noise")
            if changed.mechanism.tally_kind != start.mechanism.tally_kind:
                words = 'tally = "least_noise" (which fixes the list)'
                yield " and ".join(filter(None, (words, settings))), changed


def with_mechanism(metric: Metric, mechanism: Mechanism) -> Metric:
    """The metric with this mechanism, and the kind of tally that its `tally` then chooses."""
    changed = replace(metric, mechanism=replace(mechanism, chosen_tally=None))
    return with_tally_setting(changed, metric.tally)


def _with_delta(metric: Metric) -> Metric:
    """The metric with Gaussian noise, taking the same share of its budget in each window."""
    delta, epsilon, terms = Decimal(SUGGESTED_DELTA), metric.release_epsilon, metric.budget_terms
    accounting, unreserved = Accounting(delta), terms.epsilon - terms.reserve
    rho = accounting.limit(unreserved) * Fraction(epsilon) // Fraction(unreserved)
    epsilon = _THREE_DIGITS.plus(accounting.left(rho))
    changed = replace(
        metric, delta=delta, release_epsilon=epsilon, budget_terms=replace(terms, delta=delta)
    )
    return with_mechanism(changed, metric.mechanism)
