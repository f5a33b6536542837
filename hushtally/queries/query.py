"""Reads results from the ledger, at no cost in budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hushtally.base.text_files import FilePath
from hushtally.base.times import LATEST, format_span
from hushtally.base.value_lists import read_values
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.queries.stored import current_keys, stored_results
from hushtally.results.capacity import check_metric
from hushtally.results.csv_rows import column_types, columns_of
from hushtally.results.model import QuantileRow, Result
from hushtally.results.removed import find_metric, readable_metric, removed_names, window_length

if TYPE_CHECKING:
    from hushtally.queries.quantiles import Quantiles


@dataclass(frozen=True, kw_only=True)
class Query:
    """The options of `hushtally query`. Times and spans are in seconds."""

    metrics: Sequence[str] | None = None  # None is every metric that the other options apply to
    since: int = 0
    until: int = LATEST
    last: int | None = None
    rollup: int | None = None
    segment: str | None = None  # "" is the total alone
    candidates: FilePath | None = None
    quantiles: "Quantiles | None" = None
    by: str | None = None
    given: str | None = None


@dataclass(frozen=True)
class QueryResults:
    """What a query found. `since` is where its range starts, also if `last` chose that."""

    since: int
    by_metric: dict[str, list[Result]]
    quantiles: list[QuantileRow] | None

    @property
    def results(self) -> list[Result]:
        return [result for found in self.by_metric.values() for result in found]

    @property
    def document(self) -> list[Result] | list[QuantileRow]:
        """What the JSON format holds."""
        return self.results if self.quantiles is None else self.quantiles

    @property
    def rows(self) -> Sequence[object]:
        """What the CSV and Parquet formats hold."""
        if self.quantiles is not None:
            return self.quantiles
        return [row for result in self.results for row in result.rows]

    @property
    def columns(self) -> dict[str, type]:
        return column_types(self.results) if self.quantiles is None else columns_of(QuantileRow)


def run_query(ledger: Ledger, query: Query) -> QueryResults:
    """Answers a query for the command, the Python API and the server. Raises UsageError."""
    named = _applicable_metrics(ledger, query) if query.metrics is None else query.metrics
    names = list(dict.fromkeys(named))
    since = range_start(ledger, names, query.since, query.until, query.last)
    by_metric = {}
    for name in names:
        if query.segment is not None:
            check_segment(ledger, name, query.segment)
        results = list(_selected_results(ledger, name, since, query))
        by_metric[name] = results if query.segment is None else _within(query.segment, results)
    if query.quantiles is None:
        return QueryResults(since, by_metric, None)
    from hushtally.queries.quantiles import quantile_rows

    rows = quantile_rows(ledger, by_metric, query.quantiles, since, query.until)
    return QueryResults(
        since, by_metric, [row for row in rows if query.segment in (None, row.segment)]
    )


def trailing(ledger: Ledger, metrics: Sequence[str], span: int, until: int = LATEST) -> int:
    """The start of the span that ends with these metrics' newest released window up to `until`."""
    ends = [0]
    for name in metrics:
        if keys := current_keys(ledger, name, 0, until):
            ends.append(keys[-1][1] + window_length(ledger, name))
    return max(max(ends) - span, 0)


def range_start(
    ledger: Ledger, metrics: Sequence[str], since: int, until: int, last: int | None
) -> int:
    """Where the range of --from or --last starts. Raises UsageError if both are given."""
    if last is None:
        return since
    if since:
        raise UsageError("--last and --from both set the start of the range; leave one of them out")
    shortest = min((window_length(ledger, name) for name in metrics), default=0)
    if last < shortest:
        raise UsageError(
            f"--last is shorter than one window, so it holds none; try {format_span(shortest)}"
        )
    return trailing(ledger, metrics, last, until)


def known_segments(ledger: Ledger, name: str) -> list[str]:
    """The segments that the metric has, and then those that only its past windows have."""
    metric = find_metric(ledger, name)
    past = (segment for layout in ledger.layouts(name) for segment in layout.segments)
    return list(dict.fromkeys([*(metric.segments if metric else ()), *past]))


def check_segment(ledger: Ledger, name: str, segment: str) -> None:
    """Raises UsageError unless the metric has or had this segment. Every metric has the total."""
    if not segment or segment in (known := known_segments(ledger, name)):
        return
    cure = f"choose one of: {', '.join(known)}" if known else "it has no `segments` at all"
    raise UsageError(f"{name} has no segment {segment!r}; {cure}")


def _within(segment: str, results: Sequence[Result]) -> list[Result]:
    """The results that have this segment, with only its rows."""
    narrowed = (
        replace(
            result,
            estimates=tuple(row for row in result.estimates if row.segment == segment),
            means=tuple(row for row in result.means if row.segment == segment),
        )
        for result in results
    )
    return [result for result in narrowed if result.rows or not segment]


def _applicable_metrics(ledger: Ledger, query: Query) -> list[str]:
    """The configured and removed metrics that have what the options ask for."""
    names = [*ledger.config.metrics, *removed_names(ledger)]
    if query.segment:
        segments = {name: known_segments(ledger, name) for name in names}
        names = [name for name in names if query.segment in segments[name]]
        if not names:
            known = ", ".join(dict.fromkeys(each for own in segments.values() for each in own))
            cure = f"choose one of: {known}" if known else "none has `segments` at all"
            raise UsageError(f"no metric has the segment {query.segment!r}; {cure}")
    # If the options suit none, the first metric's own error says why.
    return [name for name in names if _applies(query, find_metric(ledger, name))] or names


def _applies(query: Query, metric: Metric | None) -> bool:
    fields = {query.by, query.given} - {None}
    if metric is None:
        return not (fields or query.rollup or query.candidates or query.quantiles is not None)
    if query.quantiles is not None:
        from hushtally.queries.quantiles import has_quantiles

        if not has_quantiles(metric):
            return False
    has_fields = any(fields <= set(each.field_names) for each in metric.mechanisms)
    return has_fields and (query.candidates is None or has_candidates(metric))


def _selected_results(ledger: Ledger, name: str, since: int, query: Query) -> Iterator[Result]:
    """The stored results, unless an option needs the stored noisy tallies decoded again."""
    until, span, by, given = query.until, query.rollup, query.by, query.given
    if span is None and query.candidates is None and by is None and given is None:
        return stored_results(ledger, name, since, until)
    metric = recorded = readable_metric(ledger, name)
    if query.candidates is not None:
        metric = with_candidates(recorded, query.candidates)
        _check_list_is_open(ledger, recorded, metric, since, until)
    if span is not None or query.candidates is not None:
        check_metric(metric, is_held=True, decodes_here=True)
    if by is not None or given is not None:
        from hushtally.queries.marginals import broken_down

        return broken_down(ledger, metric, since, until, span, by, given)
    if span is not None:
        from hushtally.queries.rollup import rolled_up

        return rolled_up(ledger, metric, span, since, until)
    return decoded_again(ledger, metric, since, until)


def decoded_again(
    ledger: Ledger, metric: RecordedMetric, since: int = 0, until: int = LATEST
) -> Iterator[Result]:
    """The windows of `stored_results`, decoded from their noisy tallies with these candidates."""
    from hushtally.results.decode import decode  # a plain query does without SciPy

    for key in current_keys(ledger, metric.name, since, until):
        yield decode(metric, ledger.release(key))


def has_candidates(metric: Metric) -> bool:
    """Whether a generation of the metric is decoded against a list that clients do not see."""
    return any(getattr(each, "candidates", ()) for each in metric.mechanisms)


def with_candidates(metric: RecordedMetric, path: FilePath) -> RecordedMetric:
    """The metric with the candidates in this file, in every generation that has candidates.

    Raises UsageError if the metric is not decoded against a list.
    """
    if isinstance(metric.mechanism, HeavyHitters) and not has_candidates(metric):
        raise UsageError(
            f"--candidates does not apply to {metric.name}, because heavy_hitters discovers its "
            "values and is not decoded against a list; leave the option out, and lower `threshold` "
            "to find rarer values"
        )
    if not has_candidates(metric):
        raise UsageError(
            f"--candidates does not apply to {metric.name}, because that metric has no "
            "`candidates`; leave the option out"
        )
    values = read_values(path)

    def relisted(mechanism: Mechanism) -> Mechanism:
        if not getattr(mechanism, "candidates", ()):
            return mechanism
        return replace(mechanism, candidates=values)  # type: ignore[call-arg]

    earlier = tuple(replace(each, mechanism=relisted(each.mechanism)) for each in metric.earlier)
    return replace(metric, mechanism=relisted(metric.mechanism), earlier=earlier)


def _check_list_is_open(
    ledger: Ledger, recorded: Metric, metric: Metric, since: int, until: int
) -> None:
    pairs = zip(recorded.mechanisms, metric.mechanisms, strict=True)
    relisted = {old.fingerprint for old, new in pairs if old != new}
    if any(
        kind.fixes_list and fingerprint in relisted
        for layout in ledger.layouts(metric.name, since, until)
        for fingerprint, kind in layout.kinds.items()
    ):
        raise UsageError(
            f"--candidates does not apply to {metric.name}, because its stored tallies depend on "
            'its candidates. Releases made with tally = "open" can be decoded against any list'
        )
