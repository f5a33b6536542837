"""Lists of values, and the marks in them that would keep a value from ever matching."""

import csv
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from hushtally.errors import UsageError

_log = logging.getLogger(__name__)

SEPARATORS = ",;\t|"
_GUARDED = re.compile(r"' *[-=+@\t\r]")
_HEADING = re.compile(
    r"\W*((value|name|candidate|string|segment|label|item|word|url|domain)s?|column ?1)\W*"
    r"|\W*(value|name|candidate|string|segment|metric)s?\W*([,;|\t]| {2}).*|sep=.|# .*|[\[{]",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'=?"((?:[^"]|"")*)"')
_OTHER_QUOTES = re.compile("['\u2018\u201c\u201e](.+)['\u2019\u201d\u201c]")
_TEXT_GUARD = re.compile(r"'[-+=@0-9]")
_COUNT_COLUMN = re.compile(r"(?![0-9]+[,;|][0-9]+$)(.+?)[,;|\t] *\"?[0-9][0-9.,;% ]*\"?")
_LEADING_MARK = re.compile(r"(?: +[0-9]+|[-*\u2022]|[0-9]+[.,;]) +(.+)|[0-9]+[,;]([^0-9].*)")
_PLAIN = re.compile(r"[A-Za-z0-9]([ -~]*[A-Za-z0-9/])?")
_JOINERS = "\u200c\u200d"
_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0\ufffd"
_FLAG_TAGS = re.compile("\U0001f3f4[\U000e0020-\U000e007f]+")
_MOST_NAMED = 3


@dataclass(frozen=True)
class ListFile:
    """A list file's values, without blanks or repeats, in file order."""

    lines: tuple[str, ...]  # each line as it is written
    values: tuple[str, ...]  # the same, unless the file was saved as CSV
    doubts: tuple[str, ...]  # about `values`
    csv_line: str  # where a CSV file first shows what it is; empty for a plain list


def parse_list(text: str, path: str) -> ListFile:
    """Reads a file with one value on each line, or a CSV file that clearly holds such a list."""
    rows = {at: row for at, row in enumerate(text.split("\n"), 1) if row.strip()}
    lines = {at: row.strip() for at, row in rows.items()}
    cells = _value_column(rows) if rows else None
    if cells is None:
        cells = _only_column(lines)
    values = lines if cells is None else {at: cell for at, cell in cells.items() if cell}
    if not values:
        raise UsageError(f"{path} is empty; list one value on each line")
    # `uniq -c` is known by the spaces before its counts.
    counted = cells is None and all(re.match(r" +[0-9]+ \S", row) for row in rows.values())
    doubts = doubts_about(rows if counted else values, f"{path}, line")
    first = min(lines)
    return ListFile(
        lines=tuple(dict.fromkeys(lines.values())),
        values=tuple(dict.fromkeys(values.values())),
        doubts=tuple(doubts),
        csv_line="" if cells is None else f"{path}, line {first}: {lines[first][:60]!r}",
    )


def without_formula_guard(cell: str) -> str:
    """The cell without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if _GUARDED.match(cell) else cell


def log_doubts(doubts: Iterable[str]) -> None:
    """Logs each doubt as a warning."""
    for doubt in doubts:
        _log.warning("warning: %s", doubt)


def _value_column(rows: Mapping[int, str]) -> dict[int, str] | None:
    """The values of a table with a header, such as a result or a population."""
    (_, top), *below = rows.items()
    for separator in SEPARATORS:
        header = [cell.strip(' "').lower() for cell in top.split(separator)]
        named = [name for name in ("value", "string") if name in header]
        if named and {"count", "estimate"} & set(header):
            column = header.index(named[0])
            break
    else:
        return None
    cells = {}
    for line, row in below:
        try:
            cell = next(csv.reader([row], delimiter=separator))[column]
        except (csv.Error, IndexError):
            return None  # not a table after all, and `doubts_about` names its header
        if row != top:  # joined files repeat the header
            # A result holds each value exactly, with any spaces around it.
            cells[line] = without_formula_guard(cell if len(header) > 2 else cell.strip())
    return cells


def _only_column(lines: Mapping[int, str]) -> dict[int, str] | None:
    """The values of a file in which every line is quoted, or padded with empty cells."""
    if not lines or not all(line[-1] in '",;' for line in lines.values()):
        return None
    bare = {at: line.rstrip(",; ") for at, line in lines.items()}
    is_padded = len(lines) > 1 and all(bare[at] != line for at, line in lines.items())
    if not is_padded and not all(_QUOTED.fullmatch(cell) for cell in bare.values() if cell):
        return None
    return {at: _unquoted(cell) for at, cell in bare.items()}


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def doubts_about(values: Mapping[int, str], place: str) -> Iterator[str]:
    """Says what is odd about a numbered list. `place` is the word before a number, as "line"."""
    (first, top), *rest = values.items()
    others = [value for _, value in rest]
    if others and _HEADING.fullmatch(top):
        yield f"{place} {first}: {top[:60]!r} looks like a heading; remove it unless it is a value"
    if not others and len(parts := re.split(r" *[,;|\t] *", top)) > 1 and all(parts):
        yield (
            f"{place} {first}: {top[:60]!r} is one value; if it stands for {len(parts)} values, "
            "list each by itself"
        )
    for pattern, added in ((_COUNT_COLUMN, "a column of numbers"), (_LEADING_MARK, "a prefix")):
        if others and all(map(pattern.fullmatch, others)):
            at = first if pattern.fullmatch(top) else rest[0][0]
            if len(others) > 1 or at == first:
                yield (
                    f"{place} {at}: {values[at][:60]!r} has {added}, like the values after it; "
                    "remove that unless devices send it too"
                )
                return
    yield from marks_in(values, place)


def marks_in(values: Mapping[int, str], place: str) -> Iterator[str]:
    """Names the first few values with a mark that devices are unlikely to send."""
    marked = [(at, value, mark) for at, value in values.items() if (mark := _mark(value))]
    for at, value, (cause, meant) in marked[:_MOST_NAMED]:
        cure = f"write {meant[:60]!r}" if meant else "remove it"
        yield (
            f"{place} {at}: {value[:60]!r} has {cause}, so it matches only a device that sends "
            f"exactly that; {cure}"
        )
    if more := marked[_MOST_NAMED:]:
        yield f"{place} {more[0][0]}: such marks are in {len(more):,} more values from here on"


def _mark(value: str) -> tuple[str, str] | None:
    """What is odd about the value, and the value that was probably meant."""
    if _PLAIN.fullmatch(value):
        return None
    if hidden := _hidden_positions(value):
        char = value[hidden[0]]
        shown = (
            (" " if each.isspace() else "") if at in hidden else each
            for at, each in enumerate(value)
        )
        name = f"U+{ord(char):04X} {unicodedata.name(char, 'control character').lower()}"
        return f"a hidden character ({name})", "".join(shown).strip()
    if not unicodedata.is_normalized("NFC", value):
        return "decomposed letters (NFD) and not the usual NFC", unicodedata.normalize("NFC", value)
    if value != value.strip():
        return "spaces around it", value.strip()
    if len(value) > 1 and value[-1] in ",;":
        return "a separator at its end", _unquoted(value.rstrip(",; "))
    if len(value) > 1 and value[0] in ",;":
        return "a separator at its start", _unquoted(value.lstrip(",; "))
    if _QUOTED.fullmatch(value):
        return "quotes around it", _unquoted(value)
    if quoted := _OTHER_QUOTES.fullmatch(value):
        return "quotes around it", quoted[1]
    if len(value) > 1 and value[0] == '"':
        return "a quote at its start", value.replace('"', "")
    if _TEXT_GUARD.match(value):
        return "a spreadsheet's leading apostrophe", value[1:]
    return None


def _hidden_positions(value: str) -> list[int]:
    if value.isprintable() and set(value).isdisjoint(_BLANK_LETTERS):
        return []
    flags = {at for flag in _FLAG_TAGS.finditer(value) for at in range(*flag.span())}

    def is_spelling(at: int, char: str) -> bool:
        if char in _JOINERS:  # some scripts also end a word with one
            return at > 0 and (at < len(value) - 1 or value[at - 1] >= "\u0600")
        # The Mongolian vowel separator and the wide space belong to their scripts.
        return at in flags or char in " \u180e\u3000"

    return [
        at
        for at, char in enumerate(value)
        if (char in _BLANK_LETTERS or unicodedata.category(char) in ("Cc", "Cf", "Zs", "Zl", "Zp"))
        and not is_spelling(at, char)
    ]
