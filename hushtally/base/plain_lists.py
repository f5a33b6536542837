"""Tells a list of one value on each line from a file that only looks like one."""

import re
from collections.abc import Iterator
from pathlib import Path

from hushtally.base.csv_files import SEPARATORS, WHOLE_LINES, Table, split
from hushtally.base.number_cells import is_numeric
from hushtally.errors import UsageError

_TITLE_LINES = 10
_BELOW_A_TITLE = re.compile(r"values?(\W+count)?|candidates|segments|sep=.?|# .*|```.*", re.I)
_HEADING = re.compile(
    r"(value|name|candidate|string|segment|(row )?label|item|word|url|domain|column ?1)s?"
    r"|.{6,}:|[\[{](\".*)?",
    re.I,
)
_NUMBERS = re.compile(r"\d+,\d+|\W?\d+(,\d{3})*( ?[-\u2013] ?\W?\d+(,\d{3})*)?\W?")  # 0,5 or 1,000+
_ADDITION = re.compile(r" *([-*\u2022]|\d+[.)]) +\S.*| +\d+ \S.*|.*\S {2,}\d[\d.,%]*")
_STRAY = re.compile(r"[,;].+|.+[,;]|['\u2018\u201c\u201e].+['\u2019\u201d\u201c]|'[\d.]+")
_QUOTE_IT = "or put the value in double quotes"
_MAY_BE_A_HEADING = (
    "may be a heading; remove it and any title above it or, if it is a value, start the file with "
    "a line that says `value`"
)


def as_one_column(table: Table) -> None:
    """Makes each line a cell of the column `value`. Raises UsageError if one may be no value."""
    lines = {at: text.rstrip() for at, text in enumerate(table.all_lines(), 1) if text.strip()}
    padding = (each for each in ",;" if all(text.endswith(each) for text in lines.values()))
    table.separator = next(padding, WHOLE_LINES)
    lines = {at: bare for at, text in lines.items() if (bare := text.rstrip(table.separator))}
    # A header of one word could be a value, unless what is above it is clearly a title.
    is_apart = table.header_line - 1 not in lines and table.header_line + 1 in lines
    title = r"sep=.?|.*\S \S.*" if is_apart else r"sep=.?|# .*"
    above = (text for at, text in lines.items() if at < table.header_line)
    if table.header != ["value"] or not all(re.fullmatch(title, text) for text in above):
        table.header, table.header_line = ["value"], 0
    lines = {at: text for at, text in lines.items() if at > table.header_line}
    for line, doubt in _doubts(lines, Path(table.path), bool(table.header_line)):
        raise UsageError(f"{table.path}, line {line}: {lines[line].strip()[:60]!r} {doubt}")


def _doubts(lines: dict[int, str], path: Path, has_header: bool) -> Iterator[tuple[int, str]]:
    for separator in SEPARATORS:
        cut = ((at, split(text, separator)) for at, text in lines.items() if separator in text)
        rows = {at: row for at, row in cut if len(row) > 1}
        is_split = len(rows) >= max(len(lines) / 2, 2)
        if len(rows) == len(lines) == 1 or (is_split and _is_table(rows, lines, path)):
            yield min(rows), f"looks like a table's row; name its column `value`, {_QUOTE_IT}"
    for rank, at in enumerate([] if has_header else list(lines)[:_TITLE_LINES]):
        text = lines[at].strip(' \t"').lower()
        stands_apart = " " in text and at + 1 not in lines and {at + 2, at + 3} <= lines.keys()
        is_title = stands_apart or path.stem.lower() == f"{text}s" or _HEADING.fullmatch(text)
        if (is_title and rank == 0 and len(lines) > 1) or _BELOW_A_TITLE.fullmatch(text):
            yield at, _MAY_BE_A_HEADING
    added = [at for at, text in lines.items() if _ADDITION.fullmatch(text)]
    if len(added) > max(len(lines) / 2, 1):
        yield added[0], f"has a bullet or a number beside it; remove that, {_QUOTE_IT}"
    for at, text in lines.items():
        if _STRAY.fullmatch(text.strip()):
            yield at, f"has a stray mark at an end; remove that, {_QUOTE_IT}"


def _is_table(rows: dict[int, list[str]], lines: dict[int, str], path: Path) -> bool:
    """Values may hold separators, so a table must also show itself in some other way."""
    if path.suffix.lower() in (".csv", ".tsv") or any(map(_HEADING.fullmatch, rows[min(rows)])):
        return True
    figures = sum(
        first.isdecimal() or any(is_numeric(cell.rstrip("%")) for cell in others)
        for first, *others in rows.values()
    )
    return 2 * figures >= len(rows) and not all(_NUMBERS.fullmatch(lines[at]) for at in rows)
