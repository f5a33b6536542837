"""Noisy tallies, added up wherever their cells mean the same."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hushtally.base.arrays import Ints, split_cells
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.sampling import Sampling
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.domains import JOINER
from hushtally.privacy.release import Release
from hushtally.privacy.tally import Tally


@dataclass
class TallySum:
    """Tallies of one generation and kind.

    Both mappings are by segment. The windows that had no segments are under "".
    """

    mechanism: Mechanism
    cells: dict[str, Ints] = field(default_factory=dict)
    noises: dict[str, TallyNoise] = field(default_factory=dict)
    repeats: int = 1  # as in TallyNoise, for a client that moves from segment to segment
    sensitivity: int = 0  # the sum of the releases'
    noise_scale: float = 0  # the largest of the releases'
    max_reports_per_client: int = 1

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.mechanism.one_in, self.max_reports_per_client)

    @property
    def noise(self) -> TallyNoise:
        """Of all segments together."""
        return add_noises([*self.noises.values(), TallyNoise(repeats=self.repeats)])

    def add(self, segment: str, cells: Ints, noise: TallyNoise) -> None:
        if segment in self.cells:
            cells = np.add(self.cells[segment], cells, dtype=np.int64)
            noise = add_noises([noise, self.noises[segment]])
        self.cells[segment], self.noises[segment] = cells, noise

    def add_window(
        self, segments: Sequence[str], cells: Ints, noise: TallyNoise, cover: Sequence[float]
    ) -> None:
        """Adds a row for each segment. A relay's cover is more Gaussian noise in every cell."""
        noises = [replace(noise, variance=noise.variance + each) for each in cover]
        for each in zip(segments, cells, noises or [noise] * len(segments), strict=True):
            self.add(*each)


def add_noises(noises: Sequence[TallyNoise]) -> TallyNoise:
    if len(noises) == 1:
        return noises[0]
    return TallyNoise(
        sum(each.variance for each in noises),
        max(each.largest_draw for each in noises),
        max(each.repeats for each in noises),
    )


def sum_releases(metric: Metric, releases: Iterable[Release]) -> list[TallySum]:
    """One sum for each generation and kind of tally. The last release's generations come first."""
    sums: dict[tuple[int, object], TallySum] = {}
    windows: dict[tuple[int, str | None], list[int]] = defaultdict(list)
    cap = metric.max_reports_per_client
    order: dict[int, None] = {}
    for release in releases:
        segments, live = release.segments or ("",), []
        for part in release.by_generation():
            live.append(fingerprint := part.fingerprint)
            if (own := sums.get((fingerprint, part.tally))) is None:
                mechanism = metric.generations[fingerprint].mechanism
                if mechanism.tally_kind != part.tally:  # a copy works all its constants out again
                    mechanism = mechanism.with_tally(part.tally)
                own = sums[fingerprint, part.tally] = TallySum(
                    mechanism, max_reports_per_client=cap
                )
            own.sensitivity += part.sensitivity
            own.noise_scale = max(own.noise_scale, part.noise_scale)
            own.add_window(segments, part.cells, TallyNoise.of(part.noise), part.cover_variance)
            for name in (None, *segments):
                windows[fingerprint, name].append(release.window)
        order = dict.fromkeys(live) | order

    def repeats(summed: TallySum, segment: str | None) -> int:
        """A client's remembered noise is the same in all of a generation's windows."""
        starts = windows[summed.mechanism.fingerprint, segment]
        span = (max(starts) - min(starts)) // metric.windows.length + 1
        return summed.sampling.repeats(len(starts), span)

    for own in sums.values():
        own.repeats = repeats(own, None)
        own.noises = {
            segment: TallyNoise(noise.variance, noise.largest_draw, repeats(own, segment))
            for segment, noise in own.noises.items()
        }
    return [own for wanted in order for key, own in sums.items() if key[0] == wanted]


def exact_sums(metric: RecordedMetric, tally: Tally) -> list[TallySum]:
    """One sum for each generation in a window's exact tally."""
    metric = metric.at(tally.window)
    noise, sums = TallyNoise(repeats=metric.max_reports_per_client), []
    parts = split_cells(tally.cells, [each.shape for each in metric.mechanisms])
    for mechanism, part in zip(metric.mechanisms, parts, strict=True):
        sums.append(TallySum(mechanism, max_reports_per_client=metric.max_reports_per_client))
        cover = tally.cover.get(mechanism.fingerprint, ())
        sums[-1].add_window(metric.segments or ("",), part, noise, cover)
    return sums


def by_generation(sums: Iterable[TallySum]) -> list[list[TallySum]]:
    """The sums of each generation, which differ only in their kind of tally."""
    groups: dict[int, list[TallySum]] = {}
    for each in sums:
        groups.setdefault(each.mechanism.fingerprint, []).append(each)
    return list(groups.values())


def named_like(values: Sequence[str], own: Mechanism, current: Mechanism) -> Sequence[str]:
    """A table's values with their fields in the current generation's order, if it has the same."""
    mine, wanted = own.field_names, current.field_names
    if mine == wanted or set(mine) != set(wanted):
        return values
    return [JOINER.join(value.split(JOINER)[mine.index(e)] for e in wanted) for value in values]
