"""The rows of counts, with their intervals and tests.

A NumPy call costs as much for two values as for hundreds. So estimates with few values are
stacked, one to a line of each array, and worked on together.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators import tails
from hushtally.estimators.addition import stack_estimates
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.levels import levels_of
from hushtally.results.model import Result, Row

PLACES = 6
_VALUES_PER_STACK = 4096


class Counts(NamedTuple):
    """One segment's estimate, and its consistent counts, whose shares are of `total`."""

    header: Result
    segment: str
    estimate: Estimate
    noise: TallyNoise
    counts: Floats
    total: float


def row_key(header: Result, segment: str) -> tuple[str, str, str, int, str]:
    """The fields that every kind of row starts with."""
    return header.metric, header.window_start, header.window_end, header.revision, segment


def count_rows(tables: Sequence[Counts]) -> list[list[Row]]:
    """For each of the tables, a row for each value. No table's rows depend on another table."""
    alike: dict[tuple[int, float, TallyNoise], list[int]] = {}
    for at, each in enumerate(tables):
        alike.setdefault((len(each.counts), each.estimate.skew, each.noise), []).append(at)
    rows: dict[int, list[Row]] = {}
    for (values, _, noise), places in alike.items():
        step = max(_VALUES_PER_STACK // max(values, 1), 1)
        for first in range(0, len(places), step):
            some = places[first : first + step]
            rows.update(zip(some, _rows([tables[at] for at in some], noise), strict=True))
    return [rows[at] for at in range(len(tables))]


def _rows(tables: Sequence[Counts], noise: TallyNoise) -> Iterator[list[Row]]:
    estimate = stack_estimates([each.estimate for each in tables])
    raw, std_error, levels = estimate.raw, estimate.std_error, levels_of(estimate, noise)
    counts, reports = np.array([each.counts for each in tables]), np.zeros_like(raw) + levels.total
    is_partial = getattr(estimate, "is_partial", np.zeros(raw.shape, np.bool_))
    shares = np.floor(counts / [[max(each.total, 1)] for each in tables] * 1e9) / 1e9
    shares = np.where(is_partial, shares_of(counts, reports), shares)
    share_low, share_high = levels.interval()
    half_width = tails.half_width(estimate, noise, std_error)
    columns = (
        counts,
        shares,
        raw.round(PLACES),
        std_error.round(PLACES),
        np.minimum((raw - half_width - estimate.selection_margin).round(PLACES).clip(0), counts),
        np.maximum((raw.clip(0) + half_width).round(PLACES), counts),
        tails.detect(estimate, noise),
        np.minimum(np.floor(share_low * 1e9) / 1e9, shares),
        np.maximum(np.ceil(share_high * 1e9) / 1e9, shares),
        reports.round().astype(np.int64),
        is_partial,
    )
    for table, *lines in zip(tables, *(column.tolist() for column in columns), strict=True):
        key = row_key(table.header, table.segment)
        yield [Row(*key, *cells) for cells in zip(table.estimate.values, *lines, strict=True)]


def shares_of(counts: Floats, reports: Floats | float) -> Floats:
    """Shares of a noisy number of reports that the counts were not fitted to."""
    shares = np.floor(counts / np.maximum(reports, 1) * 1e9) / 1e9
    return np.where(reports < 1, 0, shares.clip(0, 1))
