"""The one reader of tables, as people save them: with any common separator, a title or padding."""

import csv
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

from hushtally.base.limits import MAX_LISTED_VALUES
from hushtally.base.number_cells import is_numeric
from hushtally.base.text_files import FilePath, read_lines
from hushtally.errors import UsageError

SEPARATORS = ",;\t|"
WHOLE_LINES = "\x1f"  # a separator that no text holds
_TOP_LINES = 100  # where the separator and the header are looked for

Rows = Iterator[tuple[int, list[str]]]


class Table:
    """A file that is streamed once. Its header is the row with most of `names`, in any case.

    Lines above the header are skipped. Without a header, each line is one cell.
    """

    def __init__(self, path: FilePath, names: Collection[str] = ()) -> None:
        self.path, self._lines = path, read_lines(path)
        self.top = list(islice(self._lines, _TOP_LINES))
        self.separator, self.header_line = WHOLE_LINES, 0
        self.header: list[str] = []
        most = 0
        for line, text in enumerate(self.top, 1):
            for separator in SEPARATORS:
                cells = split(text.lower(), separator)
                if (found := len({*cells} & {*names})) > most:
                    most, self.header, self.header_line = found, cells, line
                    self.separator = separator if separator in text else WHOLE_LINES

    def all_lines(self) -> list[str]:
        """Of a plain list. One that is too long is refused before it is read to its end."""
        listed = sum(bool(text.strip()) for text in self.top[self.header_line :])
        for text in self._lines:
            if (listed := listed + bool(text.strip())) > MAX_LISTED_VALUES:
                raise UsageError(f"{self.path} lists over {MAX_LISTED_VALUES:,} values; shorten it")
            self.top.append(text)
        return self.top

    def rows(self, *, exact: bool = False) -> Rows:
        """The line and the cells, trimmed unless `exact`, of each row that is not empty."""
        lines = islice(chain(self.top, self._lines), self.header_line, None)
        trimmed = lines if exact else (each.rstrip(" \n") + "\n" for each in lines)
        reader = csv.reader(
            trimmed, delimiter=self.separator, skipinitialspace=not exact, strict=True
        )
        line = self.header_line + 1
        try:
            for row in reader:
                last = self.header_line + reader.line_num
                if last > line and any("\n" in cell and self.separator in cell for cell in row):
                    raise csv.Error("it runs over several lines, and may hide rows")
                if any(cells := row if exact else [cell.strip() for cell in row]):
                    yield line, cells
                line = last + 1
        except csv.Error as error:
            cause = str(error).replace(WHOLE_LINES, "end of line")
            raise UsageError(
                f'{self.path}, line {line}: bad cell ({cause}); quote it as in "a ""b"" c"'
            ) from None

    def columns(self, names: Sequence[str], *, strict: bool = False, exact: bool = False) -> Rows:
        """The named cells of each row. With `strict`, a row needs every cell of the header."""
        path, header = self.path, self.header
        if not {*names} <= {*header}:
            raise UsageError(f"{path} has no header with the columns {', '.join(names)}; add one")
        if twice := [name for name in names if header.count(name) > 1]:
            raise UsageError(f"{path} has two columns named {twice[0]}; remove one")
        positions = [header.index(name) for name in names]
        fewest = len(header) if strict else max(max(positions) + 1, min(len(header), 2))
        for line, cells in self.rows(exact=exact):
            if len(cells) < fewest or any(cells[len(header) :]):
                raise UsageError(
                    f"{path}, line {line}: expected {len(header)} cells, got {len(cells)}; a cell "
                    "that holds the separator needs quotes, and a note below the table must go"
                )
            # Joined files repeat the header.
            is_header = len(header) > 1 and cells[0].lower() == header[0]
            if not (is_header and without_padding([cell.lower() for cell in cells]) == header):
                yield line, [cells[position] for position in positions]


def numeric_rows(path: FilePath) -> Rows:
    """The rows of a table that needs no header, under the separator that finds most numbers."""
    table = Table(path)
    table.separator = max(
        SEPARATORS,
        key=lambda each: sum(is_numeric(cell) for text in table.top for cell in split(text, each)),
    )
    return table.rows()


def split(text: str, separator: str) -> list[str]:
    """The trimmed cells of one line, without padding."""
    # Under the wrong separator, a long row is one cell that is over the module's limit.
    cells = csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return without_padding([cell.strip() for cell in next(cells)])


def without_padding(cells: list[str]) -> list[str]:
    """The row without the empty cells that a spreadsheet adds at its end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
