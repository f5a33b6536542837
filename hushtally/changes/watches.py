"""Says whether what a watch names is worse or better, and since when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from hushtally.base.times import DAY, LATEST, format_time
from hushtally.changes.figures import Figure, figure_name, in_words, level_of, quantile_of, rounded
from hushtally.changes.pairs import Pair, edge_at, summed
from hushtally.changes.significance import (
    BASELINE,
    Counts,
    compare_runs,
    differences,
    first_signs,
    revision_part,
)
from hushtally.changes.watch_series import WatchedSeries
from hushtally.config.history import RecordedMetric
from hushtally.config.watch import SEGMENTS, TIME, Watch
from hushtally.estimators.false_alarms import (
    FALSE_ALARM_SPAN,
    FOR_WORSE,
    pair_horizon,
    window_chance,
)
from hushtally.estimators.tails import NORMAL_95
from hushtally.privacy.ledger import Ledger

Verdict = Literal["worse", "better", "no clear difference", "too little data"]
_RECENT = 7  # windows, which are set against their past while a watch across time is quiet


@dataclass(frozen=True)
class Side:
    """A segment, a field's value or a span of time. Without data, its times are 0."""

    label: str
    figure: Figure | None = None
    start: int = 0  # of the first window that the figure is of
    end: int = 0  # of the last
    trend: tuple[tuple[int, Figure], ...] = ()  # by window; across time, both sides have the same


@dataclass(frozen=True, kw_only=True)
class WatchState:
    """What a watch says of one pair, or of the recent windows and their past."""

    metric: str
    watch: Watch
    name: str  # of the figure, such as "the 95th percentile"
    older: Side
    newer: Side
    verdict: Verdict
    fired: int | None  # the start of the window in which it became worse or better
    sentence: str
    segment: str  # with `value`, the newer side's series, as a `Change` names it
    value: str

    @property
    def is_share(self) -> bool:
        return self.watch.value is not None


class _Look(NamedTuple):
    """One comparison, as of the window in `row`."""

    row: int
    older: slice
    newer: slice
    runs: tuple[Counts, Counts]
    columns: Sequence[int]
    verdict: Verdict = "no clear difference"
    fired: int | None = None  # a row


def count_watches(ledger: Ledger) -> int:
    """How many watches share the chance of a false alarm."""
    return sum(len(each.watches) for each in ledger.config.metrics.values())


def watch_states(ledger: Ledger, metric: RecordedMetric, until: int = LATEST) -> list[WatchState]:
    """A state for each watch and pair, in the order of their lists, as of the latest window."""
    if not metric.watches:
        return []
    length = metric.windows.length
    released = list(ledger.current_revisions(metric.name, 0, until - length + 1))
    recent = released[-max(pair_horizon(length), FALSE_ALARM_SPAN // length) :]
    since = min(recent, default=0)
    states = [e.state() for e in _comparisons(ledger, metric, since, until)]
    if any(each.fired is not None and each.fired < since for each in states):
        return [e.state() for e in _comparisons(ledger, metric, 0, until)]  # to see when it began
    return states


def fired_watches(
    ledger: Ledger, metric: RecordedMetric, since: int = 0, until: int = LATEST
) -> list[WatchState]:
    """Each time that a watch fired in this range, as it stood then, and without trends."""
    return [
        state for each in _comparisons(ledger, metric, since, until) for state in each.firings()
    ]


def fired_trends(
    ledger: Ledger, metric: RecordedMetric, since: int, until: int
) -> list[WatchState]:
    """A state for each watch and pair that fired in this range, with trends over all of it."""
    fired = (each for each in _comparisons(ledger, metric, since, until) if each.firings())
    return [each.state(is_whole=True) for each in fired]


def _comparisons(
    ledger: Ledger, metric: RecordedMetric, since: int, until: int
) -> Iterator["_Comparison"]:
    if not metric.watches:
        return
    source = WatchedSeries(ledger, metric, since, until)
    chance = window_chance(metric.windows.length, max(count_watches(ledger), 1))
    for watch in metric.watches:
        if watch.across == TIME:
            yield _OverTime(source, watch, chance)
            continue
        pairs = [_OfPair(source, watch, each) for each in pairwise(source.sides(watch))]
        at_once = np.sum([each.has_both for each in pairs], axis=0)
        for each in pairs:
            each.look(chance / at_once.clip(1))
            yield each


class _Comparison:
    def __init__(self, source: WatchedSeries, watch: Watch, sides: tuple[str, str]) -> None:
        self._source, self._series, self._watch, self._sides = source, source.series, watch, sides
        self._length = source.series.metric.windows.length
        self._fired: list[_Look] = []
        self._latest: _Look | None = None

    def firings(self) -> list[WatchState]:
        return [self._state(each) for each in self._fired if each.row >= self._series.first]

    def state(self, *, is_whole: bool = False) -> WatchState:
        rows = range(len(self._series.windows))[self._series.first if is_whole else -BASELINE :]
        trends = {side: tuple(self._trend(side, rows)) for side in {*self._sides}}
        return self._state(self._latest, *(trends[each] for each in self._sides))

    def _verdict(self, size: float) -> Verdict:
        return "worse" if (size > 0) == (self._watch.bad == "higher") else "better"

    def _figure(self, run: Counts, columns: Sequence[int]) -> Figure | None:
        if quantile := self._watch.quantile:
            return quantile_of(run, self._source.edges(columns), self._series.metric, quantile)
        return level_of(run, 0, self._series.unit)

    def _trend(self, side: str, rows: range) -> Iterator[tuple[int, Figure]]:
        groups = [(e, self._source.counts(e)) for e in self._source.columns(self._watch, side)]
        for row in rows:
            for columns, counts in groups:
                if figure := self._figure(Counts(*(each[row] for each in counts)), columns):
                    yield int(self._series.windows[row]), figure

    def _state(self, look: _Look | None, *trends: tuple[tuple[int, Figure], ...]) -> WatchState:
        watch, windows, sides = self._watch, self._series.windows.tolist(), []
        for at, label in enumerate(self._sides):
            trend = trends[at] if trends else ()
            if look is None:
                sides.append(Side(label or ("before", "recently")[at], trend=trend))
                continue
            own, split = windows[(look.older, look.newer)[at]], windows[look.newer.start]
            label = label or f"{('before', 'since')[at]} {self._when(split)}"
            figure = self._figure(look.runs[at], look.columns)
            sides.append(Side(label, figure, own[0], own[-1] + self._length, trend))
        older, newer = sides
        if not (older.figure and newer.figure):
            look = None
        return WatchState(
            metric=self._series.metric.name,
            watch=watch,
            name=figure_name(watch),
            older=older,
            newer=newer,
            verdict=look.verdict if look else "too little data",
            fired=None if look is None or look.fired is None else windows[look.fired],
            sentence=self._sentence(look, older, newer),
            segment=self._sides[1] if watch.across == SEGMENTS else "",
            value=self._source.subject(watch, self._sides[1]).value,
        )

    def _when(self, window: int) -> str:
        return format_time(window)[: None if window % DAY or self._length % DAY else 10]

    def _sentence(self, look: _Look | None, older: Side, newer: Side) -> str:
        watch, metric = self._watch, self._series.metric.name
        field = "" if watch.across in (TIME, SEGMENTS) else f"{watch.across} "
        old, new = (field + each.label for each in (older, newer))
        if not (look and older.figure and newer.figure):
            what = "with its past" if watch.across == TIME else f"in {new} and {old}"
            return f"{metric} has too little data to compare {figure_name(watch)} {what}."
        where = f"{new} than before" if watch.across == TIME else f"in {new} than in {old}"
        verdict = "not clearly better or worse" if look.fired is None else look.verdict
        now, then = (in_words(e, watch.value is not None) for e in (newer.figure, older.figure))
        figures = f"{figure_name(watch)} is {now}, against {then}"
        if watch.quantile and look.fired is not None:  # the quantiles' intervals may well overlap
            at = edge_at(watch.quantile, *look.runs)
            if (before := level_of(look.runs[0], at)) and (after := level_of(look.runs[1], at)):
                edge = float(f"{self._source.edges(look.columns)[at]:.3g}")
                figures += (
                    f", and {rounded(after, True)[0]} of the numbers are {edge:,.12g} or more, "
                    f"against {rounded(before, True)[0]}"
                )
        return f"{metric} is {verdict} {where}: {figures}."


class _OverTime(_Comparison):
    """The comparisons of `significance`, with a watch's own part of the chance."""

    def __init__(self, source: WatchedSeries, watch: Watch, chance: float) -> None:
        super().__init__(source, watch, ("", ""))
        windows = self._series.windows
        for columns in source.columns(watch, ""):
            counts = source.counts(columns)
            look = partial(self._look, counts, columns)
            chances = np.full(len(windows), chance)
            significant = [
                each
                for each in differences(counts, self._series.revisions, chances, self._length)
                if each.column
                == edge_at(watch.quantile, *look(each.start, each.split, each.row).runs)
            ]
            self._fired += [
                look(e.start, e.split, e.row)._replace(verdict=self._verdict(e.size), fired=e.row)
                for e in first_signs(significant)
            ]
            rows = np.flatnonzero(counts.reports.any(axis=1)).tolist()
            if len(rows) > 1 and rows[-1] == len(windows) - 1:
                split = rows[-min(_RECENT, len(rows) // 2)]
                self._latest = look(max(split - BASELINE, rows[0]), split, rows[-1])
        self._fired.sort(key=lambda each: each.row)
        if self._fired and windows[-1] - windows[self._fired[-1].row] < FALSE_ALARM_SPAN:
            self._latest = self._fired[-1]

    @staticmethod
    def _look(counts: Counts, columns: Sequence[int], start: int, split: int, row: int) -> _Look:
        older, newer = slice(start, split), slice(split, row + 1)
        return _Look(row, older, newer, (summed(counts, older), summed(counts, newer)), columns)


class _OfPair(_Comparison):
    """One look for each window that both sides have, at the evidence up to that window."""

    def __init__(self, source: WatchedSeries, watch: Watch, sides: tuple[str, str]) -> None:
        super().__init__(source, watch, sides)
        old, new = (next(iter(source.columns(watch, each)), []) for each in sides)
        if watch.quantile:
            shared = {*source.edges(old)} & {*source.edges(new)}
            old, new = ([e for e in own if source.edges([e])[0] in shared] for own in (old, new))
        self._columns = new
        self.has_both = np.zeros(len(self._series.windows), np.bool_)
        if old and new:
            covariance = partial(source.covariance, watch, sides)
            self._pair = Pair(source.counts(old), source.counts(new), covariance)
            self.has_both = np.asarray(self._pair.weight.any(axis=1))

    def look(self, chances: np.ndarray) -> None:
        """A pair fires once, and again only after a whole horizon without that verdict."""
        rows, horizon = np.flatnonzero(self.has_both), pair_horizon(self._length)
        if not len(rows):
            return
        firsts = rows[np.searchsorted(rows, rows - horizon + 1)]
        spans = list(map(slice, firsts.tolist(), (rows + 1).tolist()))
        looks = [_Look(e.stop - 1, e, e, self._pair.over(e), self._columns) for e in spans]
        tested = [np.array(e.runs)[..., edge_at(self._watch.quantile, *e.runs)] for e in looks]
        sizes, either_way = compare_runs(*(Counts(*e) for e in np.stack(tested, axis=-1)))
        last_seen: dict[Verdict, int] = {}
        began: dict[Verdict, int] = {}
        for look, size, chance in zip(looks, sizes, either_way / 2, strict=True):
            verdict = self._verdict(size)
            part = revision_part(self._series.revisions[look.newer].max())
            part = part * (FOR_WORSE if verdict == "worse" else 1 - FOR_WORSE)
            is_recent = look.row - last_seen.get(verdict, -LATEST) <= horizon
            is_clear = chance < chances[look.row] * part
            # A side whose reports noise can explain has no figure to name.
            is_clear = is_clear and all(self._figure(each, look.columns) for each in look.runs)
            if is_clear:
                last_seen[verdict] = look.row
                if not is_recent:
                    began[verdict] = look.row
                    self._fired.append(look._replace(verdict=verdict, fired=look.row))
            # A verdict outlasts a dip in the evidence, while the interval still excludes 0.
            stands = is_clear or (is_recent and abs(size) > NORMAL_95)
            self._latest = look._replace(verdict=verdict, fired=began[verdict]) if stands else look
        if rows[-1] < len(self.has_both) - horizon:
            self._latest = None
