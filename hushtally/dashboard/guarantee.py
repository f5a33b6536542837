"""What the page says that one metric reveals about a client."""

import math
from dataclasses import dataclass

from hushtally.changes.history import History
from hushtally.changes.memory import released_in
from hushtally.privacy.ledger import Ledger
from hushtally.results.guarantee import combined_guarantee, guarantee_of
from hushtally.results.model import Guarantee, PrivacyTotal
from hushtally.results.privacy_totals import privacy_totals


@dataclass(frozen=True, kw_only=True)
class MetricGuarantee:
    local_epsilon: float  # of one report, in the loosest generation in the range
    lifetime_epsilon: float | None  # of any number of reports of one value, if noise is remembered
    release_epsilon: float  # the largest of any one release in the range
    delta: float
    revised_windows: int
    most_revealing: Guarantee | None  # of all releases of one revised window together
    totals: tuple[PrivacyTotal, ...]  # at today's settings
    relays: tuple[str, ...]  # of the generations in the range
    has_direct: bool


def metric_guarantee(ledger: Ledger, history: History, since: int, until: int) -> MetricGuarantee:
    metric = history.metric
    revisions = released_in(ledger, metric, since, until)
    revised: dict[int, list[Guarantee]] = {
        window: [] for window, revision in revisions.items() if revision
    }
    for entry in ledger.history(metric.name, min(revised)) if revised else ():
        if entry.window in revised and not entry.withheld:
            release = ledger.release((metric.name, entry.window, entry.revision))
            revised[entry.window].append(guarantee_of(metric, release))
    replaced = [each for releases in revised.values() for each in releases]
    epsilon, delta = history.largest_epsilon, history.largest_delta
    if not history.latest:
        epsilon, delta = float(metric.release_epsilon), float(metric.delta or 0)
    lifetime = sum(each.lifetime_epsilon for each in metric.mechanisms)
    together = (combined_guarantee(each) for each in revised.values() if len(each) > 1)
    in_range = metric.at(min(revisions, default=0)).mechanisms
    return MetricGuarantee(
        relays=tuple(sorted({each.relay for each in in_range if each.relay})),
        has_direct=not all(each.relay for each in in_range),
        local_epsilon=max(each.epsilon for each in in_range),
        lifetime_epsilon=lifetime if math.isfinite(lifetime) else None,
        release_epsilon=max([epsilon, *(float(each.release_epsilon) for each in replaced)]),
        delta=max([delta, *(float(each.delta or 0) for each in replaced)]),
        revised_windows=sum(len(each) > 1 for each in revised.values()),
        most_revealing=max(together, key=lambda each: each.release_epsilon, default=None),
        totals=privacy_totals([metric]),
    )
