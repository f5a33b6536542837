"""A series' count and its errors in one window, for each kind of result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.changes.series_noise import GenerationNoise
from hushtally.changes.series_sums import Subject, TableSums
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.results.model import MeanRow, Result, Row

_FOUND_FROM = 4  # standard errors, from which the search for heavy hitters can be relied on
Fields = dict[str, Floats | float]  # some of the fields of Counts, and the release variance


class Segment(NamedTuple):
    """One segment of a result, or its total, with the release noise of all its generations."""

    name: str
    rows: Sequence[Row]
    reports: float
    count_variance: float
    total_variance: float
    covariance: float
    tallies: int  # how many segments' noise it holds


def segment_of(
    result: Result,
    name: str,
    rows: Sequence[Row | MeanRow],
    noises: Sequence[GenerationNoise],
    tallies: int,
) -> Segment:
    """Describes one segment of a result, whose noise is that of so many tallies."""
    shares = [each for each in rows if isinstance(each, Row)]
    reports: float = result.noisy_total
    if name and rows:
        if isinstance(rows[0], MeanRow):
            reports = rows[0].reports
        elif shares[0].noisy_total is None:  # the first release gives it only as count / share
            reports = sum(e.count for e in shares) / max(sum(e.share for e in shares), 1e-12)
        else:
            reports = max(each.noisy_total or 0 for each in shares)
    return Segment(
        name,
        shares,
        reports,
        tallies * sum(each.count_variance for each in noises),
        tallies * sum(each.total_variance for each in noises),
        tallies * sum(each.covariance for each in noises),
        tallies,
    )


def mean_fields(row: MeanRow, segment: Segment, unit: float) -> Fields:
    """A mean's error already holds the noise in the total, and the chance of who reported."""
    variance = (row.std_error * row.reports / unit) ** 2
    return {
        "count": np.array([row.raw_mean * row.reports / unit]),
        "reports": row.reports,
        "variance": variance,
        "release": min(segment.count_variance, variance),
        "total_variance": 0,
        "sampled": 0,
    }


def table_fields(result: Result, segment: Segment, sums: TableSums) -> Fields:
    """For a table, the reports are those of the group that a share is taken within."""
    raw = np.array([row.raw_count for row in segment.rows])
    shares = [each.share for each in result.generations] or [1]
    counts, local, release = sums.of(raw, segment.reports, shares)
    part, rest, whole = local + segment.tallies * release
    share = (counts[0] / counts[2].clip(1)).clip(0, 1)
    return {
        "count": counts[0],
        "reports": counts[2],
        "variance": part,
        "covariance": (whole + part - rest) / 2,
        "total_variance": whole,
        "release": segment.tallies * release[0],
        "local": ((1 - share) * (local[0] - share * local[2]) + share * local[1]).clip(0),
    }


def tail_fields(subjects: list[Subject], numbers: Floats) -> tuple[list[Subject], Fields]:
    """Names the rows that `upper_tails` returns."""
    names = ("count", "reports", "variance", "covariance", "total_variance", "release")
    return subjects, dict(zip(names, numbers, strict=True))


def unfound_fields(
    result: Result, segment: Segment, searches: Sequence[GenerationNoise], tallies: int
) -> Fields:
    """A string that a search did not find has a count from 0 to what it can overlook."""
    local = max(estimator_for(e.mechanism).variances(result.noisy_total, 0)[0] for e in searches)
    variance = local + tallies * sum(each.count_variance for each in searches)
    threshold = max(thresholds(searches))
    overlooked = threshold * result.noisy_total, _FOUND_FROM * math.sqrt(variance * len(searches))
    return {
        "count": np.zeros(1),
        "ceiling": min(max(overlooked), segment.reports),
        "reports": segment.reports,
        "variance": variance,
        "release": variance - local,
        "largest_draw": max(each.largest_draw for each in searches),
    }


def thresholds(noises: Sequence[GenerationNoise]) -> list[float]:
    """Of the generations that search for heavy hitters."""
    mechanisms = (each.mechanism for each in noises)
    return [each.threshold for each in mechanisms if isinstance(each, HeavyHitters)]
