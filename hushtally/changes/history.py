"""A metric's stored results, as arrays with a row for each window and a column for each value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import chain, compress, groupby
from operator import attrgetter, itemgetter

import numpy as np

from hushtally.base.arrays import Bools, Floats, Ints
from hushtally.base.times import parse_time
from hushtally.changes.memory import Rows, put, read_some, released_in, remembered_rows, row_of
from hushtally.changes.series import Series, SeriesBuilder
from hushtally.config.history import RecordedMetric
from hushtally.database.reader import TallyLayout
from hushtally.estimators.levels import levels_of
from hushtally.privacy.ledger import Ledger
from hushtally.queries.series import ReleasedWindow
from hushtally.queries.timeline import changes_in, describe
from hushtally.results.model import Result, result_from_json
from hushtally.results.publishing import stored_documents

Key = tuple[str, str]  # segment and value; a mean has an empty value
_SHARE = attrgetter("share", "share_low", "share_high", "noisy_total")
_KEY = attrgetter("segment", "value")
MOST_PAST_SEGMENTS = 6


class _Kind(IntEnum):
    """Of the rows that are kept of a result."""

    SUMMARY = 0
    LEVELS = 1
    GENERATION = 2


@dataclass(frozen=True, kw_only=True)
class History:
    """One metric's results over time, with a row for each window and a column for each key.

    A level is a share or a mean. NaN means unknown: the window was not released, or its result
    does not list that value.
    """

    metric: RecordedMetric
    windows: Ints  # from the first released or withheld to the last
    released: Bools
    withheld: Bools
    keys: list[Key]
    level: Floats
    low: Floats
    high: Floats
    reports: Floats  # noisy, in the key's segment
    totals: Floats
    count_variance: Floats  # the release noise in one segment's number of reports
    unlisted: Floats  # share, low and high
    generations: dict[int, Floats]  # by fingerprint: the share of the reports, low and high
    layouts: list[TallyLayout]  # of the first window, and of each that differs from the last
    edits: list[tuple[int, str]]  # each window whose generations or segments changed, and how
    past_segments: list[str]  # the last that were dropped; `keys` leaves out older ones
    series: Series  # what changes are looked for in; it reaches back before the range
    latest: Result | None
    largest_epsilon: float  # of any window's release
    largest_delta: float  # at which that holds; 0 if all noise is Laplace

    @property
    def is_mean(self) -> bool:
        return bool(self.latest and self.latest.means)


def read_history(ledger: Ledger, metric: RecordedMetric, since: int, until: int) -> History:
    """Reads a metric's results between two times from the ledger. It spends no budget."""
    length = metric.windows.length
    revisions = released_in(ledger, metric, since, until)
    starts = list(revisions)
    series = SeriesBuilder(ledger, metric)
    found = remembered_rows(
        ledger, metric, "results", starts, partial(_read, ledger, metric, series)
    )
    parts = {kind: [each for each in found if each.key[0][0] == kind] for kind in _Kind}
    layouts = _layouts(parts[_Kind.SUMMARY])
    edits = list(changes_in(layouts))
    present = set(layouts[-1].segments if layouts else ())
    dropped = dict.fromkeys(name for each in reversed(edits) for name in each.segments_dropped)
    past = [name for name in dropped if name not in present]
    forgotten = set(past[MOST_PAST_SEGMENTS:])
    # A withheld revision leaves the earlier one standing.
    withheld = {each.window for each in ledger.withheld(metric.name, since, until - length + 1)}
    withheld -= revisions.keys()
    settled = [*starts, *withheld]
    windows = np.arange(min(settled, default=1), max(settled, default=0) + 1, length)
    keys = (key for each in parts[_Kind.LEVELS] for key in each.key[1] if key[0] not in forgotten)
    columns = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    table = np.full((4, len(windows), len(columns)), np.nan)
    for (_, own), when, numbers in parts[_Kind.LEVELS]:
        kept = [each in columns for each in own]
        places = [columns[each] for each in compress(own, kept)]
        put(table, windows.searchsorted(when), places, numbers if all(kept) else numbers[..., kept])
    summary = np.full((len(windows), 7), np.nan)
    for _, when, numbers in parts[_Kind.SUMMARY]:
        summary[windows.searchsorted(when)] = numbers
    shares: dict[int, Floats] = defaultdict(lambda: np.full((3, len(windows)), np.nan))
    for (_, fingerprint), when, numbers in parts[_Kind.GENERATION]:
        shares[fingerprint][:, windows.searchsorted(when)] = numbers.T
    largest_epsilon, largest_delta = np.nanmax(summary[:, 5:], axis=0, initial=0).tolist()
    newest = [(metric.name, each, revisions[each]) for each in starts[-1:]]
    level, low, high, reports = table
    return History(
        metric=metric,
        windows=windows,
        released=np.isin(windows, starts),
        withheld=np.isin(windows, list(withheld)),
        keys=list(columns),
        level=level,
        low=low,
        high=high,
        reports=reports,
        totals=summary[:, 0],
        count_variance=summary[:, 4],
        unlisted=summary[:, 1:4],
        generations=dict(shares),
        layouts=layouts,
        edits=[(parse_time(each.window_start), describe(metric, each)) for each in edits],
        past_segments=past[:MOST_PAST_SEGMENTS],
        series=series.finish(starts),
        latest=next(map(result_from_json, stored_documents(ledger, newest)), None),
        largest_epsilon=largest_epsilon,
        largest_delta=largest_delta,
    )


def _read(
    ledger: Ledger, metric: RecordedMetric, series: SeriesBuilder, starts: Sequence[int]
) -> Iterator[Rows]:
    layouts = {each.window: each for each in ledger.layouts(metric.name, starts[0], starts[-1] + 1)}
    shared: dict[tuple[Key, ...], tuple[Key, ...]] = {}  # one copy of the names for all windows
    for released, result in read_some(ledger, metric, starts, with_results=True):
        assert result is not None
        series.add(released)
        window, segments, kinds = layouts[released.start]
        spread = (released.whole.total_variance or 0) / (len(released.segments) or 1)
        unlisted, own = result.unlisted, result.guarantee
        summary = result.noisy_total, unlisted.share, unlisted.low, unlisted.high, spread
        loss = (own.release_epsilon, own.delta or 0) if own else (0, 0)
        layout = tuple(segments), tuple(kinds.items())
        yield row_of(((_Kind.SUMMARY, 0), *layout), window, (*summary, *loss))
        keys, numbers = _means(result) if result.means else _shares(result, released)
        names = tuple(keys)
        yield row_of(((_Kind.LEVELS, 0), shared.setdefault(names, names)), window, numbers)
        shares = {
            each.fingerprint: (each.share, each.low, each.high) for each in result.generations
        }
        for rank, each in enumerate(shares or [metric.first_fingerprint]):
            yield row_of(((_Kind.GENERATION, rank), each), window, shares.get(each, (1, 1, 1)))


def _layouts(summaries: Sequence[Rows]) -> list[TallyLayout]:
    owners = sorted((e, at) for at, each in enumerate(summaries) for e in each.starts.tolist())
    firsts = (next(run) for _, run in groupby(owners, itemgetter(1)))
    keyed = ((start, *summaries[at].key[1:]) for start, at in firsts)
    return [TallyLayout(start, list(segments), dict(kinds)) for start, segments, kinds in keyed]


def _means(result: Result) -> tuple[list[Key], Floats]:
    numbers = [(e.mean, e.low, e.high, e.reports) for e in result.means]
    return [(each.segment, "") for each in result.means], np.array(numbers).T


def _shares(result: Result, window: ReleasedWindow) -> tuple[list[Key], Floats]:
    keys = list(map(_KEY, result.estimates))
    numbers = np.array(list(chain.from_iterable(map(_SHARE, result.estimates))), np.float64)
    share, low, high, size = numbers.reshape(-1, 4).T
    if np.isnan(size).any():  # rows in a ledger of format 1 give no interval for a share
        known: dict[Key, object] = {}
        for segment, tallies in window.tallies.items():
            levels = levels_of(tallies.estimate, tallies.noise)
            lines = np.broadcast(*levels.interval(), levels.total)
            known |= {(segment, e): own for e, own in zip(levels.values, lines, strict=True)}
        low, high, size = np.array([known[each] for each in keys]).T
        low, high = np.minimum(low, share), np.maximum(high, share)
    return keys, np.where(size >= 1, [share, low, high, size], np.nan)
