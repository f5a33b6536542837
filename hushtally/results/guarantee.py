"""The privacy guarantee that is published with a result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from msgspec import UNSET

from hushtally.config.accounting import UNITS_PER_RHO, Accounting
from hushtally.config.cover import relayed_figures
from hushtally.config.epsilon import to_units
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.config.protection import from_direct, from_operator, from_readers, through_relay
from hushtally.privacy.release import Release
from hushtally.results.model import Guarantee, RelayedGuarantee
from hushtally.results.privacy_totals import Loss, privacy_totals

MIXED = "mixed"


def guarantee_of(metric: RecordedMetric, release: Release) -> Guarantee:
    """The guarantee of one release."""
    live = [metric.generations[each].mechanism for each in release.fingerprints]
    has_relayed, has_direct = any(e.relay for e in live), not all(e.relay for e in live)
    # Each generation draws a client's remembered noise anew, and what an ended one revealed stays.
    lifetime = sum(each.lifetime_epsilon for each in metric.mechanisms)
    metric_then = metric.at(release.window)
    total, is_current = metric.device_total, _has_same_terms(metric, release)
    figures = relayed_figures([metric]) if is_current else None
    return Guarantee(
        summary=_summary(metric, has_relayed, has_direct) if is_current else None,
        relayed=RelayedGuarantee(in_a_year=figures, has_direct=has_direct)
        if has_relayed
        else UNSET,
        device_total=total and round(total, 6),
        device_epsilon=metric.device_epsilon,
        local_epsilon=round(max(each.epsilon for each in live), 6),
        lifetime_local_epsilon=round(lifetime, 6) if math.isfinite(lifetime) else None,
        release_epsilon=release.epsilon,
        max_reports_per_client=metric.max_reports_per_client,
        sensitivity=release.sensitivity,
        noise_scale=release.noise_scale,
        budget=release.budget,
        budget_left=release.budget_left,
        lifetime_spend=release.lifetime_spend,
        tally=str(release.tally),
        noise="gaussian" if release.noise.is_gaussian else "laplace",
        delta=release.delta,
        rho=None if release.rho is None else Decimal(release.rho) / UNITS_PER_RHO,
        l2_sensitivity=release.squared_sensitivity and math.sqrt(release.squared_sensitivity),
        totals=privacy_totals([metric_then]) if is_current else (),
    )


def _summary(metric: Metric, has_relayed: bool, has_direct: bool) -> str | None:
    """None for a metric that has left the configuration."""
    if metric.device_total is None:
        return None
    direct = from_direct([metric], "direct reports to this metric") if has_direct else {}
    if has_relayed:
        figures = relayed_figures([metric])
        relayed = figures and through_relay([metric], figures, "relayed reports to this metric")
        return " ".join((relayed | direct).values()) if relayed else None
    if metric.mechanism.relay:  # the device total is of an app that sent none of these reports
        return " ".join((*direct.values(), from_readers([metric.budget_terms])))
    on_the_device = from_operator(metric.device_total, metric.device_epsilon)
    return f"{on_the_device} {from_readers([metric.budget_terms])}"


def _has_same_terms(metric: Metric, release: Release) -> bool:
    """Totals come from today's settings, and would understate a release made under looser ones."""
    then = release.epsilon, release.delta, release.budget
    limit = release.budget_left + (0 if release.delta else release.epsilon)
    is_tightened = metric.budget_terms.epsilon < limit
    return then == (metric.release_epsilon, metric.delta, metric.budget) and not is_tightened


def combined_guarantee(parts: Sequence[Guarantee]) -> Guarantee:
    """The guarantee of a roll-up, from those of its windows in order of time.

    It covers a client's reports in all those windows. The releases may differ in their kinds of
    tally and noise, which are then given as "mixed". The budget's figures are the last window's.
    """
    loss = Loss.total(map(_loss_of, parts))
    tallies, noises = {each.tally for each in parts}, {each.noise for each in parts}
    combined = replace(
        _with_both_ways(parts),
        local_epsilon=max(each.local_epsilon for each in parts),
        release_epsilon=sum((each.release_epsilon for each in parts), Decimal(0)),
        max_reports_per_client=sum(each.max_reports_per_client for each in parts),
        sensitivity=sum(each.sensitivity for each in parts),
        noise_scale=max(each.noise_scale for each in parts),
        tally=tallies.pop() if len(tallies) == 1 else MIXED,
        totals=parts[-1].totals if all(each.totals for each in parts) else (),
        noise=noises.pop() if len(noises) == 1 else MIXED,
    )
    if loss.delta is None:
        return combined
    accounting = Accounting(loss.delta)
    laplace = (each.release_epsilon for each in parts if each.rho is None)
    rho = loss.rho + sum(accounting.cost(epsilon, None) for epsilon in laplace)
    return replace(
        combined,
        release_epsilon=min(loss.epsilon(), accounting.spent(rho)),  # both bounds hold
        delta=loss.delta,
        rho=Decimal(rho) / UNITS_PER_RHO,
        l2_sensitivity=math.hypot(*(each.l2_sensitivity or each.sensitivity for each in parts)),
    )


def _with_both_ways(parts: Sequence[Guarantee]) -> Guarantee:
    """The last window's, but what holds for a relay is never said of a direct report."""
    relayed = [each.relayed for each in parts if each.relayed is not UNSET]
    summaries = {each.relayed and each.relayed.has_direct: each.summary or "" for each in parts}
    summary = summaries.get(True) or " ".join(summaries.values())  # one of both ways says it all
    last = replace(parts[-1], summary=summary if all(each.summary for each in parts) else None)
    if not relayed:
        return last
    figures = relayed[-1].in_a_year if all(each.in_a_year for each in relayed) else None
    has_direct = len(relayed) < len(parts) or any(each.has_direct for each in relayed)
    return replace(last, relayed=RelayedGuarantee(in_a_year=figures, has_direct=has_direct))


def _loss_of(part: Guarantee) -> Loss:
    if part.rho is None:
        return Loss(pure=to_units(part.release_epsilon))
    return Loss(rho=math.ceil(part.rho * UNITS_PER_RHO), delta=part.delta)
