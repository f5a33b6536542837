"""Gathers all that the page shows of one metric."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from hushtally.base.times import parse_time
from hushtally.changes.finding import Change, Changes, changes_in_history, watch_changes
from hushtally.changes.history import MOST_PAST_SEGMENTS, History, read_history
from hushtally.changes.memory import released_in
from hushtally.changes.watches import WatchState, watch_states
from hushtally.config.history import RecordedMetric
from hushtally.dashboard import breakdowns, card, limits, trends
from hushtally.dashboard.comparisons import comparisons_of, figure_of
from hushtally.dashboard.guarantee import MetricGuarantee, metric_guarantee
from hushtally.dashboard.latest import Latest, Line, label_of
from hushtally.dashboard.links import linked_trends
from hushtally.dashboard.packing import pack
from hushtally.dashboard.words import counted
from hushtally.errors import UsageError
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.parts.domains import JOINER
from hushtally.privacy.ledger import Ledger
from hushtally.queries.gaps import Gap, gaps_of
from hushtally.results.model import Result
from hushtally.text.printable import printable

PLAIN_VALUES, PLAIN_BUCKETS, PLAIN_SEGMENTS = 20, 1024, 12  # in the tables that need no script
FIRST_CHARTED = 6  # values, until the reader chooses


class Outage(NamedTuple):
    """Consecutive windows in which devices could not deliver for so many seconds in all."""

    start: int
    end: int
    seconds: int


@dataclass(kw_only=True)
class Section:
    """One metric, for the templates. What follows `notes` stays empty if nothing was released."""

    metric: RecordedMetric
    latest: Result | None
    extent: tuple[int, int] | None
    released: int
    gaps: list[Gap]
    outages: list[Outage]
    edits: list[tuple[int, str]]
    changes: Changes
    guarantee: MetricGuarantee
    notes: list[str]  # on the limits that were reached
    kind: str = "values"  # or "mean", "number", "set" or "table"
    is_only_noise: bool = False  # the latest window
    value_count: int = 0
    segments: list[str] = field(default_factory=list)
    tables: dict[str, list[Line]] = field(default_factory=dict)  # of the latest window, by segment
    quantiles: list[Line] = field(default_factory=list)
    crosstab: breakdowns.Crosstab | None = None
    watched: list[card.Watched] = field(default_factory=list)
    fired: list[Change] = field(default_factory=list)  # each time that a watch did
    figures: list[Line] = field(default_factory=list)  # for the card, which charts the first
    sparkline: card.Sparkline | None = None
    can_compare: bool = False
    trend_names: list[str] = field(default_factory=list)
    packed: str = ""
    points: int = 0

    @property
    def headlines(self) -> list[Change]:
        """The leading change of the last two windows with any, so a recovery hides no spike."""
        by_window = groupby(self.changes.found, lambda each: each.window_start)
        return [next(changes) for _, changes in by_window][-2:]

    @property
    def largest_changes(self) -> list[Change]:
        return sorted(self.changes.found, key=lambda e: -abs((e.after or 0) - (e.before or 0)))

    @property
    def urgency(self) -> tuple[bool, bool]:
        """Sorts the cards: what is worse comes first, and then the rest that is watched."""
        return all(each.state.verdict != "worse" for each in self.watched), not self.watched

    def comparison_of(self, state: WatchState) -> dict[str, str]:
        """The address of the comparison that a watch makes."""
        sides = {"first": state.older.label, "second": state.newer.label}
        period = f"{state.newer.start}_{state.newer.end - 1}"
        view = {"metric": self.metric.name, "period": period, "across": state.watch.across}
        return view | sides | ({"of": figure_of(state.watch)} if state.is_share else {})

    def label(self, value: str) -> str:
        return label_of(self.metric, value)


def section_of(
    ledger: Ledger, metric: RecordedMetric, since: int, until: int, points: int
) -> Section:
    """Reads a metric from the ledger. Its trends get about so many points."""
    length = metric.windows.length
    released = released_in(ledger, metric, since, until)
    start, notes = limits.readable_since(metric, list(released), since)
    history = read_history(ledger, metric, start, until)
    gaps = list(gaps_of(ledger, metric, released, since, until))
    starts = [*released, *(moment for e in gaps for moment in (e.start, e.end - length))]
    section = Section(
        metric=metric,
        latest=history.latest,
        extent=(min(starts), max(starts) + length) if starts else None,
        released=len(released),
        gaps=gaps,
        outages=_outages(ledger.outages(metric.name, since, until - length + 1), length),
        edits=history.edits,
        changes=changes_in_history(ledger, history),
        guarantee=metric_guarantee(ledger, history, since, until),
        notes=notes,
    )
    if history.latest:
        section.watched = card.watched(watch_states(ledger, metric, until), length)
        section.fired = watch_changes(ledger, metric, start, until)
        _add_results(section, ledger, history, history.latest, points)
    return section


def _outages(by_window: dict[int, int], length: int) -> list[Outage]:
    outages: list[Outage] = []
    for window, seconds in by_window.items():
        follows = outages and outages[-1].end == window
        earlier = outages.pop() if follows else Outage(window, window, 0)
        outages.append(Outage(earlier.start, window + length, earlier.seconds + seconds))
    return outages


def _kind(history: History) -> str:
    mechanism = history.metric.mechanism
    kinds = {
        "mean": history.is_mean,
        "number": trends.is_ordered(history.metric),
        "set": mechanism.takes_sets,
        "table": len(mechanism.field_names) > 1,
    }
    return next((kind for kind, applies in kinds.items() if applies), "values")


def _add_results(
    section: Section, ledger: Ledger, history: History, result: Result, points: int
) -> None:
    kind = section.kind = _kind(history)
    segments = section.segments = trends.segments_of(history)
    reports = trends.report_trends(history, segments)
    unknown = trends.only_noise(history, reports)
    values = trends.value_trends(history, segments, unknown)
    labels = ["mean"] if kind == "mean" else list(map(section.label, values.names))
    latest = Latest(result, int(np.flatnonzero(history.released)[-1]), values, segments)
    section.is_only_noise, section.value_count = bool(unknown[0, latest.window]), len(labels)
    most = PLAIN_BUCKETS if kind == "number" else PLAIN_VALUES
    for place, segment in enumerate(segments[: PLAIN_SEGMENTS + 1]):
        if segment not in history.past_segments:
            section.tables[segment] = latest.lines(labels, place, most, kind == "number")
    if len(history.past_segments) == MOST_PAST_SEGMENTS:
        section.notes.append(
            f"Of the segments that were dropped, only the last {MOST_PAST_SEGMENTS} are shown. "
            "`hushtally query` prints them all."
        )

    quantiles = None
    try:
        if kind == "number":
            quantiles = breakdowns.quantile_trends(ledger, history, segments, unknown)
            _add_quantiles(section, quantiles, latest.window)
        elif kind == "table" and not section.is_only_noise:
            section.crosstab = breakdowns.crosstab_of(ledger, history.metric, result)
    except UsageError as error:
        section.notes.append(f"{error}.")

    _add_figures(section, values, labels, quantiles)
    changed = _changed_places(section.changes, values)
    lengths, notes = limits.kept_windows(values, changed, points)
    section.notes += notes
    section.points = int(lengths.sum()) * len(segments)
    packed = {"values": (values, "number" if kind == "mean" else "share", lengths)}
    for name, trend, unit in (
        ("quantiles", quantiles, "number"),
        ("reports", reports, "count"),
        ("unlisted", trends.unlisted_trends(history, unknown), "share"),
        ("generations", trends.generation_trends(history, unknown), "share"),
    ):
        if trend:
            packed[name] = trend, unit, np.full(len(trend.names), len(history.windows))
    linked = linked_trends(ledger, history, segments, section.fired + section.changes.found)
    for name, (trend, unit) in linked.items():
        packed[name] = trend, unit, np.full(len(trend.names), len(history.windows))
        section.points += trend.numbers[0].size
    section.trend_names = list(packed)
    largest = np.argsort(-latest.counts[:, 0], kind="stable")[:FIRST_CHARTED].tolist()
    half = FIRST_CHARTED // 2
    charted = list(dict.fromkeys([*largest[:half], *changed, *largest]))[:FIRST_CHARTED]
    states = [each.state for each in section.watched]
    comparisons = comparisons_of(ledger, history, segments[1:], values.names, states)
    section.can_compare = comparisons is not None
    description = _description(section, history, latest) | {
        "comparisons": comparisons,
        "labels": {at: each for at, each in enumerate(labels) if each != values.names[at]},
        "charted": [] if quantiles else sorted(charted),
        "onlyNoise": unknown[:, latest.window].tolist(),
    }
    section.packed = pack(description, packed)


def _add_figures(
    section: Section, values: trends.Trends, labels: list[str], quantiles: trends.Trends | None
) -> None:
    section.figures = card.leading_figures(labels, section.tables[""])
    if quantiles:  # the median and the 95th percentile
        values, labels, section.figures = quantiles, list(quantiles.names), section.quantiles[1::2]
    if section.figures:
        place = labels.index(section.figures[0].label)
        section.sparkline = card.sparkline(values.numbers[None, :, place, 0])


def _add_quantiles(section: Section, quantiles: trends.Trends, window: int) -> None:
    numbers = quantiles.numbers[:, :, 0, window].T.tolist()
    section.quantiles = [Line(n, *each) for n, each in zip(quantiles.names, numbers, strict=True)]
    if section.released > (most := breakdowns.quantile_windows(section.segments)):
        section.notes.append(
            f"Quantiles are shown for the last {counted(most, 'window')}. "
            "`hushtally query --quantiles` prints them for any window."
        )


def _changed_places(changes: Changes, values: trends.Trends) -> list[int]:
    """The places of the values that changed, the most recent first."""
    places = {name: place for place, name in enumerate(values.names)}
    recent = sorted(changes.found, key=lambda each: -parse_time(each.window_start))
    return list(dict.fromkeys(places[each.value] for each in recent if each.value in places))


def _description(section: Section, history: History, latest: Latest) -> dict[str, Any]:
    """What the scripts need besides the trends. scripts/data.js reads it."""
    dropped = history.past_segments
    return {
        "kind": section.kind,
        "first": int(history.windows[0]),
        "step": history.metric.windows.length,
        "windows": len(history.windows),
        "latest": latest.window,
        "segments": section.segments,
        "segmentLabels": [
            (printable(name) or "All segments") + " (dropped)" * (name in dropped)
            for name in section.segments
        ],
        "cells": _cells(history) if section.kind == "table" else None,
        "counts": latest.counts.ravel().tolist(),
        "marks": (latest.is_listed + 2 * latest.detected + 4 * latest.partial).ravel().tolist(),
        "edits": [window for window, _ in section.edits],
        "outages": [(each.start, each.end) for each in section.outages],
        "gaps": [
            (e.start, e.end, e.reason.replace("_", " "))
            for e in section.gaps
            if e.reason != "revision_withheld"
        ],
    }


def _cells(history: History) -> list[tuple[str, str, str]]:
    """Each value of a table, with its row and its column. The last field gives the columns."""
    cells = []
    for value in estimator_for(history.metric.mechanism).listed:
        names = map(printable, history.metric.mechanism.field_names)
        parts = map(printable, value.split(JOINER))
        *row, column = map(": ".join, zip(names, parts, strict=True))
        cells.append((value, ", ".join(row), column))
    return cells
