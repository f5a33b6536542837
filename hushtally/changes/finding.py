"""Finds the estimates that changed by more than noise can explain."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from hushtally.base.times import DAY, LATEST, format_time
from hushtally.changes.history import History
from hushtally.changes.series import Series, read_series
from hushtally.changes.significance import BASELINE, Difference, differences
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.privacy.ledger import Ledger
from hushtally.results.removed import readable_metric

FALSE_ALARM_RATE = 0.05
FALSE_ALARM_SPAN = 30 * DAY
PROMISE = (
    f"In any {FALSE_ALARM_SPAN // DAY} days of results, the chance that noise alone causes a "
    f"listed change in any metric is {FALSE_ALARM_RATE:.0%} or less, however often you look."
)


@dataclass(frozen=True)
class Change:
    """A share or a mean that moved. An empty segment is the total, and a mean has no value.

    The window is the one whose result showed the change. `before` is the level from
    `before_start` to `after_start`, and `after` is the level from then to the window's end.
    """

    metric: str
    segment: str
    value: str
    window_start: str
    window_end: str
    before: float
    after: float
    kind: Literal["rose", "fell", "new"]
    description: str = ""  # the value in words, such as "crashed = yes, within version = 1.5"
    before_start: str = ""
    after_start: str = ""


@dataclass(frozen=True)
class Changes:
    """The changes in a range, the earliest first, and within a window the most telling first."""

    found: list[Change]
    windows_compared: int
    promise: str = PROMISE
    notes: tuple[str, ...] = ()  # on the metrics that could not be checked


def find_changes(
    ledger: Ledger,
    metrics: Sequence[str] = (),
    since: int = 0,
    until: int = LATEST,
    *,
    last: int | None = None,
    now: int = LATEST,
) -> Changes:
    """The changes in these metrics, or in all configured ones, between two times.

    The arguments only select: a window has the same changes whatever is asked for. `last` keeps
    the windows that reach into that span before the end of the newest one that is closed `now`.
    """
    if last == 0:
        raise UsageError("--last is zero, so it holds no window; write a span such as 1d")
    if since and last is not None:
        raise UsageError("--last and --from both set the start of the range; leave one of them out")
    watched, found, compared, notes = count_metrics(ledger), [], 0, []
    for name in dict.fromkeys(metrics or ledger.config.metrics):
        metric, start, end = readable_metric(ledger, name), since, until
        if last is not None:
            end = metric.windows.containing(min(until, now - metric.windows.lateness))
            start = metric.windows.containing(end - last)
        own = _changes_in(read_series(ledger, metric, start, end), watched)
        found += own.found
        compared += own.windows_compared
        if not own.windows_compared:
            notes.append(_nothing_compared(ledger, metric, start, end))
    found.sort(key=lambda each: each.window_start)
    return Changes(found, compared, notes=tuple(notes))


def changes_in_history(history: History, metrics_watched: int) -> Changes:
    """What `find_changes` gives for a history that was already read, with `count_metrics`."""
    return _changes_in(history.series, metrics_watched)


def count_metrics(ledger: Ledger) -> int:
    """How many metrics share the chance of a false alarm. Removed ones can still be asked for."""
    return len({*ledger.config.metrics, *ledger.metric_names()})


def _nothing_compared(ledger: Ledger, metric: Metric, since: int, until: int) -> str:
    cause = "no window has been released in this range"
    if since > until:
        cause = "the range ends before it starts"
    elif ledger.current_revisions(metric.name, since, until - metric.windows.length + 1):
        cause = "it takes two windows with more reports than noise alone explains"
        if ledger.outages(metric.name, since, until):
            cause += ", and without an outage"
    return f"{metric.name} was not checked, because {cause}"


def _changes_in(series: Series, metrics_watched: int) -> Changes:
    length = series.metric.windows.length
    shares = metrics_watched * math.ceil(FALSE_ALARM_SPAN / length) * series.watched.clip(1)
    significant = differences(series.counts, series.revisions, FALSE_ALARM_RATE / shares, length)

    listed = [each for each in _first_signs(series, significant) if each.row >= series.first]
    moves = Counter((e.row, series.columns[e.column].subject, e.size < 0) for e in listed)

    def order(each: Difference) -> tuple[object, ...]:
        segment, subject, _ = series.columns[each.column]
        strength = -round(abs(each.size), 3)
        # A total follows the one segment that explains it, but may lead several that moved alike.
        follows = not segment and moves[each.row, subject, each.size < 0] <= 2
        return each.row, subject.rank, each.size < 0, follows, strength, segment, subject

    listed.sort(key=order)
    compared = max(len(series.windows) - max(series.first, 1), 0)
    return Changes([_change(series, each) for each in listed], compared)


def _first_signs(series: Series, significant: Sequence[Difference]) -> Iterator[Difference]:
    """Lists a change once, by leaving out the comparisons that reach back across an earlier one.

    The tails of one number move together, so they count as one series.
    """
    by_series: dict[object, list[Difference]] = defaultdict(list)
    for each in significant:
        column = series.columns[each.column]
        by_series[(column.segment, column.among) if column.subject.is_tail else column].append(each)
    for own in by_series.values():
        own.sort(key=lambda e: (e.row, -round(abs(e.size), 6), e.start, e.split))
        latest_split = 0
        for _, group in groupby(own, lambda each: each.row):
            strongest_first = list(group)
            if fresh := [each for each in strongest_first if each.start >= latest_split]:
                yield fresh[0]
            # Not from `fresh`, or a listing would depend on all windows since the first.
            steps = (each.split for each in strongest_first if each.start == each.row - 1)
            latest_split = max(latest_split, strongest_first[0].split, *steps)


def _change(series: Series, found: Difference) -> Change:
    segment, subject, _ = series.columns[found.column]
    earlier = slice(max(found.split - BASELINE, 0), found.split), found.column
    counts = series.counts
    is_new = not counts.count[earlier].any() and counts.ceiling[earlier].any()
    window = int(series.windows[found.row])
    before, after = (
        round(min(max(e, 0.0), 1.0) * series.unit, 6) for e in (found.before, found.after)
    )
    return Change(
        metric=series.metric.name,
        segment=segment,
        value=subject.value,
        window_start=format_time(window),
        window_end=format_time(window + series.metric.windows.length),
        before=before,
        after=after,
        kind="fell" if found.size < 0 else "new" if is_new else "rose",
        description=subject.description,
        before_start=format_time(int(series.windows[found.start])),
        after_start=format_time(int(series.windows[found.split])),
    )
