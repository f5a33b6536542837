"""Noisy tallies, added up wherever their cells mean the same."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.config.model import Metric
from hushtally.estimators.estimate import TallyNoise
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.release import Release


@dataclass
class TallySum:
    """Tallies of one mechanism and kind. Both mappings are by segment, or by "" without any."""

    mechanism: Mechanism
    cells: dict[str, Ints] = field(default_factory=dict)
    noises: dict[str, TallyNoise] = field(default_factory=dict)

    def add(self, segment: str, cells: Ints, noise: TallyNoise) -> None:
        known = self.cells.get(segment)
        self.cells[segment] = cells if known is None else np.add(known, cells, dtype=np.int64)
        self.noises[segment] = add_noises([noise, self.noises.get(segment, TallyNoise())])


def add_noises(noises: Sequence[TallyNoise]) -> TallyNoise:
    return TallyNoise(
        sum(each.variance for each in noises),
        max(each.largest_draw for each in noises),
        max(each.repeats for each in noises),
    )


def sum_releases(metric: Metric, releases: Iterable[Release]) -> list[TallySum]:
    """One sum for each generation and kind of tally among the releases."""
    sums: dict[object, TallySum] = {}
    repeats: dict[str, int] = {}
    for release in releases:
        segments = release.segments or ("",)
        for part in release.by_generation():
            fingerprint = metric.fingerprint_of(part.fingerprint)
            mechanism = metric.generations[fingerprint].mechanism.with_tally(part.tally)
            own = sums.setdefault((fingerprint, part.tally), TallySum(mechanism))
            for segment, cells in zip(segments, part.cells, strict=True):
                own.add(segment, cells, TallyNoise.of(part.noise))
        for segment in segments:
            repeats[segment] = repeats.get(segment, 0) + metric.max_reports_per_client
    # A client's remembered noise is the same in all of them.
    for own in sums.values():
        own.noises = {key: replace(each, repeats=repeats[key]) for key, each in own.noises.items()}
    return list(sums.values())
