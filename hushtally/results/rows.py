"""From a window's estimates to the rows of its result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators import tails
from hushtally.estimators.consistency import (
    KEPT_OF_A_PEAK,
    fit_to_total,
    least_counts,
    least_peaks,
    norm_sub,
    split_by_segment,
    split_overlapping,
)
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.parts.mixture import Mixture
from hushtally.estimators.shares import unlisted_interval
from hushtally.results.count_rows import PLACES, Counts, count_rows, row_key
from hushtally.results.model import MeanRow, Result, Unlisted

_ENOUGH_TO_LEARN_FROM = 20  # values


class Outline(NamedTuple):
    """A result without its rows of counts, which are cheaper to make for many results at once."""

    header: Result
    fields: dict[str, Any]  # what the result has in place of the header's
    tables: Sequence[Counts] = ()

    @property
    def rows(self) -> int:
        return sum(len(each.counts) for each in self.tables)


def complete(outlines: Sequence[Outline]) -> list[Result]:
    """The result of each outline, which is the same whatever others it is completed with."""
    rows = iter(count_rows([table for each in outlines for table in each.tables]))
    return [
        replace(header, **fields, estimates=tuple(row for _ in tables for row in next(rows)))
        for header, fields, tables in outlines
    ]


def outline(
    header: Result,
    whole: Estimate,
    noise: TallyNoise,
    segments: Sequence[str],
    parts: Sequence[Estimate],
    noises: Sequence[TallyNoise],
) -> Outline:
    """The outline of `header` with the rows of the whole and of each segment.

    `parts` and `noises` run over `segments`, and are not read if there are none. Each estimate
    must have been through `Estimate.with_total_noise`. Counts are from 0 to the noisy total, and
    are the sums of their segments' counts. Except for sets, their sum is within the total too.
    The segment "" holds the windows that had no segments. It counts in the total and has no rows.
    """
    if whole.mean_up_to is not None:
        named = (each for each in zip(segments, parts, noises, strict=False) if each[0])
        sources = (("", whole, noise), *named)
        means = tuple(_mean_row(header, whole.mean_up_to, *each) for each in sources)
        return Outline(header, {"noisy_total": round(whole.total), "means": means})
    total = max(min(whole.total, round(whole.total)), 0)
    counts = _consistent_counts(whole, noise, total)
    of_segments = []
    if segments:
        sizes = norm_sub(np.array([part.total for part in parts]), total)
        guesses = np.stack(list(map(_consistent_counts, parts, noises, sizes)))
        split = split_overlapping if whole.overlapping else split_by_segment
        table = split(counts, guesses, sizes, np.zeros_like(guesses))
        if any(map(_may_understate, parts, table)):
            # One segment's peak can be lost in the noise of all segments together.
            peaks = np.stack(list(map(_peaks, parts, noises)))
            most = np.where(tails.detect(whole, noise), whole.raw / KEPT_OF_A_PEAK, np.inf)
            counts = _consistent_counts(whole, noise, total, np.minimum(peaks.sum(axis=0), most))
            table = split(counts, guesses, sizes, peaks)
        table = _round_down(table)
        counts = table.sum(axis=0).round(PLACES)
        for segment in zip(segments, parts, noises, table, sizes, strict=True):
            if segment[0]:
                of_segments.append(Counts(header, *segment))
    fields = {
        "noisy_total": round(whole.total),
        "unlisted": _unlisted(whole),
        "fit": whole.fit,
        "warnings": header.warnings + whole.warnings,
    }
    return Outline(header, fields, [Counts(header, "", whole, noise, counts, total), *of_segments])


def _consistent_counts(
    estimate: Estimate, noise: TallyNoise, total: float, at_least: Floats | float = 0
) -> Floats:
    best = _posterior_means(estimate, total) if estimate.best is None else estimate.best
    least = least_counts(estimate.raw, estimate.std_error)
    if estimate.best is not None:  # a joint fit knows more of a count than its raw estimate does
        least = np.zeros_like(least)
    least = np.maximum(least, at_least)

    def fitted(least: Floats) -> Floats:
        if estimate.overlapping:
            return np.maximum(best, least).clip(0, total)
        return fit_to_total(best, least, total, estimate.complete)

    counts = fitted(least)
    if _may_understate(estimate, counts):
        counts = fitted(np.maximum(least, _peaks(estimate, noise)))
    return _round_down(counts)


def _may_understate(estimate: Estimate, counts: Floats) -> bool:
    """Whether a count is too low if its value is detected. It is far cheaper than detection."""
    absent = np.sqrt(estimate.absent_variance + estimate.release_variance)
    return bool(((estimate.raw > absent) & (counts < KEPT_OF_A_PEAK * estimate.raw)).any())


def _peaks(estimate: Estimate, noise: TallyNoise) -> Floats:
    """The least count of each detected value, and 0 for the others."""
    found, least = tails.detect(estimate, noise), np.zeros_like(estimate.raw)
    best = None if estimate.best is None else estimate.best[found]
    least[found] = least_peaks(estimate.raw[found], estimate.std_error[found], best)
    return least


def _posterior_means(estimate: Estimate, total: float) -> Floats:
    """Posterior means. Where the counts are small, Norm-Sub alone keeps too much of the noise."""
    if len(estimate.raw) < _ENOUGH_TO_LEARN_FROM or total < 1:
        return estimate.raw
    variance = (
        np.full_like(estimate.raw, 1e-9) + estimate.local_variance + estimate.release_variance
    )
    typical = float(np.sqrt(np.median(variance)))
    mixture = Mixture(min(max(typical / 4, 0.25), total / len(variance)), total + typical)
    mixture.learn(estimate.raw, variance, steps=50)
    return mixture.moments(estimate.raw, variance)[0]


def _round_down(counts: Floats) -> Floats:
    """Rounding up could take a sum past its total."""
    rounded: Floats = np.floor(counts * 10**PLACES) / 10**PLACES
    return rounded


def _mean_row(
    header: Result, maximum: float, segment: str, estimate: Estimate, noise: TallyNoise
) -> MeanRow:
    error = estimate.std_error
    sums = (estimate.raw[0], error[0], tails.half_width(estimate, noise, error)[0])
    raw, std_error, half_width = (float(each) * maximum / max(estimate.total, 1) for each in sums)
    if estimate.total < max(math.sqrt(8 * (estimate.total_variance or 0)), 1):
        # A total that noise alone could make is nothing to divide by.
        raw, std_error, half_width = maximum / 2, maximum / 2, maximum
    mean = min(max(raw, 0.0), maximum)
    low, high = max(mean - half_width, 0.0), min(mean + half_width, maximum)
    numbers = (round(each, PLACES) for each in (mean, raw, std_error, low, high))
    return MeanRow(*row_key(header, segment), max(round(estimate.total), 0), *numbers)


def _unlisted(estimate: Estimate) -> Unlisted:
    if estimate.overlapping and not estimate.complete:
        return Unlisted(0, 0, 1)  # any share of the sets may hold an unlisted item
    if estimate.unlisted is None:
        return Unlisted(0, 0, 0)
    if estimate.total <= 0:
        return Unlisted(0, 0, 1)
    share = min(max(estimate.unlisted[0] / estimate.total, 0.0), 1.0)
    low, high = unlisted_interval(estimate)
    return Unlisted(*np.round([share, min(low, share), max(high, share)], PLACES).tolist())
