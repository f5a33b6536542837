"""The columns and rows of results, and the CSV file that holds them."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from typing import get_args

import msgspec

from hushtally.results.model import ConditionalRow, MeanRow, Result, Row

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def rows_csv(rows: Iterable[object], columns: Iterable[str]) -> bytes:
    """These attributes of the rows."""
    header = tuple(columns)
    return to_csv(header, ([getattr(row, name, None) for name in header] for row in rows))


def published_csv(result: Result) -> bytes:
    """A window's file. It has only the columns that were stored, so its bytes never change."""
    header = list(column_types([result]))
    if result.estimates:
        header = [name for name in header if getattr(result.estimates[0], name) is not None]
    elif not result.means and result.guarantee and result.guarantee.tally is None:
        header = header[: header.index("share_low")]  # the rest entered the format with `tally`
    return to_csv(header, (msgspec.structs.astuple(row)[: len(header)] for row in result.rows))


def column_types(results: Sequence[Result]) -> dict[str, type]:
    """The columns of these results. If they mix shares and means, those of shares come first."""
    present = {type(result.rows[0]) for result in results if result.rows}
    kinds = [kind for kind in (Row, MeanRow) if any(issubclass(each, kind) for each in present)]
    types = [item for kind in kinds or [Row] for item in columns_of(kind).items()]
    if ConditionalRow in present:
        types.insert(types.index(("value", str)), ("given", str))
    return dict(types)


@cache
def columns_of(kind: type) -> dict[str, type]:
    """The type of each field. That of `float | None` is float."""
    return {name: (get_args(each) or [each])[0] for name, each in kind.__annotations__.items()}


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
