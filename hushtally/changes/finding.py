"""Finds the estimates that changed by more than noise can explain."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import Literal

from hushtally.base.arrays import Floats
from hushtally.base.times import DAY, LATEST, format_time, parse_time
from hushtally.changes.history import History
from hushtally.changes.memory import remembered, stamps_of
from hushtally.changes.series import Series, read_series
from hushtally.changes.significance import (
    BASELINE,
    Counts,
    Difference,
    differences,
    first_signs,
    lookback,
)
from hushtally.changes.watches import WatchState, count_watches, fired_watches
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.config.watch import TIME
from hushtally.errors import UsageError
from hushtally.estimators.false_alarms import FALSE_ALARM_RATE, FALSE_ALARM_SPAN, window_chance
from hushtally.privacy.ledger import Ledger
from hushtally.queries.awaited import first_awaited
from hushtally.results.removed import readable_metric

_BLOCK = 96  # windows
PROMISE = (
    f"In any {FALSE_ALARM_SPAN // DAY} days of results, the chance that noise alone causes a "
    f"listed change in any metric is {FALSE_ALARM_RATE:.0%} or less, however often you look."
)
WATCH_PROMISE = (
    f"In any {FALSE_ALARM_SPAN // DAY} days of results, the chance that noise alone fires any "
    f"watch is {FALSE_ALARM_RATE:.0%} or less, however often you look. Other movement has a "
    f"{FALSE_ALARM_RATE:.0%} of its own."
)


@dataclass(frozen=True)
class Change:
    """A share or a mean that moved. An empty segment is the total, and a mean has no value.

    The window is the one whose result showed the change. `before` is the level from
    `before_start` to `after_start`, and `after` is the level from then to the window's end.
    A watch that fired is "worse" or "better". For a pair, `before` is the level of `against`, and
    both levels cover the same windows. A quantile has no value either.
    """

    metric: str
    segment: str
    value: str
    window_start: str
    window_end: str
    before: float | None  # None is unknown: a search did not find the value
    after: float | None
    kind: Literal["worse", "better", "rose", "fell", "new"]
    description: str = ""  # the value in words, such as "crashed = yes, within version = 1.5"
    before_start: str = ""
    after_start: str = ""
    # Only a watch has these.
    against: str = ""  # the older segment or value of a field
    sentence: str = ""
    identity: str = ""  # the same in later runs

    @property
    def is_watched(self) -> bool:
        return self.kind in ("worse", "better")


@dataclass(frozen=True)
class Changes:
    """The watches that fired, then the rest. Each by window, and then the most telling first."""

    found: list[Change]
    windows_compared: int
    promise: str = PROMISE
    notes: tuple[str, ...] = ()  # on the metrics that could not be checked
    alarms: tuple[Change, ...] = ()  # those of `found` that fail a check
    overdue: tuple[str, ...] = ()  # the metrics whose results are too old for a check


def find_changes(
    ledger: Ledger,
    metrics: Sequence[str] | None = None,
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
    has_watches, alarms, overdue = count_watches(ledger) > 0, [], []
    for name in dict.fromkeys(ledger.config.metrics if metrics is None else metrics):
        metric, start, end = readable_metric(ledger, name), since, until
        closed = metric.windows.containing(min(until, now - metric.windows.lateness))
        if last is not None:
            start, end = metric.windows.containing(closed - last), closed
        own = _changes_in(ledger, read_series(ledger, metric, start, end), watched)
        fired = watch_changes(ledger, metric, start, end)
        found += fired + own.found
        compared += own.windows_compared
        if not (own.windows_compared or fired):
            notes.append(_nothing_compared(ledger, metric, start, end))
        if not has_watches:
            alarms += own.found
        elif not metric.watches:
            continue
        # Without a start to the range, an old finding would fail every later check.
        recent = 0 if start else min(closed, ledger.next_window(name)) - FALSE_ALARM_SPAN
        alarms += [e for e in fired if e.kind == "worse" and parse_time(e.window_end) > recent]
        due = closed - 2 * metric.windows.length if last is None else start
        if min(now, until) < LATEST and _is_overdue(ledger, metric, due, closed):
            overdue.append(name)
    found.sort(key=lambda each: (not each.is_watched, each.window_start))
    promise = WATCH_PROMISE if has_watches else PROMISE
    return Changes(found, compared, promise, tuple(notes), tuple(alarms), tuple(overdue))


def watch_changes(ledger: Ledger, metric: RecordedMetric, since: int, until: int) -> list[Change]:
    """The part of `find_changes` that comes from one metric's watches."""
    found = map(_fired_change, fired_watches(ledger, metric, since, until))
    return sorted(found, key=lambda each: (each.window_start, each.kind != "worse"))


def _fired_change(state: WatchState) -> Change:
    older, newer, is_pair = state.older, state.newer, state.watch.across != TIME
    assert older.figure
    assert newer.figure
    assert state.fired is not None
    # A revision can move the window in which a pair fired, and that is no new finding.
    which = (older.label, newer.label) if is_pair else state.fired
    identity = repr((state.metric, astuple(state.watch), which, state.verdict))
    return Change(
        metric=state.metric,
        segment=state.segment,
        value=state.value,
        window_start=format_time(state.fired),
        window_end=format_time(newer.end),
        before=float(f"{older.figure.level:.6g}"),
        after=float(f"{newer.figure.level:.6g}"),
        kind="worse" if state.verdict == "worse" else "better",
        description=state.name,
        before_start=format_time(older.start),
        after_start=format_time(newer.start),
        against=older.label if is_pair else "",
        sentence=state.sentence,
        identity=hashlib.sha256(identity.encode()).hexdigest()[:16],
    )


def _is_overdue(ledger: Ledger, metric: Metric, since: int, until: int) -> bool:
    """Whether results were due in this range, and none was released in it or after it."""
    if since >= metric.windows.end or ledger.current_revisions(metric.name, since):
        return False
    return first_awaited(ledger, metric) < until or bool(ledger.withheld(metric.name, since, until))


def changes_in_history(ledger: Ledger, history: History) -> Changes:
    """What `find_changes` gives but for watches, from a history that was already read."""
    return _changes_in(ledger, history.series, count_metrics(ledger))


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


def _changes_in(ledger: Ledger, series: Series, metrics_watched: int) -> Changes:
    length = series.metric.windows.length
    chances = window_chance(length, metrics_watched) / series.watched.clip(1)
    significant = list(_significant(ledger, series, chances))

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


def _significant(ledger: Ledger, series: Series, chances: Floats) -> Iterator[Difference]:
    """Block by block, since a new window changes nothing in the earlier blocks."""
    metric, length = series.metric, series.metric.windows.length
    stamps = stamps_of(ledger, metric)
    for first in range(0, len(series.windows), _BLOCK):
        top = max(first - lookback(length) // 2, 0)
        rows = slice(top, first + _BLOCK)
        counts = Counts(*(each[rows] for each in series.counts))
        starts = series.windows[rows].tolist()
        inputs = starts, list(map(stamps.get, starts)), chances[rows].tolist(), series.columns
        test = partial(differences, counts, series.revisions[rows], chances[rows], length)
        for e in remembered(ledger, metric, ("differences", first), inputs, test):
            if top + e.row >= first:
                yield e._replace(row=top + e.row, start=top + e.start, split=top + e.split)


def _first_signs(series: Series, significant: Sequence[Difference]) -> Iterator[Difference]:
    """The tails of one number move together, so they count as one series."""
    by_series: dict[object, list[Difference]] = defaultdict(list)
    for each in significant:
        column = series.columns[each.column]
        by_series[(column.segment, column.among) if column.subject.is_tail else column].append(each)
    for own in by_series.values():
        yield from first_signs(own)


def _change(series: Series, found: Difference) -> Change:
    segment, subject, _ = series.columns[found.column]
    earlier = slice(max(found.split - BASELINE, 0), found.split), found.column
    counts = series.counts
    is_new = not counts.count[earlier].any() and counts.ceiling[earlier].any()
    window = int(series.windows[found.row])
    before = _level(series, found.start, found.split, found.column, is_lower=found.size > 0)
    after = _level(series, found.split, found.row + 1, found.column, is_lower=found.size < 0)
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


def _level(series: Series, start: int, end: int, column: int, *, is_lower: bool) -> float | None:
    """Of the windows that found the value. On the lower side, those alone would overstate it."""
    count, ceiling, reports = (each[start:end, column] for each in series.counts[:3])
    is_found = count == ceiling
    if (is_lower and not is_found.all()) or reports[is_found].sum() <= 0:
        return None
    level = float(count[is_found].sum() / reports[is_found].sum())
    return round(min(max(level, 0.0), 1.0) * series.unit, 6)
