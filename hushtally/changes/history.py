"""A metric's stored results, as arrays with a row for each window and a column for each value."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, compress
from operator import attrgetter

import numpy as np

from hushtally.base.arrays import Bools, Floats, Ints
from hushtally.base.times import parse_time
from hushtally.changes.series import Series, SeriesBuilder
from hushtally.config.history import RecordedMetric
from hushtally.estimators.levels import levels_of
from hushtally.privacy.ledger import Ledger
from hushtally.queries.series import ReleasedWindow, read_windows
from hushtally.queries.timeline import changes_in, describe
from hushtally.results.model import Result

Key = tuple[str, str]  # segment and value; a mean has an empty value
_SHARE = attrgetter("share", "share_low", "share_high", "noisy_total")
_KEY = attrgetter("segment", "value")
MOST_PAST_SEGMENTS = 6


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
    columns: dict[Key, int] = defaultdict(lambda: len(columns))
    found: dict[int, tuple[Ints, Floats]] = {}
    summaries: dict[int, tuple[float, ...]] = {}
    shares: dict[int, dict[int, tuple[float, ...]]] = defaultdict(dict)
    layouts = ledger.layouts(metric.name, since, until - length + 1)
    edits = list(changes_in(layouts))
    present = set(layouts[-1].segments if layouts else ())
    dropped = dict.fromkeys(name for each in reversed(edits) for name in each.segments_dropped)
    past = [name for name in dropped if name not in present]
    forgotten = set(past[MOST_PAST_SEGMENTS:])
    series = SeriesBuilder(ledger, metric)
    latest, largest_epsilon, largest_delta = None, 0.0, 0.0
    for released, latest in read_windows(ledger, metric, since, until, with_results=True):
        assert latest is not None
        series.add(released)
        window = released.start
        spread = (released.whole.total_variance or 0) / (len(released.segments) or 1)
        keys, numbers = _means(latest) if latest.means else _shares(latest, released)
        if forgotten and layouts[-1].window > window:
            kept = [segment not in forgotten for segment, _ in keys]
            keys, numbers = list(compress(keys, kept)), numbers[:, kept]
        for each in latest.generations:
            shares[each.fingerprint][window] = each.share, each.low, each.high
        if not latest.generations:
            shares[metric.first_fingerprint][window] = 1, 1, 1
        found[window] = np.fromiter(map(columns.__getitem__, keys), np.int64), numbers
        unlisted = latest.unlisted
        summaries[window] = latest.noisy_total, unlisted.share, unlisted.low, unlisted.high, spread
        if latest.guarantee:
            largest_epsilon = max(largest_epsilon, float(latest.guarantee.release_epsilon))
            largest_delta = max(largest_delta, float(latest.guarantee.delta or 0))
    # A withheld revision leaves the earlier one standing.
    withheld = {each.window for each in ledger.withheld(metric.name, since, until - length + 1)}
    withheld -= found.keys()
    settled = [*found, *withheld]
    windows = np.arange(min(settled, default=1), max(settled, default=0) + 1, length)
    table = np.full((4, len(windows), len(columns)), np.nan)
    summary = np.full((len(windows), 5), np.nan)
    for window, (positions, numbers) in found.items():
        row = (window - int(windows[0])) // length
        table[:, row, positions] = numbers
        summary[row] = summaries[window]
    level, low, high, reports = table
    return History(
        metric=metric,
        windows=windows,
        released=np.isin(windows, list(found)),
        withheld=np.isin(windows, list(withheld)),
        keys=list(columns),
        level=level,
        low=low,
        high=high,
        reports=reports,
        totals=summary[:, 0],
        count_variance=summary[:, 4],
        unlisted=summary[:, 1:4],
        generations={
            fingerprint: np.array([own.get(each, (np.nan,) * 3) for each in windows.tolist()]).T
            for fingerprint, own in shares.items()
        },
        edits=[(parse_time(each.window_start), describe(metric, each)) for each in edits],
        past_segments=past[:MOST_PAST_SEGMENTS],
        series=series.finish(),
        latest=latest,
        largest_epsilon=largest_epsilon,
        largest_delta=largest_delta,
    )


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
