"""From a window's estimates to the rows of its result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators import tails
from hushtally.estimators.addition import PartialEstimate
from hushtally.estimators.consistency import (
    fit_to_total,
    least_counts,
    norm_sub,
    split_by_segment,
    split_overlapping,
)
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.parts.mixture import Mixture
from hushtally.estimators.shares import share_intervals, unlisted_interval
from hushtally.results.model import MeanRow, Result, Row, Unlisted

_PLACES = 6
_ENOUGH_TO_LEARN_FROM = 20  # values


def with_rows(
    header: Result,
    whole: Estimate,
    noise: TallyNoise,
    segments: Sequence[str],
    parts: Sequence[Estimate],
    noises: Sequence[TallyNoise],
) -> Result:
    """A copy of `header` with the rows of the whole and of each segment.

    `parts` and `noises` run over `segments`, and are not read if there are none. Each estimate
    must have been through `Estimate.with_total_noise`. Counts are from 0 to the noisy total, and
    are the sums of their segments' counts. Except for sets, their sum is within the total too.
    The segment "" holds the windows that had no segments. It counts in the total and has no rows.
    """
    if whole.mean_up_to is not None:
        named = (each for each in zip(segments, parts, noises, strict=False) if each[0])
        sources = (("", whole, noise), *named)
        means = tuple(_mean_row(header, whole.mean_up_to, *each) for each in sources)
        return replace(header, noisy_total=round(whole.total), means=means)
    total = max(min(whole.total, round(whole.total)), 0)
    counts = _consistent_counts(whole, total)
    segment_rows: list[Row] = []
    if segments:
        sizes = norm_sub(np.array([part.total for part in parts]), total)
        guesses = np.stack([_consistent_counts(*pair) for pair in zip(parts, sizes, strict=True)])
        split = split_overlapping if whole.overlapping else split_by_segment
        table = _round_down(split(counts, guesses, sizes))
        counts = table.sum(axis=0).round(_PLACES)
        for segment in zip(segments, parts, noises, table, sizes, strict=True):
            if segment[0]:
                segment_rows.extend(count_rows(header, *segment))
    return replace(
        header,
        noisy_total=round(whole.total),
        unlisted=_unlisted(whole),
        fit=whole.fit,
        warnings=header.warnings + whole.warnings,
        estimates=(*count_rows(header, "", whole, noise, counts, total), *segment_rows),
    )


def _consistent_counts(estimate: Estimate, total: float) -> Floats:
    best = _posterior_means(estimate, total) if estimate.best is None else estimate.best
    least = least_counts(estimate.raw, estimate.std_error)
    if estimate.best is not None:  # a joint fit knows more of a count than its raw estimate does
        least = np.zeros_like(least)
    if estimate.overlapping:
        return _round_down(np.maximum(best, least).clip(0, total))
    return _round_down(fit_to_total(best, least, total, estimate.complete))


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
    rounded: Floats = np.floor(counts * 10**_PLACES) / 10**_PLACES
    return rounded


def count_rows(
    header: Result,
    segment: str,
    estimate: Estimate,
    noise: TallyNoise,
    counts: Floats,
    total: float,
) -> Iterator[Row]:
    """A row for each value, with these consistent counts and their shares of `total`."""
    raw, std_error = estimate.raw, estimate.std_error
    shares = np.floor(counts / max(total, 1) * 1e9) / 1e9
    share_low, share_high = share_intervals(estimate, noise)
    reports, is_partial = np.full(len(raw), float(estimate.total)), np.zeros(len(raw), np.bool_)
    if isinstance(estimate, PartialEstimate):
        is_partial = estimate.is_partial
        reports[is_partial] = estimate.own_total[is_partial]
        for places, own in _partial_groups(estimate):
            shares[places] = shares_of(counts[places], own.total)
            share_low[places], share_high[places] = share_intervals(own, noise)
    half_width = tails.half_width(estimate, noise, std_error)
    columns = (
        counts,
        shares,
        raw.round(_PLACES),
        std_error.round(_PLACES),
        np.minimum((raw - half_width).round(_PLACES).clip(0), counts),
        np.maximum((raw + half_width).round(_PLACES), counts),
        tails.detect(estimate, noise),
        np.minimum(np.floor(share_low * 1e9) / 1e9, shares),
        np.maximum(np.ceil(share_high * 1e9) / 1e9, shares),
        reports.round().astype(np.int64),
        is_partial,
    )
    key = _key(header, segment)
    for cells in zip(estimate.values, *(column.tolist() for column in columns), strict=True):
        yield Row(*key, *cells)


def shares_of(counts: Floats, reports: Floats | float) -> Floats:
    """Shares of a noisy number of reports that the counts were not fitted to."""
    shares = np.floor(counts / np.maximum(reports, 1) * 1e9) / 1e9
    return np.where(reports < 1, 0, shares.clip(0, 1))


def _partial_groups(estimate: PartialEstimate) -> Iterator[tuple[list[int], Estimate]]:
    """The partial values that the same reports could hold, and the estimate of those reports."""
    groups: dict[tuple[float, float], list[int]] = {}
    for at in np.flatnonzero(estimate.is_partial).tolist():
        groups.setdefault((estimate.own_total[at], estimate.own_total_variance[at]), []).append(at)
    for (total, variance), places in groups.items():
        yield places, replace(estimate.only(places), total=total, total_variance=variance)


def _mean_row(
    header: Result, maximum: float, segment: str, estimate: Estimate, noise: TallyNoise
) -> MeanRow:
    error = estimate.std_error
    sums = (estimate.raw[0], error[0], tails.half_width(estimate, noise, error)[0])
    raw, std_error, half_width = (float(each) * maximum / max(estimate.total, 1) for each in sums)
    if estimate.total < max(4 * math.sqrt(noise.variance), 1):
        # A total that noise alone could make is nothing to divide by.
        raw, std_error, half_width = maximum / 2, maximum / 2, maximum
    mean, low, high = (
        min(max(each, 0.0), maximum) for each in (raw, raw - half_width, raw + half_width)
    )
    numbers = (round(each, _PLACES) for each in (mean, raw, std_error, low, high))
    return MeanRow(*_key(header, segment), max(round(estimate.total), 0), *numbers)


def _key(header: Result, segment: str) -> tuple[str, str, str, int, str]:
    return header.metric, header.window_start, header.window_end, header.revision, segment


def _unlisted(estimate: Estimate) -> Unlisted:
    if estimate.overlapping and not estimate.complete:
        return Unlisted(0, 0, 1)  # any share of the sets may hold an unlisted item
    if estimate.unlisted is None:
        return Unlisted(0, 0, 0)
    if estimate.total <= 0:
        return Unlisted(0, 0, 1)
    share = min(max(estimate.unlisted[0] / estimate.total, 0.0), 1.0)
    low, high = unlisted_interval(estimate)
    return Unlisted(*np.round([share, min(low, share), max(high, share)], _PLACES).tolist())
