"""Lays out a table for a terminal."""

from collections.abc import Iterable, Sequence

from hushtally.text.printable import printable


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Formats a table for a terminal. The first `left` columns align left, the others right."""
    from tabulate import tabulate

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    align = ["left"] * left + ["right"] * (len(header) - left)
    return tabulate(cells, header, disable_numparse=True, colalign=align if cells else None)
