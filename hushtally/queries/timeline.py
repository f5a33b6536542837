"""Finds the windows at which a metric's generations or segments changed, and words the changes."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

from hushtally.base.times import format_time
from hushtally.config.model import Metric
from hushtally.database.reader import TallyLayout
from hushtally.privacy.ledger import Ledger
from hushtally.results.model import LayoutChange, Result
from hushtally.results.removed import find_metric
from hushtally.text.printable import printable

T = TypeVar("T")
_MOST_NAMED = 5


def changes_in(layouts: Sequence[TallyLayout]) -> Iterator[LayoutChange]:
    """What each released window has, or lacks, that the one before it did not."""
    for old, new in pairwise(layouts):
        before, after = old.kinds, new.kinds
        lists = _lacking(before, after), _lacking(after, before)
        segments = _lacking(old.segments, new.segments), _lacking(new.segments, old.segments)
        if any((*lists, *segments)):
            yield LayoutChange(format_time(new.window), *lists, *segments)


def _lacking(held: Collection[T], wanted: Collection[T]) -> tuple[T, ...]:
    known = set(held)
    return tuple(each for each in wanted if each not in known)


def describe(metric: Metric, change: LayoutChange) -> str:
    def generation(fingerprint: int) -> str:
        own = metric.generations[fingerprint].mechanism
        return f"generation {fingerprint} ({own.name}, local epsilon {own.epsilon:.4g})"

    phrases = [f"{generation(each)} began" for each in change.generations_added]
    phrases += [f"{generation(each)} ended" for each in change.generations_ended]
    for verb, segments in (("added", change.segments_added), ("dropped", change.segments_dropped)):
        if len(segments) == 1:
            phrases.append(f"the segment {some_of(segments)} was {verb}")
        elif segments:
            phrases.append(f"the segments {some_of(segments)} were {verb}")
    return "; ".join(phrases)


def change_notes(
    ledger: Ledger, name: str, since: int, until: int, results: Sequence[Result] = ()
) -> Iterator[str]:
    """What a reader must know to compare these results: the changes, and the partial values."""
    if metric := find_metric(ledger, name):
        for change in changes_in(ledger.layouts(name, since, until - metric.windows.length + 1)):
            yield f"{name} changed at {change.window_start}: {describe(metric, change)}"
    partial = (row.value for result in results for row in result.estimates if row.partial)
    if values := list(dict.fromkeys(partial)):
        yield (
            f"{name}: not every generation could report {some_of(values)}. A row marked `partial` "
            "counts only the reports of those that could, and its share is of those reports"
        )


def generation_note(result: Result) -> str | None:
    """Each generation's share of the reports, if there are several."""
    if len(result.generations) < 2:
        return None
    shares = (
        f"{each.share:.1%} ({each.low:.1%} to {each.high:.1%}) from generation {each.fingerprint}"
        for each in result.generations
    )
    return f"{result.metric} {result.window_start} has its reports {', '.join(shares)}"


def some_of(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return ", ".join(map(printable, names[:_MOST_NAMED])) + more
