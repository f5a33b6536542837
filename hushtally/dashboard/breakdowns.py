"""What is decoded again for the page: a number's quantiles, and a table's shares within a field."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hushtally.base.arrays import Bools
from hushtally.base.times import format_time, parse_time
from hushtally.changes.history import History
from hushtally.changes.memory import Rows, remembered_rows, row_of
from hushtally.config.history import RecordedMetric
from hushtally.dashboard.trends import Trends
from hushtally.privacy.ledger import Ledger
from hushtally.queries.marginals import broken_down
from hushtally.queries.quantiles import check_quantiles, quantile_rows
from hushtally.results.model import ConditionalRow, Result

QUANTILES = {
    0.25: "25th percentile",
    0.5: "median",
    0.75: "75th percentile",
    0.95: "95th percentile",
}
MOST_DECODED = 3000  # of one metric's windows, times its segments


@dataclass(frozen=True)
class Crosstab:
    """The shares of one field's values within each value of another. None is unknown."""

    by: str
    given: str
    rows: dict[str, dict[str, ConditionalRow | None]]


def quantile_windows(segments: Sequence[str]) -> int:
    """How many of the newest windows get quantiles."""
    return max(MOST_DECODED // len(segments), 1)


def quantile_trends(
    ledger: Ledger, history: History, segments: Sequence[str], unknown: Bools
) -> Trends:
    """Raises UsageError if a generation in the range has no quantiles."""
    assert history.latest is not None
    length = history.metric.windows.length
    starts = history.windows[history.released][-quantile_windows(segments) :].tolist()
    latest, metric, wanted = history.latest, history.metric, list(QUANTILES)
    check_quantiles(ledger, metric, starts[0], starts[-1] + length)

    def read(new: list[int]) -> Iterator[Rows]:
        results = [
            replace(latest, window_start=format_time(e), window_end=format_time(e + length))
            for e in new
        ]
        named = {metric.name: results}
        for row in quantile_rows(ledger, named, wanted, new[0], new[-1] + length, known_only=True):
            key = wanted.index(row.quantile), row.segment
            yield row_of(key, parse_time(row.window_start), (row.estimate, row.low, row.high))

    numbers = np.full((3, len(wanted), *unknown.shape), np.nan)
    for (place, segment), when, own in remembered_rows(ledger, metric, "quantiles", starts, read):
        if segment in segments:
            numbers[:, place, segments.index(segment), history.windows.searchsorted(when)] = own.T
    return Trends(list(QUANTILES.values()), np.where(unknown, np.nan, numbers))


def crosstab_of(ledger: Ledger, metric: RecordedMetric, latest: Result) -> Crosstab:
    """The last field within the first. Raises UsageError if a generation lacks either."""
    given, *_, by = metric.mechanism.field_names
    start, end = parse_time(latest.window_start), parse_time(latest.window_end)
    rows: dict[str, dict[str, ConditionalRow | None]] = {}
    for result in broken_down(ledger, metric, start, end, None, by, given):
        for row in result.estimates:
            if isinstance(row, ConditionalRow) and not row.segment:
                is_known = (row.share_low, row.share_high) != (0, 1)
                rows.setdefault(row.given, {})[row.value] = row if is_known else None
    return Crosstab(by, given, rows)
