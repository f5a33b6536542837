"""Results as CSV and as tables for a terminal."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import cache
from typing import get_args

import msgspec

from hushtally.results.model import ConditionalRow, GapReason, MeanRow, Result, RolledUp, Row
from hushtally.text.printable import printable as printable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATER_COLUMNS = ("share_low", "share_high", "noisy_total")
_GAP_REASONS: dict[GapReason, str] = {
    "withheld": "withheld for lack of budget",
    "not_released": "not yet released",
    "outside_range": "outside --from and --to",
    "outside_metric": "before the metric's start or after its end",
}


def results_csv(results: Iterable[Result]) -> bytes:
    """The rows of these results as one CSV file."""
    return to_csv(*_header_and_lazy_rows(results))


def header_and_rows(results: Iterable[Result]) -> tuple[tuple[str, ...], list[tuple[object, ...]]]:
    """The column names and the rows of these results. A cell that a row lacks is None."""
    header, rows = _header_and_lazy_rows(results)
    return header, list(rows)


def _header_and_lazy_rows(
    results: Iterable[Result],
) -> tuple[tuple[str, ...], Iterable[tuple[object, ...]]]:
    results = list(results)
    header = tuple(column_types(results))
    rows = [row for result in results for row in result.rows]
    if mixes_shares_and_means(results) or "given" in header:
        return header, (tuple(getattr(row, name, None) for name in header) for row in rows)
    return header, (msgspec.structs.astuple(row)[: len(header)] for row in rows)


def column_types(results: Iterable[Result]) -> dict[str, type]:
    """The columns of these results. If they mix shares and means, those of shares come first.

    Results of the first release alone keep their own columns, and so give the same CSV file.
    """
    results = list(results)
    of_shares = [result for result in results if not result.means]
    left_out: tuple[str, ...]
    left_out = _LATER_COLUMNS if of_shares and all(map(_lacks_later_columns, of_shares)) else ()
    if left_out or (of_shares and all(map(_lacks_partial, of_shares))):
        left_out = (*left_out, "partial")
    types = {
        name: type_
        for kind in _row_kinds(results) or [Row]
        for name, type_ in _types_of(kind).items()
        if name not in left_out
    }
    if any(isinstance(row, ConditionalRow) for result in results for row in result.rows[:1]):
        columns, at = list(types.items()), list(types).index("value")
        return dict([*columns[:at], ("given", str), *columns[at:]])
    return types


@cache
def _types_of(kind: type) -> dict[str, type]:
    """Of each field. That of `float | None` is float."""
    return {name: (get_args(each) or [each])[0] for name, each in kind.__annotations__.items()}


def _lacks_later_columns(result: Result) -> bool:
    if result.estimates:
        return result.estimates[0].noisy_total is None
    return result.guarantee is not None and result.guarantee.tally is None


def _lacks_partial(result: Result) -> bool:
    return result.estimates[0].partial is None if result.estimates else not result.generations


def mixes_shares_and_means(results: Iterable[Result]) -> bool:
    """Whether one table of these results needs the columns of both kinds of row."""
    return len(_row_kinds(results)) > 1


def _row_kinds(results: Iterable[Result]) -> list[type]:
    present = {type(result.rows[0]) for result in results if result.rows}
    return [kind for kind in (Row, MeanRow) if any(issubclass(each, kind) for each in present)]


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Encodes a table as UTF-8 CSV. Text that a spreadsheet would run gets a leading quote."""
    encoded = io.BytesIO()  # text would take several times the memory
    text = io.TextIOWrapper(encoded, "utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows([e if type(e) is float else _csv_cell(e) for e in row] for row in rows)
    text.flush()
    return encoded.getvalue()


def _csv_cell(cell: object) -> object:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return "'" + cell  # or a spreadsheet would run it
    return cell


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
