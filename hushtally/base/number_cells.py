"""Reads a table's numbers in any country's spelling, and refuses one that has two readings."""

import re
from decimal import Decimal

from hushtally.errors import UsageError

_SPACES = " '_\u00a0\u2009\u202f\u2019"  # between digits, these can only mark thousands
_NUMERIC = re.compile(rf"[-+]?[.,]?\d[\d.,{_SPACES}]*([eE][-+]?\d+)?")
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?=[.,]?\d)(?P<whole>\d*|[1-9]\d?\d?(?P<group>[.,{_SPACES}])\d{{3}}"
    r"((?P=group)\d{3})*)((?!(?P=group))[.,](?P<decimals>\d*))?(?P<power>[eE][-+]?\d{1,3})?"
)
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d?\d?([.,])\d{3}")


def is_numeric(cell: str) -> bool:
    """Whether the cell looks like a number, even one that `number` would refuse."""
    return bool(_NUMERIC.fullmatch(cell))


def decimal_mark(cell: str) -> str:
    """The point or the comma, if this number can only be using it for decimals."""
    match = _NUMBER.fullmatch(cell)
    is_shown = match and match["decimals"] and not _TWO_READINGS.fullmatch(cell)
    return cell[match.start("decimals") - 1] if match and is_shown else ""


def number(cell: str, where: str, known_mark: str = "") -> Decimal:
    """`known_mark` is the decimal mark of the cell's column. An error starts with `where`."""
    if (doubtful := _TWO_READINGS.fullmatch(cell)) and doubtful[1] != known_mark:
        plain, decimal = cell.replace(doubtful[1], ""), cell.replace(",", ".")
        raise UsageError(
            f"{where}: the mark in {cell!r} may stand for thousands or for decimals; write "
            f"{plain} or {decimal}0"
        )
    if not (match := _NUMBER.fullmatch(cell)):
        raise UsageError(f"{where}: expected a number, got {cell!r}; write it in plain digits")
    whole = re.sub(r"\D", "", match["whole"])
    return Decimal(f"{match['sign']}0{whole}.{match['decimals'] or 0}{match['power'] or ''}")


def whole_number(cell: str, where: str) -> int:
    read = int(cell) if cell.isdecimal() and len(cell) < 19 else number(cell, where)
    if not 0 <= read < 10**18 or read % 1:
        raise UsageError(f"{where}: expected a whole number of 0 or more, got {cell!r}")
    return int(read)
