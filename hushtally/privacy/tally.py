"""Valid reports and their exact sums. Neither has noise, so both are for the operator only."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints, group_rows, narrowed, split_cells
from hushtally.config.model import Config, Metric
from hushtally.mechanisms.parts.payloads import Payloads


@dataclass(frozen=True)
class Reports:
    """Valid reports of one metric, generation and window, as columns."""

    metric: str
    window: int
    segment: Ints  # positions in the `segments` that the metric has in this window
    payloads: Payloads
    fingerprint: int  # of their generation

    def __len__(self) -> int:
        return len(self.segment)


@dataclass(frozen=True)
class Tally:
    """The exact sums of one metric and window. The cells' first axis runs over segments."""

    metric: str
    window: int
    cells: Ints
    follows: int | None = None  # in a stream, the metric's window that closed just before


@dataclass(frozen=True)
class PartialTally:
    """Part of a tally, packed for a shuffle."""

    metric: str
    window: int
    positions: Ints | slice  # in the flattened cells
    amounts: Ints

    @classmethod
    def empty(cls, metric: str, window: int) -> "PartialTally":
        return cls(metric, window, slice(0), np.zeros(0, np.int8))

    @classmethod
    def of(cls, tally: Tally) -> "PartialTally":
        flat = tally.cells.ravel()
        positions: Ints | slice = slice(None)
        if np.count_nonzero(flat) < len(flat) / 5:
            positions = np.flatnonzero(flat).astype(np.int32)
        return cls(tally.metric, tally.window, positions, narrowed(flat[positions]))


def add_up(metric: Metric, window: int, parts: Iterable[PartialTally]) -> Tally:
    """Adds the parts of one window into its tally. Without parts, every cell is zero."""
    cells = np.zeros(metric.at(window).shape, np.int64)
    for part in parts:
        cells.reshape(-1)[part.positions] += part.amounts
    return Tally(metric.name, window, cells)


class Tallier:
    """Sums valid reports by metric and window. A report adds to one segment of one window."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tallies: dict[tuple[str, int], Ints] = {}
        self.cells_held = 0

    def add(self, reports: Reports) -> None:
        metric = self._config.metrics[reports.metric].at(reports.window)
        key = (reports.metric, reports.window)
        if key not in self._tallies:
            self._tallies[key] = np.zeros(metric.shape, np.int64)
            self.cells_held += self._tallies[key].size
        parts = split_cells(self._tallies[key], [each.shape for each in metric.mechanisms])
        part = parts[list(metric.generations).index(reports.fingerprint)]
        mechanism = metric.generations[reports.fingerprint].mechanism
        for segment, rows in group_rows(reports.segment):
            mechanism.tally(reports.payloads.take(rows), part[segment])

    @property
    def windows_held(self) -> int:
        return len(self._tallies)

    def drain(self) -> Iterator[PartialTally]:
        """Yields the sums so far and forgets them, so that no report is counted twice."""
        self.cells_held = 0
        while self._tallies:
            key, cells = self._tallies.popitem()
            yield PartialTally.of(Tally(*key, cells))
