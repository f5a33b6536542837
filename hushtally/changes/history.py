"""A metric's stored results, as arrays with a row for each window and a column for each value."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, compress
from operator import attrgetter

import numpy as np

from hushtally.base.arrays import Bools, Floats, Ints
from hushtally.base.times import parse_time
from hushtally.changes.series import Series, SeriesBuilder
from hushtally.changes.series_noise import ResultNoise
from hushtally.config.history import RecordedMetric
from hushtally.estimators.shares import fieller
from hushtally.privacy.ledger import Ledger
from hushtally.queries.stored import stored_results
from hushtally.queries.timeline import changes_in, describe
from hushtally.results.model import Result

Key = tuple[str, str]  # segment and value; a mean has an empty value
_COLUMNS = ("count", "share", "raw_count", "std_error", "share_low", "share_high", "noisy_total")
_ESTIMATE = attrgetter(*_COLUMNS)
_KEY = attrgetter("segment", "value")
_SEGMENT = attrgetter("segment")
_FIELDS = 6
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
    raw: Floats  # the unconstrained level
    error: Floats  # of `raw`, with the noise in the total and the chance of who reported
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
    edits = list(changes_in(metric, layouts))
    present = set(layouts[-1].segments if layouts else ())
    dropped = dict.fromkeys(name for each in reversed(edits) for name in each.segments_dropped)
    past = [name for name in dropped if name not in present]
    forgotten = set(past[MOST_PAST_SEGMENTS:])
    series, noise = SeriesBuilder(ledger, metric), ResultNoise(metric)
    latest, largest_epsilon, largest_delta = None, 0.0, 0.0
    for latest in stored_results(ledger, metric.name, since, until):
        window = parse_time(latest.window_start)
        series.add(latest)
        keys, numbers = _means(latest) if latest.means else _shares(latest, noise)
        if forgotten and layouts[-1].window > window:
            kept = [segment not in forgotten for segment, _ in keys]
            keys, numbers = list(compress(keys, kept)), numbers[:, kept]
        for each in latest.generations:
            shares[each.fingerprint][window] = each.share, each.low, each.high
        if not latest.generations:
            shares[metric.first_fingerprint][window] = 1, 1, 1
        found[window] = np.fromiter(map(columns.__getitem__, keys), np.int64), numbers
        unlisted = latest.unlisted
        spread = sum(each.total_variance for each in noise.of(latest))
        summaries[window] = latest.noisy_total, unlisted.share, unlisted.low, unlisted.high, spread
        if latest.guarantee:
            largest_epsilon = max(largest_epsilon, float(latest.guarantee.release_epsilon))
            largest_delta = max(largest_delta, float(latest.guarantee.delta or 0))
    # A withheld revision leaves the earlier one standing.
    withheld = {each.window for each in ledger.withheld(metric.name, since, until - length + 1)}
    withheld -= found.keys()
    settled = [*found, *withheld]
    windows = np.arange(min(settled, default=1), max(settled, default=0) + 1, length)
    table = np.full((_FIELDS, len(windows), len(columns)), np.nan)
    summary = np.full((len(windows), 5), np.nan)
    for window, (positions, numbers) in found.items():
        row = (window - int(windows[0])) // length
        table[:, row, positions] = numbers
        summary[row] = summaries[window]
    level, low, high, raw, error, reports = table
    return History(
        metric=metric,
        windows=windows,
        released=np.isin(windows, list(found)),
        withheld=np.isin(windows, list(withheld)),
        keys=list(columns),
        level=level,
        low=low,
        high=high,
        raw=raw,
        error=error,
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
    numbers = [(e.mean, e.low, e.high, e.raw_mean, e.std_error, e.reports) for e in result.means]
    return [(each.segment, "") for each in result.means], np.array(numbers).T


def _shares(result: Result, noise: ResultNoise) -> tuple[list[Key], Floats]:
    rows = result.estimates
    numbers = np.array(list(chain.from_iterable(map(_ESTIMATE, rows))), np.float64)
    count, share, raw, error, low, high, size = numbers.reshape(-1, len(_COLUMNS)).T
    keys = list(map(_KEY, rows))
    values = list(map(_SEGMENT, rows)).count("") or 1
    parts = len(rows) // values
    total_variance = np.full(len(rows), float(sum(e.total_variance for e in noise.of(result))))
    total_variance[:values] *= max(parts - 1, 1)
    if np.isnan(size).any():
        # The first release stored no segment's size, but its rows give that as count / share.
        counted, shared = (each.reshape(parts, values).sum(axis=1) for each in (count, share))
        sizes = counted / np.maximum(shared, 1e-12)
        sizes[:1] = result.noisy_total
        size = np.repeat(sizes, values)
        # Nor did it store the covariance, so the least favourable one is taken.
        low, high = fieller(raw, error**2, size, total_variance, -np.inf)
        low, high = np.minimum(low, share), np.maximum(high, share)
    variance = error**2 + total_variance * share**2
    variance += np.maximum(size, 0) * share * np.maximum(1 - share, 0)
    divisor = np.maximum(size, 1)
    levels = np.array([share, low, high, raw / divisor, np.sqrt(variance) / divisor, size])
    return keys, np.where(size >= 1, levels, np.nan)
