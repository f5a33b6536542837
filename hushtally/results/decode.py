"""From one window's cells to its published result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import format_time
from hushtally.config.history import RecordedMetric
from hushtally.estimators.addition import add_estimates, pool_estimates
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.heavy_hitters import CUT_MARK
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.release import Release
from hushtally.privacy.tally import Tally
from hushtally.results.generation_shares import generation_shares
from hushtally.results.guarantee import guarantee_of
from hushtally.results.model import Result
from hushtally.results.notes import reading_notes
from hushtally.results.rows import Outline, complete, outline
from hushtally.results.sums import (
    TallySum,
    add_noises,
    by_generation,
    exact_sums,
    named_like,
    sum_releases,
)

_SIGNS_SHOWN = 5


def decode(metric: RecordedMetric, tally: Tally | Release) -> Result:
    """Estimates for one window. The result is safe to publish only if `tally` is a Release."""
    return complete([outline_of(metric, tally)])[0]


def outline_of(metric: RecordedMetric, tally: Tally | Release) -> Outline:
    """The part of `decode` that is done for each window by itself."""
    sums = exact_sums(metric, tally) if isinstance(tally, Tally) else sum_releases(metric, [tally])
    release = tally if isinstance(tally, Release) else None
    header = Result(
        metric=metric.name,
        mechanism=sums[0].mechanism.name,
        window_start=format_time(tally.window),
        window_end=format_time(tally.window + metric.windows.length),
        revision=release.revision if release else 0,
        outage_seconds=release.outage_seconds if release else 0,
        guarantee=guarantee_of(metric, release) if release else None,
        notes=reading_notes(metric.at(tally.window)),
    )
    return _outline(header, sums)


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
    return complete([_outline(header, sums)])[0]


def _outline(header: Result, sums: Sequence[TallySum]) -> Outline:
    groups = by_generation(sums)
    generations = [[_SumDecoder(each, sums[0].mechanism) for each in group] for group in groups]
    decoders = [each for generation in generations for each in generation]
    values = list(dict.fromkeys(value for each in decoders for value in each.whole.values))
    for each in decoders:
        each.estimate_segments(_countable(values, each, decoders))
    warnings = list(header.warnings)
    if signs := [sign for each in decoders for sign in each.anomalies()]:
        warnings.append(_dishonesty_warning(signs))
    if len(maxima := {each.whole.mean_up_to or 0 for each in decoders}) > 1:
        warnings.append(
            f"the generations differ in `maximum`, so numbers above {min(maxima):g} were clamped "
            "in some reports and not in others"
        )
    shares = generation_shares(groups, [[each.whole for each in own] for own in generations])
    segments = list(dict.fromkeys(segment for each in decoders for segment in each.parts))
    if segments == [""]:
        segments = []
    whole, *parts = (_pooled(generations, segment, values) for segment in (None, *segments))
    return outline(
        replace(header, warnings=tuple(warnings), generations=shares),
        whole,
        add_noises([each.noise for each in sums]),
        segments,
        parts,
        [add_noises([e.noises[name] for e in sums if name in e.noises]) for name in segments],
    )


class Decoded(NamedTuple):
    """The estimate of some reports, and the values that their own tallies list or reveal."""

    estimate: Estimate
    found: set[str]


def estimate_alike(sides: Sequence[Sequence[TallySum]], *, checked: bool = True) -> list[Decoded]:
    """The estimate of each side's sums together, with a table's values named alike on all sides.

    A string that the search finds on one side is counted on every side. Only if `checked` do
    the estimates warn of dishonest clients.
    """
    current = sides[-1][0].mechanism
    grouped = [[[_SumDecoder(e, current) for e in own] for own in by_generation(s)] for s in sides]
    decoders = [each for side in grouped for generation in side for each in generation]
    values = list(dict.fromkeys(value for each in decoders for value in each.found))
    decoded = []
    for side in grouped:
        own = [each for generation in side for each in generation]
        for each in own:
            each.estimate_segments(_countable(values, each, decoders))
        counted = list(dict.fromkeys(value for each in own for value in each.whole.values))
        estimate = _pooled(side, None, counted)
        if checked and (signs := [sign for each in own for sign in each.anomalies()]):
            estimate = replace(estimate, warnings=(*estimate.warnings, _dishonesty_warning(signs)))
        decoded.append(Decoded(estimate, {value for each in own for value in each.found}))
    return decoded


def _countable(
    values: Sequence[str], decoder: "_SumDecoder", decoders: Sequence["_SumDecoder"]
) -> Sequence[str]:
    """A search can also count what other sums list or found, unless it would have cut it."""
    own = decoder.mechanism
    if len(decoders) == 1 or not isinstance(own, HeavyHitters):
        return decoder.whole.values
    cut_alike = {
        value
        for each in decoders
        if isinstance(each.mechanism, HeavyHitters) and each.mechanism.max_length == own.max_length
        for value in each.found
    }
    return [
        value
        for value in values
        if value in cut_alike
        or (len(value.encode()) <= own.max_length and not value.endswith(CUT_MARK))
    ]


def _pooled(
    generations: Sequence[Sequence["_SumDecoder"]], segment: str | None, values: Sequence[str]
) -> Estimate:
    """One segment's estimate, or that of all reports, from the generations that have it."""
    held = [[e for e in own if segment is None or segment in e.parts] for own in generations]
    held = [own for own in held if own]
    hashed = [own[0].mechanism.layout.cohorts > 1 for own in held]
    parts = [
        add_estimates([each.of(segment) for each in own], share_hashes=is_hashed)
        for own, is_hashed in zip(held, hashed, strict=True)
    ]
    if len(parts) > 1 and parts[0].mean_up_to:
        parts = _in_one_unit(parts, [own[0] for own in held])
    return pool_estimates(parts, values, share_hashes=sum(hashed) > 1)


def _in_one_unit(parts: Sequence[Estimate], decoders: Sequence["_SumDecoder"]) -> list[Estimate]:
    """The generations' sums of a number, in units of the largest maximum."""
    maxima = np.array([part.mean_up_to for part in parts], np.float64)
    sums, total = np.array([part.raw[0] for part in parts]), sum(part.total for part in parts)
    mean = np.clip(maxima @ sums / max(total, 1), 0, maxima.max())
    converted = []
    for part, decoder, maximum in zip(parts, decoders, maxima, strict=True):
        # Dividing by the total cancels noise according to the pooled mean, not the part's own.
        estimator, scale = estimator_for(decoder.mechanism), maximum / maxima.max()
        at_middle = estimator.variances(0, 1)[1] / estimator.total_variance(1)
        release = (part.total_variance or 0) * (at_middle + (mean / maximum - 0.5) ** 2)
        # Sampling also moves the generations' weights, which matters as far as their means differ.
        apart = np.clip(part.raw[0] / max(part.total, 1), 0, 1) - mean / maximum
        mixing = decoder.sampling.dispersion * max(part.total, 0) * apart**2
        converted.append(
            replace(
                part,
                raw=part.raw * scale,
                local_variance=(part.local_variance + mixing) * scale**2,
                absent_variance=part.absent_variance * scale**2,
                release_variance=release * scale**2,
                largest_weight=part.largest_weight * scale,
                mean_up_to=float(maxima.max()),
            )
        )
    return converted


class _SumDecoder:
    """Estimates one sum: first all its segments together, and then each one."""

    def __init__(self, summed: TallySum, current: Mechanism) -> None:
        self._summed, self._estimator = summed, estimator_for(summed.mechanism)
        self.mechanism, self.noise, self._current = summed.mechanism, summed.noise, current
        self.whole = self._completed(
            self._estimator.estimate(self._cells(), self.noise), self.noise
        )
        self.found, self.sampling = self.whole.values, summed.sampling
        self.parts: dict[str, Estimate] = {}

    def of(self, segment: str | None) -> Estimate:
        """Of all devices. `whole` and `parts` are of the reports that were received."""
        return self.sampling.weighted(self.whole if segment is None else self.parts[segment])

    def _cells(self, segment: str | None = None) -> Floats:
        """A new array each time, since an estimator may use it up."""
        cells = np.zeros(self._summed.mechanism.shape)
        for name, each in self._summed.cells.items():
            if segment in (None, name):
                cells += each
        return cells

    def _completed(self, estimate: Estimate, noise: TallyNoise) -> Estimate:
        values = named_like(estimate.values, self.mechanism, self._current)
        if values is not estimate.values:
            estimate = replace(estimate, values=values)
        return estimate.with_total_noise(self._estimator.total_variance(noise.variance))

    def estimate_segments(self, values: Sequence[str]) -> None:
        estimator = self._estimator
        margins = np.zeros_like(self.whole.raw) + self.whole.selection_margin
        if values is not self.whole.values:
            margin_of = dict(zip(self.whole.values, margins, strict=True))
            margins = np.array([margin_of.get(value, 0.0) for value in values])
            found = estimator.estimate_part(self._cells(), self.noise, values)
            found = found.with_the_rest_unlisted(estimator.total_variance(self.noise.variance))
            found = replace(found, warnings=self.whole.warnings, selection_margin=margins)
            self.whole = self._completed(found, self.noise)
        for segment, noise in self._summed.noises.items():
            if list(self._summed.noises) == [""]:
                self.parts[segment] = self.whole
            else:
                part = estimator.estimate_part(self._cells(segment), noise, self.whole.values)
                if margins.any():  # a segment shares the whole's luck as it shares its variance
                    share = (part.std_error / self.whole.std_error.clip(1e-9)).clip(max=1) ** 2
                    part = replace(part, selection_margin=margins * share)
                self.parts[segment] = self._completed(part, noise)

    def anomalies(self) -> list[str]:
        """A flood in a small segment can hide in the sum, so each segment is looked at too."""
        find, noises = self._estimator.anomalies, self._summed.noises
        return [*find(self._cells(), self.noise, self.whole)] or [
            f"in segment {segment!r}, {sign}"
            for segment, part in self.parts.items()
            if segment
            for sign in find(self._cells(segment), noises[segment], part)
        ]


def _dishonesty_warning(signs: Sequence[str]) -> str:
    shown = "; ".join(list(dict.fromkeys(signs))[:_SIGNS_SHOWN])
    return (
        f"these reports cannot all come from honest clients: {shown}. Do not trust the estimates. "
        "Look for forged reports, or for clients with a bug or with other parameters"
    )
