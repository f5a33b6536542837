"""The columns and rows of results, and the CSV file that holds them."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from typing import get_args

import msgspec

from hushtally.results.model import ConditionalRow, MeanRow, Result, Row

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATER_COLUMNS = ("share_low", "share_high", "noisy_total")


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
