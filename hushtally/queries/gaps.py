"""The windows of a range that have no result, and why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal

from hushtally.config.model import Metric
from hushtally.privacy.ledger import Ledger
from hushtally.results.model import MissingReason

GapReason = MissingReason | Literal["revision_withheld"]


@dataclass(frozen=True)
class Gap:
    """Consecutive windows of one metric that lack a result, or a revision, for one reason."""

    metric: str
    start: int
    end: int
    windows: int
    reason: GapReason
    budget: str  # that withheld them, or empty


def gaps_of(
    ledger: Ledger,
    metric: Metric,
    released: Mapping[int, int],
    since: int,
    until: int,
    span: tuple[int, int] | None = None,
) -> Iterator[Gap]:
    """The gaps in a span, of which the caller has read the `released` revision of each window.

    `since` and `until` are the range that was asked for. Without a span, the gaps are those from
    the first released or withheld window in that range to the last.
    """
    windows, length = metric.windows, metric.windows.length
    known: dict[int, tuple[GapReason, str] | None] = dict.fromkeys(released)
    for each in ledger.withheld(metric.name, *(span or (since, until - length + 1))):
        if each.revision > released.get(each.window, -1):
            is_revision = each.window in released
            known[each.window] = "revision_withheld" if is_revision else "withheld", each.budget
    if span is None and not known:
        return
    start, end = span or (min(known), max(known) + length)

    def cause(window: int) -> tuple[GapReason, str] | None:
        is_asked = since <= window <= until - length
        if is_asked and window in known:
            return known[window]
        if window not in windows:
            return "outside_metric", ""
        return "not_released" if is_asked else "outside_range", ""

    # A span may hold millions of windows, so visit only those where the cause can change.
    limits = windows.start, windows.end, since, until - length + 1
    whole = {each for each, reason in known.items() if reason is None}
    turns = whole ^ {each + length for each in whole}
    turns |= {each + step for each in known.keys() - whole for step in (0, length)}
    turns |= set(map(windows.first_from, limits))
    edges = [start, *sorted(each for each in turns if start < each < end), end]
    for found, group in groupby(pairwise(edges), lambda stretch: cause(stretch[0])):
        if found:
            stretches = list(group)
            first, last = stretches[0][0], stretches[-1][1]
            yield Gap(metric.name, first, last, (last - first) // length, *found)
