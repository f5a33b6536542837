"""Results as tables for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple

from hushtally.results.csv_rows import header_and_rows
from hushtally.results.model import MissingReason, Result, RolledUp
from hushtally.text.printable import printable

_GAP_REASONS: dict[MissingReason, str] = {
    "withheld": "withheld for lack of budget",
    "not_released": "not yet released",
    "outside_range": "outside --from and --to",
    "outside_metric": "before the metric's start or after its end",
}


def results_table(results: Iterable[Result]) -> str:
    """The rows of these results as a table for a terminal, with rounded numbers."""
    header, rows = header_and_rows(results)
    shown = [
        at for at, name in enumerate(header) if name != "partial" or any(row[at] for row in rows)
    ]
    left = header.index("value") + 1 if "value" in header else 5
    cells = ([_readable(header[at], row[at]) for at in shown] for row in rows)
    return table([header[at] for at in shown], cells, left)


def unlisted_table(results: Iterable[Result]) -> str:
    """A table of each result's share of values that are not among the candidates."""
    rows = (
        [each.window_start, *(f"{share:.2%}" for share in astuple(each.unlisted))]
        for each in results
    )
    return table(("window_start", "unlisted share", "low", "high"), rows)


def generations_table(results: Iterable[Result]) -> str | None:
    """A table of each generation's share of the reports, in the results that have several."""
    rows = [
        [
            *(result.window_start, each.fingerprint, each.mechanism, f"{each.local_epsilon:.4g}"),
            *(f"{share:.2%}" for share in (each.share, each.low, each.high)),
        ]
        for result in results
        if len(result.generations) > 1
        for each in result.generations
    ]
    header = ("window_start", "generation", "mechanism", "local_epsilon", "share of reports")
    return table((*header, "low", "high"), rows, left=3) if rows else None


def notes_on(result: Result) -> Iterator[str]:
    """Yields the messages to show beside a result: its missing windows and its warnings."""
    if isinstance(result, RolledUp):
        yield from _gap_messages(result)
    for warning in result.warnings:
        yield f"warning: {result.metric} {result.window_start}: {printable(warning)}"


def _gap_messages(result: RolledUp) -> Iterator[str]:
    for gap in result.rollup.missing:
        yield (
            f"{result.metric} {result.window_start} lacks {gap.windows:,} of its "
            f"{result.rollup.windows_in_span:,} windows, from {gap.start} to {gap.end}: "
            f"{_GAP_REASONS[gap.reason]}"
        )


def _readable(column: str, cell: object) -> object:
    if isinstance(cell, float):
        is_share = column.startswith("share")
        return format(cell, ".2%" if is_share else ",.1f" if abs(cell) >= 100 else ".3g")
    if cell is None:
        return ""
    return str(cell).lower() if isinstance(cell, bool) else cell


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Formats a table for a terminal. The first `left` columns align left, the others right."""
    from tabulate import tabulate

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    align = ["left"] * left + ["right"] * (len(header) - left)
    return tabulate(cells, header, disable_numparse=True, colalign=align if cells else None)
