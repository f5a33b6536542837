"""From one window's cells to its published result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import format_time
from hushtally.config.model import Metric
from hushtally.estimators.addition import add_estimates
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.release import Release
from hushtally.privacy.tally import Tally
from hushtally.results.guarantee import guarantee_of
from hushtally.results.model import Result
from hushtally.results.rows import with_rows
from hushtally.results.sums import TallySum, add_noises, sum_releases

_SIGNS_SHOWN = 5


def decode(metric: Metric, tally: Tally | Release) -> Result:
    """Estimates for one window. The result is safe to publish only if `tally` is a Release."""
    header = Result(
        metric=metric.name,
        mechanism=metric.mechanism.name,
        window_start=format_time(tally.window),
        window_end=format_time(tally.window + metric.windows.length),
    )
    if isinstance(tally, Release):
        header = replace(header, revision=tally.revision, guarantee=guarantee_of(metric, tally))
        return decode_sums(header, sum_releases(metric, [tally]))
    exact = [TallyNoise(repeats=metric.max_reports_per_client)] * len(tally.cells)
    return decode_cells(header, metric.mechanism, tally.cells, metric.segments, exact)


def decode_cells(
    header: Result,
    mechanism: Mechanism,
    cells: Ints,
    segments: Sequence[str],
    noises: Sequence[TallyNoise],
) -> Result:
    """A copy of `header` with the estimates from one tally, whose first axis is the segment."""
    summed = TallySum(mechanism)
    for each in zip(segments or ("",), cells, noises, strict=True):
        summed.add(*each)
    return decode_sums(header, [summed])


def decode_sums(header: Result, sums: Sequence[TallySum]) -> Result:
    """A copy of `header` with the estimates of all these sums' reports together."""
    decoders = [_SumDecoder(each) for each in sums]
    values = decoders[0].whole.values
    if len(decoders) > 1:  # a search may have found other values in each
        values = list(dict.fromkeys(value for each in decoders for value in each.whole.values))
    for each in decoders:
        each.estimate_segments(values)
    if signs := [sign for each in decoders for sign in each.anomalies()]:
        header = replace(header, warnings=(*header.warnings, _dishonesty_warning(signs)))
    add = partial(add_estimates, share_hashes=any(e.mechanism.layout.cohorts > 1 for e in sums))
    segments = list(dict.fromkeys(segment for each in decoders for segment in each.parts))
    return with_rows(
        header,
        add([each.whole for each in decoders]),
        add_noises([each.noise for each in decoders]),
        segments,
        [add([e.parts[segment] for e in decoders if segment in e.parts]) for segment in segments],
        [add_noises([e.noises[name] for e in sums if name in e.noises]) for name in segments],
    )


class _SumDecoder:
    """Estimates one sum: first all its segments together, and then each one."""

    def __init__(self, summed: TallySum) -> None:
        self._summed, self._estimator = summed, estimator_for(summed.mechanism)
        self.noise = add_noises(list(summed.noises.values()))
        self.whole = self._completed(
            self._estimator.estimate(self._cells(), self.noise), self.noise
        )
        self.parts: dict[str, Estimate] = {}

    def _cells(self, segment: str | None = None) -> Floats:
        """A new array each time, since an estimator may use it up."""
        cells = np.zeros(self._summed.mechanism.shape)
        for name, each in self._summed.cells.items():
            if segment in (None, name):
                cells += each
        return cells

    def _completed(self, estimate: Estimate, noise: TallyNoise) -> Estimate:
        return estimate.with_total_noise(self._estimator.total_variance(noise.variance))

    def estimate_segments(self, values: Sequence[str]) -> None:
        estimator = self._estimator
        if values is not self.whole.values and not estimator.listed and not estimator.mean_up_to:
            found = estimator.estimate_part(self._cells(), self.noise, values)
            found = found.with_the_rest_unlisted(estimator.total_variance(self.noise.variance))
            self.whole = replace(self._completed(found, self.noise), warnings=self.whole.warnings)
        for segment, noise in self._summed.noises.items():
            if segment:
                part = estimator.estimate_part(self._cells(segment), noise, self.whole.values)
                self.parts[segment] = self._completed(part, noise)

    def anomalies(self) -> list[str]:
        """A flood in a small segment can hide in the sum, so each segment is looked at too."""
        find, noises = self._estimator.anomalies, self._summed.noises
        return [*find(self._cells(), self.noise, self.whole)] or [
            f"in segment {segment!r}, {sign}"
            for segment, part in self.parts.items()
            for sign in find(self._cells(segment), noises[segment], part)
        ]


def _dishonesty_warning(signs: Sequence[str]) -> str:
    shown = "; ".join(list(dict.fromkeys(signs))[:_SIGNS_SHOWN])
    return (
        f"these reports cannot all come from honest clients: {shown}. Do not trust the estimates. "
        "Look for forged reports, or for clients with a bug or with other parameters"
    )
