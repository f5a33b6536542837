"""The one source of shares and means with their errors, for `compare` and `changes`.

The noise is what `sum_releases` finds in the stored releases, carried through the estimators.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.config.history import RecordedMetric
from hushtally.estimators.addition import PartialEstimate, pool_estimates, stack_estimates
from hushtally.estimators.estimate import Estimate, TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.results.decode import estimate_alike
from hushtally.results.model import Result, result_from_json
from hushtally.results.publishing import stored_documents
from hushtally.results.sums import TallySum, add_noises, sum_releases

_MOST_EDGES = 15
_WINDOWS_PER_READ, _CELLS_PER_READ = 200, 1 << 20  # a SQLite reader holds writers up
_NUMBERS = attrgetter("raw_count", "std_error", "noisy_total", "count", "share")


class Tallies:
    """One segment of some summed noisy tallies, or all segments together if it is empty.

    Each report counts as a new draw from the population, unless its mechanism remembers noise or
    `may_repeat` says that all of a client's reports may be alike.
    """

    def __init__(
        self, sums: Sequence[TallySum], segment: str = "", *, may_repeat: bool = False
    ) -> None:
        self.sums = [
            _within(segment, each) for each in sums if not segment or segment in each.cells
        ]
        self.mechanisms = [each.mechanism for each in self.sums]
        noise = add_noises([each.noise for each in self.sums])
        may_repeat = may_repeat or any(each.identifies_device for each in self.mechanisms)
        repeats = noise.repeats if may_repeat else 1
        # Estimates hold the sampling of each report. A device's further reports weigh `one_in`.
        weight = max(each.one_in for each in self.mechanisms)
        self.noise = replace(noise, repeats=1 + (repeats - 1) * weight)

    @property
    def thresholds(self) -> list[float]:
        """Of the generations that search for heavy hitters."""
        return [each.threshold for each in self.mechanisms if isinstance(each, HeavyHitters)]

    @cached_property
    def parts(self) -> list[Estimate]:
        """Of each sum by itself, and of only the reports that were received."""
        return list(map(_decoded, self.sums))

    @cached_property
    def estimate(self) -> Estimate:
        """Of each value's count, or of the sum of a number."""
        if len(self.sums) == 1:
            return self.sums[0].sampling.weighted(self.parts[0])
        return estimate_alike([self.sums], checked=False)[0].estimate

    @cached_property
    def upper_tails(self) -> Estimate:
        return self.tails(every_edge=False)

    def tails(self, *, every_edge: bool) -> Estimate:
        """Of the count from each of some edges up. All generations must be histograms."""
        parts = [_upper_tails(each, every_edge) for each in self.sums]
        edges = list(dict.fromkeys(edge for each in parts for edge in each.values))
        return pool_estimates(parts, edges, share_hashes=False)

    @property
    def likeness(self) -> Hashable:
        """The same for all tallies that can be in one `Stack`."""
        kinds = ((e.mechanism.fingerprint, e.mechanism.tally_kind, e.noise) for e in self.sums)
        return *kinds, *self.estimate.values

    def assuming(
        self, values: Sequence[str], raw: Floats, variance: Floats, total: float
    ) -> Estimate:
        """These counts and variances, with the release noise that a typical count has."""
        typical = np.array([_typical_noise(each.mechanism, each.noise) for each in self.sums])
        release, total_variance = typical[:, :2].sum(axis=0)
        release = np.minimum(release, variance)
        found = Estimate(
            values=values,
            total=total,
            raw=raw,
            local_variance=variance - release,
            absent_variance=variance - release,
            release_variance=release,
            largest_weight=typical[:, 2].max(),
            skew=typical[:, 3].max(),
        ).with_total_noise(total_variance)
        # Which generations hold the counts is unknown, so each part takes the worst case.
        least, *_, most = sorted([e.sampling for e in self.sums] * 2, key=attrgetter("dispersion"))
        sampled = least.dispersion * np.clip(raw, 0, np.maximum(total, 0))
        return found.with_sampled_total(sampled, most.total_variance(total))


class Stack(Tallies):
    """The tallies of several windows with one `likeness`. Each array has a line for each window."""

    def __init__(self, windows: Sequence[Tallies]) -> None:
        self._windows, first = windows, windows[0]
        self.sums, self.mechanisms, self.noise = first.sums, first.mechanisms, first.noise

    @cached_property
    def parts(self) -> list[Estimate]:
        return list(map(stack_estimates, zip(*(e.parts for e in self._windows), strict=True)))

    @cached_property
    def estimate(self) -> Estimate:
        return stack_estimates([each.estimate for each in self._windows])

    def tails(self, *, every_edge: bool) -> Estimate:
        return stack_estimates([each.tails(every_edge=every_edge) for each in self._windows])


class ReleasedWindow(NamedTuple):
    start: int
    revision: int
    segments: Sequence[str]
    tallies: dict[str, Tallies]  # the total, and each segment unless a search found nothing

    @property
    def whole(self) -> Estimate:
        return self.tallies[""].estimate


def read_windows(
    ledger: Ledger, metric: RecordedMetric, since: int, until: int, *, with_results: bool = False
) -> Iterator[tuple[ReleasedWindow, Result | None]]:
    """Each released window that lies wholly in the range, and its result if that was read."""
    slow = {e.fingerprint for e in metric.mechanisms if not estimator_for(e).decodes_quickly}
    starts = list(ledger.current_revisions(metric.name, since, until - metric.windows.length + 1))
    cells = 1 if slow else math.prod(metric.shape)
    step = min(_CELLS_PER_READ // cells + 1, _WINDOWS_PER_READ)
    for some in (starts[first : first + step] for first in range(0, len(starts), step)):
        releases = ledger.releases(metric.name, some[0], some[-1] + 1, with_cells=not slow)
        keys = [(metric.name, each.window, each.revision) for each in releases]
        results = map(result_from_json, stored_documents(ledger, keys))
        for key, release in zip(keys, releases, strict=True):
            result = next(results) if slow or with_results else None
            if result and slow.intersection(e.fingerprint for e in release.parts or [release]):
                found = dict(_recalled(sum_releases(metric, [release]), result))
            else:
                sums = sum_releases(metric, [ledger.release(key) if slow else release])
                found = {e: Tallies(sums, e, may_repeat=True) for e in ("", *release.segments)}
            yield ReleasedWindow(release.window, release.revision, release.segments, found), result


def repeats_local_noise(metric: RecordedMetric) -> bool:
    """Whether the local error may be the same in many windows, and differ in the next ones.

    That holds for remembered noise, and for hash collisions while one generation replaces another.
    """
    return any(
        each.identifies_device
        or math.isfinite(each.lifetime_epsilon)
        or bool(metric.earlier and getattr(each, "candidates", ()))
        for each in metric.mechanisms
    )


def _recalled(sums: Sequence[TallySum], result: Result) -> Iterator[tuple[str, Tallies]]:
    """A fit or a search is too slow to repeat for each window, and its outcome is in the rows."""
    by_segment = {e: list(own) for e, own in groupby(result.estimates, attrgetter("segment"))}
    for name, rows in {"": by_segment.get("", []), **by_segment}.items():
        numbers = np.array(list(map(_NUMBERS, rows)), np.float64).reshape(-1, 5).T
        raw, error, totals, counts, shares = numbers
        size = totals.max() if name else result.noisy_total
        if np.isnan(size):  # rows in a ledger of format 1 give it only as count / share
            size = counts.sum() / max(shares.sum(), 1e-12)
        tallies = Tallies(sums, name, may_repeat=True)
        found = tallies.assuming([each.value for each in rows], raw, error**2, size)
        tallies.estimate = PartialEstimate(
            **vars(found),
            is_partial=np.array([bool(each.partial) for each in rows]),
            own_total=np.where(np.isnan(totals), size, totals),
            own_total_variance=np.full(len(rows), found.total_variance),
        )
        yield name, tallies


def _within(segment: str, summed: TallySum) -> TallySum:
    every = [*summed.cells.values()]
    cells = summed.cells[segment] if segment else np.asarray(np.sum(every, 0, np.int64))
    noise = summed.noises[segment] if segment else summed.noise
    return replace(summed, cells={"": cells}, noises={"": noise}, repeats=noise.repeats)


def _decoded(summed: TallySum) -> Estimate:
    estimator, noise = estimator_for(summed.mechanism), summed.noises[""]
    found = estimator.estimate(summed.cells[""].astype(np.float64), noise)
    return found.with_total_noise(estimator.total_variance(noise.variance))


@lru_cache(maxsize=16)
def _typical_noise(mechanism: Mechanism, noise: TallyNoise) -> tuple[float, ...]:
    """The release variance of a count and of the total, the largest weight and the skew."""
    estimator = estimator_for(mechanism)
    profile, count = estimator.error_profile(noise.repeats), estimator.variances(0, noise.variance)
    total, weight = estimator.total_variance(noise.variance), mechanism.one_in
    variances = count[1] * weight**2, total * weight**2
    return *variances, profile.largest_weight * weight, profile.skew * weight


def _upper_tails(summed: TallySum, every_edge: bool) -> Estimate:
    """Its values are the edges, as text."""
    read, cells = estimator_for(summed.mechanism).running_sums, summed.cells[""].astype(np.float64)
    noise = summed.noise
    found, empty = read(cells, noise), read(np.zeros_like(cells), noise)
    step = 1 if every_edge else math.ceil((len(found.edges) - 1) / (_MOST_EDGES + 1))
    chosen = slice(step, -1, step)
    variance, release = (
        (e.variance - 2 * e.total_covariance + e.variance[-1]).clip(0)[chosen]
        for e in (found, empty)
    )
    covariance, release_covariance = (
        e.variance[-1] - e.total_covariance[chosen] for e in (found, empty)
    )
    tails = Estimate(
        values=list(map(str, found.edges[chosen].tolist())),
        total=found.below[-1],
        raw=found.below[-1] - found.below[chosen],
        local_variance=(variance - release).clip(0),
        absent_variance=(variance - release).clip(0),
        release_variance=release,
        largest_weight=np.sqrt(release / max(noise.variance, 1e-300)),  # at worst a single draw
        total_covariance=covariance,
        # Without the reports of "none", the total has local noise too.
        sampling_variance=covariance - release_covariance,
        total_sampling_variance=found.variance[-1] - empty.variance[-1],
    )
    return summed.sampling.weighted(tails.with_total_noise(found.variance[-1]))
