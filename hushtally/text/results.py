"""Results as tables and notes for a terminal. Only the other formats have every column."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from hushtally.base.times import format_span
from hushtally.results.model import (
    ConditionalRow,
    MeanRow,
    MissingReason,
    QuantileRow,
    Result,
    RolledUp,
    Row,
)
from hushtally.text.printable import printable
from hushtally.text.render import table

_INTERVAL = "95% interval"
_MISSING_REASONS: dict[MissingReason, str] = {
    "withheld": "withheld for lack of budget",
    "not_released": "not yet released",
    "outside_range": "outside --from and --to",
    "outside_metric": "before the metric's start or after its end",
}


def result_tables(result: Result, given: str | None, has_unlisted: bool) -> Iterator[str]:
    """The result's tables, each under a heading that says which reports it is of.

    `given` names the field within whose values the shares are.
    """
    heading = _heading(result)
    has_segments = any(row.segment for row in result.rows)
    if result.means:
        header = ("segment", "mean", _INTERVAL, "reports")
        yield f"{heading}\n{table(header, map(_mean_cells, result.means))}"
    elif not result.estimates:
        yield f"{heading}\nNo value was found."
    for (segment, group), rows in groupby(result.estimates, _group):
        within = f", {_segment(segment)}" * has_segments
        within += printable(f", {given} {group}") if given else ""
        yield f"{heading}{within}\n{share_table(list(rows))}"
    if has_unlisted:
        unlisted = result.unlisted
        yield (
            f"Of all reports, {unlisted.share:.2%} have an unlisted value "
            f"({_INTERVAL} {_shares(unlisted.low, unlisted.high)})."
        )
    if len(result.generations) > 1:
        yield f"{heading}, by generation\n{_generation_table(result)}"


def quantile_tables(rows: Iterable[QuantileRow]) -> Iterator[str]:
    """A table for each window and segment."""
    for heading, group in groupby(rows, _heading):
        own = list(group)
        has_segments = any(row.segment for row in own)
        for segment, part in groupby(own, lambda row: row.segment):
            cells = ((e.quantile, readable(e.estimate), _numbers(e.low, e.high)) for e in part)
            within = f", {_segment(segment)}" * has_segments
            yield f"{heading}{within}\n{table(('quantile', 'estimate', _INTERVAL), cells)}"


def share_table(rows: Sequence[Row]) -> str:
    """A row that must be read with care has a remark after it."""
    # A large fleet's intervals are too narrow for two decimal places.
    widths = ((row.share_high or 0) - (row.share_low or 0) for row in rows)
    places = max(2, -1 - math.floor(math.log10(min(filter(None, widths), default=1))))
    cells = (
        (row.value, f"{row.share:.{places}%}", _share_interval(row, places), f"{row.count:,.0f}")
        for row in rows
    )
    header, rule, *lines = table(("value", "share", _INTERVAL, "count"), cells).split("\n")
    remarked = (
        line + "  (not detected)" * (not row.detected) + "  (partial)" * bool(row.partial)
        for line, row in zip(lines, rows, strict=True)
    )
    return "\n".join([header, rule, *remarked])


def _heading(of: Result | QuantileRow) -> str:
    heading = f"{of.metric}, {of.window_start} to {of.window_end}"
    if isinstance(of, RolledUp):
        return f"{heading} ({of.rollup.windows_summed:,} of {of.rollup.windows_in_span:,} windows)"
    return f"{heading} (revision {of.revision})" if of.revision else heading


def _group(row: Row) -> tuple[str, str]:
    return row.segment, row.given if isinstance(row, ConditionalRow) else ""


def _segment(name: str) -> str:
    return f"segment {printable(name)}" if name else "all segments"


def _share_interval(row: Row, places: int) -> str:
    if row.share_low is None or row.share_high is None:  # only the count's interval was stored
        return f"{row.low:,.0f} to {row.high:,.0f} reports"
    return _shares(row.share_low, row.share_high, places)


def _mean_cells(row: MeanRow) -> tuple[str, ...]:
    return (
        row.segment or "(all)",
        readable(row.mean),
        _numbers(row.low, row.high),
        f"{row.reports:,}",
    )


def _generation_table(result: Result) -> str:
    header = ("generation", "mechanism", "local epsilon", "share of reports", _INTERVAL)
    rows = (
        (
            e.fingerprint,
            e.mechanism,
            f"{e.local_epsilon:.4g}",
            f"{e.share:.2%}",
            _shares(e.low, e.high),
        )
        for e in result.generations
    )
    return table(header, rows, left=2)


def _shares(low: float, high: float, places: int = 2) -> str:
    return f"{low:.{places}%} to {high:.{places}%}"


def _numbers(low: float, high: float) -> str:
    return f"{readable(low)} to {readable(high)}"


def readable(number: float, sign: str = "") -> str:
    return format(number, sign + (",.1f" if abs(number) >= 1000 else ".4g"))


def outage_note(subject: str, seconds: int) -> str:
    return (
        f"{subject} may lack reports, because devices could not deliver for up to "
        f"{format_span(seconds)}"
    )


def notes_on(result: Result) -> Iterator[str]:
    """Yields the messages to show beside a result: its missing windows, outages and warnings."""
    if isinstance(result, RolledUp):
        for gap in result.rollup.missing:
            yield (
                f"{result.metric} {result.window_start} lacks {gap.windows:,} of its "
                f"{result.rollup.windows_in_span:,} windows, from {gap.start} to {gap.end}: "
                f"{_MISSING_REASONS[gap.reason]}"
            )
    if sampled := {each.one_in for each in result.generations} - {1}:
        received = max(sum(each.reports for each in result.generations), 0)
        yield (
            f"{result.metric} {result.window_start}: counts and totals estimate all devices, from "
            f"about {received:,} reports with one_in = {' or '.join(map(str, sorted(sampled)))}"
        )
    if result.outage_seconds:
        yield outage_note(f"{result.metric} {result.window_start}", result.outage_seconds)
    for warning in result.warnings:
        yield f"warning: {result.metric} {result.window_start}: {printable(warning)}"
