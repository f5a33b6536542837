"""A change's link, and the trend that it leads to where that is no listed value's share."""

from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

import numpy as np

from hushtally.changes.figures import figures_of
from hushtally.changes.finding import Change
from hushtally.changes.history import History
from hushtally.changes.significance import Counts
from hushtally.changes.watches import fired_trends
from hushtally.config.watch import TIME
from hushtally.dashboard.trends import Trends
from hushtally.privacy.ledger import Ledger
from hushtally.text.printable import printable


def view_of(change: Change) -> str:
    """The address of the view that charts this change. scripts/address.js reads it."""
    figure = _figure_of(change)
    chosen = {"figure": figure} if figure else {"value": change.value}
    return urlencode({"metric": change.metric, "segment": change.segment, **chosen})


def _figure_of(change: Change) -> str:
    if change.sentence:
        return _key(change.description, change.value, change.against, change.segment)
    is_listed = not change.value or change.description == change.value
    return "" if is_listed else _key(change.description, change.value)


def _key(*parts: str) -> str:
    return ";".join(parts)


def linked_trends(
    ledger: Ledger, history: History, segments: Sequence[str], changes: Sequence[Change]
) -> dict[str, tuple[Trends, str]]:
    """The trends that these changes' links need, with their units, by their names in the page."""
    found = _of_subjects(history, segments, set(map(_figure_of, changes)))
    if any(each.sentence for each in changes):
        found.update(_of_watches(ledger, history))
    return {f"figure {key}": each for key, each in found.items()}


def _of_subjects(
    history: History, segments: Sequence[str], keys: set[str]
) -> dict[str, tuple[Trends, str]]:
    """A table's shares of one field and a number's tails, from the series that were tested."""
    series, trends = history.series, {}
    places = history.windows.searchsorted(series.windows[series.first :])
    for at, (segment, subject, _) in enumerate(series.columns):
        key = _key(subject.description, subject.value)
        if key in keys and segment in segments:
            if key not in trends:
                unknown = np.full((3, 1, len(segments), len(history.windows)), np.nan)
                trends[key] = Trends([printable(subject.description)], unknown)
            own = figures_of(Counts(*(each[series.first :, at] for each in series.counts)))
            # A segment has another column after each change of who is counted in it.
            numbers = trends[key].numbers[:, 0, segments.index(segment)]
            numbers[:, places] = np.fmax(numbers[:, places], own)
    return {key: (each, "share") for key, each in trends.items()}


def _of_watches(ledger: Ledger, history: History) -> Iterator[tuple[str, tuple[Trends, str]]]:
    """A fired watch's figure, with a line for each side."""
    places = {window: place for place, window in enumerate(history.windows.tolist())}
    since, until = min(places), max(places) + history.metric.windows.length
    for state in fired_trends(ledger, history.metric, since, until):
        is_pair = state.watch.across != TIME
        sides = [state.older, state.newer][not is_pair :]
        numbers = np.full((3, len(sides), 1, len(places)), np.nan)
        for at, side in enumerate(sides):
            for window, figure in side.trend:
                numbers[:, at, 0, places[window]] = figure
        names = [printable(state.name + f" in {each.label}" * is_pair) for each in sides]
        key = _key(state.name, state.value, state.older.label * is_pair, state.segment)
        yield key, (Trends(names, numbers), "share" if state.is_share else "number")
