"""Reads the input files of Google's RAPPOR decoder: params, counts and a map."""

import re
from dataclasses import dataclass
from itertools import dropwhile

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.csv_files import Table, numeric_rows, without_padding
from hushtally.base.number_cells import is_numeric, whole_number
from hushtally.base.text_files import FilePath
from hushtally.errors import UsageError

_BLANKS = ("", "NA")  # R writes NA for a blank cell
_SHORTENED = re.compile(r"\d[.,]?(\d*)E\+?(\d\d?)")  # by a spreadsheet; R's 1e+05 is exact
_MOST_REPORTS = 10**13  # keeps the sum over all cohorts within 64 bits


@dataclass(frozen=True)
class Params:
    """RAPPOR's parameters. Google's files call the first three k, h and m."""

    bits: int
    hashes: int
    cohorts: int
    p: float
    q: float
    f: float


def read_params(path: FilePath) -> Params:
    """Reads a params file, which has a header and one row. Raises UsageError if it is invalid."""
    rows = list(Table(path, "khmpqf").columns("khmpqf", strict=True))
    if len(rows) != 1:
        raise UsageError(f"{path} has {len(rows)} rows below its header; it needs exactly one")
    [(line, cells)] = rows
    places = [f"{path}, line {line}, {name}" for name in "khmpqf"]
    bits, hashes, cohorts = map(whole_number, cells[:3], places[:3])
    p, q, f = map(_probability, cells[3:], places[3:])
    return Params(bits, hashes, cohorts, p, q, f)


def _probability(cell: str, where: str) -> float:
    # Below 1 a comma can only be a decimal mark.
    try:
        number = float(cell.removesuffix("%").replace(",", ".")) / (100 if "%" in cell else 1)
    except ValueError:
        number = -1
    if not 0 <= number <= 1:
        raise UsageError(f"{where}: expected a probability from 0 to 1, got {cell!r}")
    return number


def _number(cell: str, where: str) -> int:
    if (short := _SHORTENED.fullmatch(cell)) and len(short[1]) < int(short[2]):
        raise UsageError(f"{where}: {cell!r} may have lost digits; write it in plain digits")
    return whole_number(cell, where)


def read_counts(path: FilePath, params: Params) -> Ints:
    """Reads a counts file: for each cohort, the number of reports and then each bit's sum."""
    numbered_columns = [str(column) for column in range(params.bits + 1)]  # as pandas has them

    def is_heading(row: tuple[int, list[str]]) -> bool:
        first, *rest = without_padding(row[1])
        if is_numeric(first):
            return [first, *rest] == numbered_columns
        if len(rest) < params.bits or not any(map(is_numeric, rest)):
            return True
        return rest in (numbered_columns[:-1], numbered_columns[1:])  # bits named by number

    rows = list(dropwhile(is_heading, numeric_rows(path)))
    counts = [
        _cohort_counts(without_padding(row), f"{path}, line {line}", params) for line, row in rows
    ]
    if len(counts) != params.cohorts:
        raise UsageError(
            f"{path} has {len(counts)} rows of counts, but the params say "
            f"m = {params.cohorts}; it needs one row for each cohort, an empty cohort too, with "
            "no row names and no row of totals"
        )
    if not any(row[0] for row in counts):
        raise UsageError(f"{path} counts no reports, so there is nothing to decode")
    return np.array(counts, np.int64)


def _cohort_counts(cells: list[str], where: str, params: Params) -> list[int]:
    if len(cells) != params.bits + 1:
        raise UsageError(
            f"{where}: expected {params.bits + 1} cells (the number of reports, then a sum for "
            f"each of the params' k = {params.bits} bits), got {len(cells)}"
        )
    numbers = [_number(cell, f"{where}, column {i}") for i, cell in enumerate(cells, 1)]
    if max(numbers) > numbers[0]:
        raise UsageError(
            f"{where}: a bit's sum of {max(numbers)} is above the cohort's {numbers[0]} reports; "
            "the first column must hold the number of reports"
        )
    if numbers[0] > _MOST_REPORTS:
        raise UsageError(f"{where}: {numbers[0]} reports are over the limit of {_MOST_REPORTS:,}")
    return numbers


def read_map(path: FilePath, params: Params) -> tuple[tuple[str, ...], Ints]:
    """Reads a map file as the candidates and their bits, by cohort and hash. A blank is -1."""
    set_bits: dict[str, Ints] = {}
    rows = dropwhile(lambda row: not any(map(is_numeric, row[1][1:])), numeric_rows(path))
    for line, (value, *cells) in rows:
        where = f"{path}, line {line}"
        bits = _mapped_bits(cells, where, params)
        if not np.array_equal(set_bits.setdefault(value, bits), bits):
            raise UsageError(f"{where}: {value!r} is listed above with other positions; remove one")
    if not set_bits:
        raise UsageError(
            f"{path} has no row with a string and its bit positions; check that it is a map, or "
            "pass a plain list of strings with --candidates"
        )
    return tuple(set_bits), np.stack(list(set_bits.values()))


def _mapped_bits(cells: list[str], where: str, params: Params) -> Ints:
    """Takes the cohort from each position, as Google's older maps omit a repeated position."""
    by_cohort: list[list[int]] = [[] for _ in range(params.cohorts)]
    sizes = f"k = {params.bits}, h = {params.hashes}, m = {params.cohorts}"
    cure = f"check that the map was made with {sizes}"
    latest = 0
    for column, cell in enumerate(cells, 2):
        if cell in _BLANKS:
            continue
        place = f"{where}, column {column}"
        cohort, bit = divmod(_number(cell, place) - 1, params.bits)
        if not latest <= cohort < params.cohorts or len(by_cohort[cohort]) == params.hashes:
            raise UsageError(
                f"{place}: position {cell} is outside its cohort. A row lists up to h positions "
                f"for each cohort in turn, each written as cohort*k + bit + 1; {cure}"
            )
        by_cohort[cohort].append(bit)
        latest = cohort
    if not any(by_cohort):
        raise UsageError(f"{where}: the string has no position, so it cannot be counted; remove it")
    blanks = sum(cell in _BLANKS for cell in cells[: params.cohorts * params.hashes])
    if by_cohort.count([]) * params.hashes > blanks:
        raise UsageError(f"{where}: cohort {by_cohort.index([])} has no position; {cure}")
    return np.array([bits + [-1] * (params.hashes - len(bits)) for bits in by_cohort], np.int64)
