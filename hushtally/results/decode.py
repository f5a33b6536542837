"""From one window's cells to its published result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.times import format_time
from hushtally.config.model import Metric
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.release import Release
from hushtally.privacy.tally import Tally
from hushtally.results.guarantee import guarantee_of
from hushtally.results.model import Result
from hushtally.results.rows import with_rows

_PLACES = 6
_SIGNS_SHOWN = 5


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

    The first axis of `cells`, like `noises`, runs over segments.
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
    whole = whole.with_total_noise(estimator.total_variance(noise.variance))
    parts = [
        part.with_total_noise(estimator.total_variance(each.variance))
        for part, each in zip(parts, noises, strict=False)
    ]
    return with_rows(header, whole, noise, segments, parts, noises)


def _dishonesty_warning(signs: Sequence[str]) -> str:
    shown = "; ".join(list(dict.fromkeys(signs))[:_SIGNS_SHOWN])
    return (
        f"these reports cannot all come from honest clients: {shown}. Do not trust the estimates. "
        "Look for forged reports, or for clients with a bug or with other parameters"
    )
