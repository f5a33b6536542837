"""Reads lists and populations, and refuses a file whose values are in doubt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from hushtally.base.csv_files import Table
from hushtally.base.number_cells import decimal_mark, is_numeric, number, whole_number
from hushtally.base.plain_lists import as_one_column
from hushtally.base.text_files import FilePath
from hushtally.errors import UsageError

_NAMES = ("value", "count", "string", "estimate")  # Google's RAPPOR uses the last two
_TOTAL = re.compile(r"(grand |sub)?totals?:?|(sum|summe|gesamt|totale|totaal|合計|合计):?", re.I)
_GUARDED = re.compile(r"'( *[-=+@\t\r].*)|=\"(.*)\"")  # keeps a spreadsheet from changing a cell
# Controls, odd spaces and what cannot be seen. Joiners within a word are part of its spelling.
_HIDDEN = re.compile(
    "[\0-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u2000-\u200b\u200e\u200f\u2028-\u202f"
    "\u205f-\u206f\u2800\u3164\ufeff\uffa0\ufffd]|^[\u200c\u200d]|(?<=[ -\u05ff])[\u200c\u200d]$"
)

Entries = list[tuple[str, str, str]]  # each row's place, value and count


def read_values(path: FilePath) -> tuple[str, ...]:
    """The distinct values of a list, or of a table's column `value`, in file order."""
    table = Table(path, _NAMES)
    names: list[str] = [name for name in ("value", "count") if name in table.header]
    if "value" not in names and {"string", "estimate"} <= {*table.header}:
        names = ["string", "estimate"]
    elif "value" not in names or len(table.header) == 1:
        as_one_column(table)
        names = ["value"]
    entries = _entries(table, names, is_known=lambda _: False)
    if not (values := tuple(dict.fromkeys(value for _, value, _ in entries if value))):
        raise UsageError(f"{path} is empty; list one value on each line")
    leftmost = next(filter(None, table.header))
    if names == ["value"] != [leftmost] and all(map(is_numeric, values)):
        raise UsageError(
            f"{entries[0][0]}: {values[0]!r} may be a value, or a figure for {leftmost!r}; move "
            "the column of values to the front, and name only that one `value`"
        )
    return values


def read_population(
    path: FilePath,
    *,
    allow_empty: bool = False,
    of_numbers: bool = False,
    listed: Collection[str] = (),
) -> dict[str, int]:
    """Reads a `value,count` table, adding up repeats.

    Values stay text unless `of_numbers`. Those that are `listed` may be spelled in any way.
    """
    entries = _entries(
        Table(path, _NAMES[:2]),
        _NAMES[:2],
        is_known=lambda value: value in listed or (of_numbers and is_numeric(value)),
    )
    marks = "".join({decimal_mark(value) for _, value, _ in entries if of_numbers})
    population: Counter[str] = Counter()
    for where, value, count in entries:
        if not value and not allow_empty:
            raise UsageError(f"{where}: the value is empty; name it or remove the row")
        if of_numbers and is_numeric(value):
            value = f"{number(value, where, marks).normalize():f}"
        population[value] += whole_number(count, f"{where}, count")
    if not population.total():
        raise UsageError(f"{path} has no value with a count above 0")
    return dict(+population)


def _entries(table: Table, names: Sequence[str], is_known: Callable[[str], bool]) -> Entries:
    # A result holds each value exactly as devices sent it.
    exact = bool(table.header_line) and ",std_error," in table.top[table.header_line - 1]
    entries = []
    for line, (cell, *counts) in table.columns(names, exact=exact):
        where, count = f"{table.path}, line {line}", "".join(counts)
        value = guarded[1] or guarded[2] if (guarded := _GUARDED.fullmatch(cell)) else cell
        if count and not is_numeric(count):
            raise UsageError(f"{where}: the count {count!r} is no number; mend or remove the row")
        if not exact and not is_known(value):
            _check_spelling(value, where)
        entries.append((where, value, count))
    if len(table.header) > 1 and not exact:
        _refuse_totals(entries)
    return entries


def _check_spelling(value: str, where: str) -> None:
    """A value matches only a device that sends the same bytes."""
    if hidden := _HIDDEN.search(value):
        fault = f"the hidden character U+{ord(hidden[0]):04X}; remove it"
    elif not unicodedata.is_normalized("NFC", value):
        fault = f"decomposed letters (NFD); write {unicodedata.normalize('NFC', value)!r}"
    else:
        return
    raise UsageError(
        f"{where}: {value[:60]!r} has {fault}. If devices send exactly that, write the list as an "
        "array in the configuration"
    )


def _refuse_totals(entries: Entries) -> None:
    sizes = [float(re.sub(r"\D", "", count) or 0) for _, _, count in entries]
    for (where, value, _), size in zip(entries, sizes, strict=True):
        if _TOTAL.fullmatch(value) and (where == entries[-1][0] or 0 < 2 * size == sum(sizes)):
            raise UsageError(
                f"{where}: {value!r} looks like the sum of the other rows; remove the row or, if "
                "it is a real value, move it up"
            )
