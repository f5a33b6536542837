"""From one window's cells to its published result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import format_time
from hushtally.config.accounting import UNITS_PER_RHO
from hushtally.config.model import Metric
from hushtally.estimators import tails
from hushtally.estimators.consistency import at_most, norm_sub, split_by_segment
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.parts.mixture import Mixture
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.release import Release
from hushtally.privacy.tally import Tally
from hushtally.results.model import Guarantee, MeanRow, Result, Row, Unlisted

_PLACES = 6
_SIGNS_SHOWN = 5
_ENOUGH_TO_LEARN_FROM = 20  # values


def decode(metric: Metric, tally: Tally | Release) -> Result:
    """Estimates for one window. The result is safe to publish only if `tally` is a Release."""
    header = Result(
        metric=metric.name,
        mechanism=metric.mechanism.name,
        window_start=format_time(tally.window),
        window_end=format_time(tally.window + metric.windows.length),
    )
    mechanism, drawn, segments = metric.mechanism, ReleaseNoise(0), metric.segments
    if isinstance(tally, Release):
        mechanism, drawn, segments = mechanism.with_tally(tally.tally), tally.noise, tally.segments
        header = replace(header, revision=tally.revision, guarantee=guarantee_of(metric, tally))
    noise = TallyNoise.of(drawn, metric.max_reports_per_client)
    return decode_cells(header, mechanism, tally.cells, segments, [noise] * len(tally.cells))


def decode_cells(
    header: Result,
    mechanism: Mechanism,
    cells: Ints,
    segments: Sequence[str],
    noises: Sequence[TallyNoise],
) -> Result:
    """A copy of `header` with the estimates from these cells.

    The first axis of `cells`, like `noises`, runs over segments. Counts are never negative, never
    add up to more than the noisy total, and are the sums of their segments' counts.
    """
    noise = replace(noises[0], variance=sum(each.variance for each in noises))
    estimator = estimator_for(mechanism)
    whole = estimator.estimate(cells.sum(axis=0, dtype=np.float64), noise)
    parts = [
        estimator.estimate_part(part.astype(np.float64), each, whole.values)
        for part, each in zip(cells, noises, strict=True)
        if segments
    ]
    pooled = replace(noise, repeats=max(each.repeats for each in noises))
    # A flood in a small segment can hide in the sum.
    signs = [*estimator.anomalies(cells.sum(axis=0, dtype=np.float64), pooled, whole)] or [
        f"in segment {segment!r}, {sign}"
        for segment, part, each, estimate in zip(segments, cells, noises, parts, strict=False)
        for sign in estimator.anomalies(part.astype(np.float64), each, estimate)
    ]
    if signs:
        header = replace(header, warnings=(*header.warnings, _dishonesty_warning(signs)))
    if whole.mean_up_to is not None:
        sources = zip(("", *segments), (whole, *parts), (noise, *noises), strict=False)
        means = tuple(_mean_row(header, whole.mean_up_to, *each) for each in sources)
        return replace(header, noisy_total=round(whole.total), means=means)
    total = max(min(whole.total, round(whole.total)), 0)
    counts = _consistent_counts(whole, total)
    segment_rows: list[Row] = []
    if segments:
        sizes = norm_sub(np.array([part.total for part in parts]), total)
        guesses = np.stack([_consistent_counts(*pair) for pair in zip(parts, sizes, strict=True)])
        table = _round_down(split_by_segment(counts, guesses, sizes))
        counts = table.sum(axis=0).round(_PLACES)
        for segment in zip(segments, parts, noises, table, sizes, strict=True):
            segment_rows.extend(_rows(header, *segment))
    return replace(
        header,
        noisy_total=round(whole.total),
        unlisted=_unlisted(whole),
        fit=whole.fit,
        warnings=header.warnings + whole.warnings,
        estimates=(*_rows(header, "", whole, noise, counts, total), *segment_rows),
    )


def _dishonesty_warning(signs: Sequence[str]) -> str:
    shown = "; ".join(list(dict.fromkeys(signs))[:_SIGNS_SHOWN])
    return (
        f"these reports cannot all come from honest clients: {shown}. Do not trust the estimates. "
        "Look for forged reports, or for clients with a bug or with other parameters"
    )


def _consistent_counts(estimate: Estimate, total: float) -> Floats:
    best = _posterior_means(estimate, total) if estimate.best is None else estimate.best
    return _round_down(norm_sub(best, total) if estimate.complete else at_most(best, total))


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


def _rows(
    header: Result,
    segment: str,
    estimate: Estimate,
    noise: TallyNoise,
    counts: Floats,
    total: float,
) -> Iterator[Row]:
    raw = estimate.raw
    std_error = np.sqrt(np.zeros_like(raw) + estimate.local_variance + estimate.release_variance)
    half_width = tails.half_width(estimate, noise, std_error)
    columns = (
        counts,
        np.floor(counts / max(total, 1) * 1e9) / 1e9,
        raw.round(_PLACES),
        std_error.round(_PLACES),
        np.minimum((raw - half_width).round(_PLACES).clip(0), counts),
        np.maximum((raw + half_width).round(_PLACES), counts),
        tails.detect(estimate, noise),
    )
    key = _key(header, segment)
    for cells in zip(estimate.values, *(column.tolist() for column in columns), strict=True):
        yield Row(*key, *cells)


def _mean_row(
    header: Result, maximum: float, segment: str, estimate: Estimate, noise: TallyNoise
) -> MeanRow:
    error = np.sqrt(np.zeros(1) + estimate.local_variance + estimate.release_variance)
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
    if estimate.unlisted is None:
        return Unlisted(0, 0, 0)
    if estimate.total <= 0:
        return Unlisted(0, 0, 1)
    count, variance = estimate.unlisted
    half_width = tails.NORMAL_95 * np.sqrt(variance)
    shares = np.array([count, count - half_width, count + half_width]) / estimate.total
    return Unlisted(*shares.clip(0, 1).round(_PLACES).tolist())


def guarantee_of(metric: Metric, release: Release) -> Guarantee:
    """The privacy guarantee that is published with this release."""
    return Guarantee(
        local_epsilon=round(metric.mechanism.epsilon, _PLACES),
        release_epsilon=release.epsilon,
        max_reports_per_client=metric.max_reports_per_client,
        sensitivity=release.sensitivity,
        noise_scale=release.noise_scale,
        budget=release.budget,
        budget_left=release.budget_left,
        lifetime_spend=release.lifetime_spend,
        tally=str(release.tally),
        noise="gaussian" if release.noise.is_gaussian else "laplace",
        delta=release.delta,
        rho=None if release.rho is None else Decimal(release.rho) / UNITS_PER_RHO,
        l2_sensitivity=release.squared_sensitivity and math.sqrt(release.squared_sensitivity),
    )
