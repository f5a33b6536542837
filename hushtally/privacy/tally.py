"""Valid reports and their exact sums. Neither has noise, so both are for the operator only."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hushtally.base.arrays import Ints, group_rows, narrowed
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.backlog import Backlog
from hushtally.mechanisms.parts.payloads import Payloads

# Engines limit the size of an element, so reports and partial tallies are split well below it.
_BYTES_PER_PIECE = 8 << 20
_CELLS_PER_PART = 1 << 19  # at most 12 bytes each
_WORTH_A_PART = 256  # cells; fewer are listed together with those of other segments
# The most that waits to be tallied: in all, and for one call, which needs memory for each report.
_BYTES_WAITING, _REPORTS_PER_CALL = 128 << 20, 1 << 22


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

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns)

    @property
    def _columns(self) -> tuple[Ints, ...]:
        sent = self.payloads
        return self.segment, sent.cohort, sent.index, sent.bits, sent.indexes

    @classmethod
    def joined(cls, same: Sequence["Reports"]) -> "Reports":
        """Puts together reports of one metric, generation and window."""
        columns = zip(*(each._columns for each in same), strict=True)
        segment, *payloads = (np.concatenate(column) for column in columns)
        return replace(same[0], segment=segment, payloads=Payloads(*payloads))

    def pieces(self) -> list["Reports"]:
        """The same reports in pieces of at most 8 MiB."""
        if self.nbytes <= _BYTES_PER_PIECE:
            return [self]
        step = max(_BYTES_PER_PIECE * len(self) // self.nbytes, 1)
        cuts = (slice(first, first + step) for first in range(0, len(self), step))
        return [
            replace(self, segment=self.segment[rows], payloads=self.payloads.take(rows))
            for rows in cuts
        ]


@dataclass(frozen=True)
class Tally:
    """The exact sums of one metric and window. The cells' first axis runs over segments."""

    metric: str
    window: int
    cells: Ints
    follows: int | None = None  # in a stream, the metric's window that closed just before
    # By fingerprint, the variance of a relay's cover in each segment. Its mean is not in the cells.
    cover: Mapping[int, tuple[float, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class PartialTally:
    """Some cells of a tally, packed for a shuffle or for state. None takes more than 8 MiB."""

    metric: str
    window: int
    positions: Ints | slice  # in the flattened cells, ascending
    amounts: Ints

    @classmethod
    def empty(cls, metric: str, window: int) -> "PartialTally":
        return cls(metric, window, slice(0, 0), np.zeros(0, np.int8))

    @property
    def nbytes(self) -> int:
        listed = 0 if isinstance(self.positions, slice) else self.positions.nbytes
        return listed + self.amounts.nbytes

    @property
    def span(self) -> range:
        """From its first position to its last."""
        if isinstance(self.positions, slice):
            return range(self.positions.start, self.positions.stop)
        return range(self.positions[0], self.positions[-1] + 1)

    def add_to(self, cells: Ints, first: int = 0) -> None:
        """Adds what falls within these flattened cells, which start at position `first`."""
        end = first + len(cells)
        if isinstance(self.positions, slice):
            start = self.positions.start
            low, high = max(start, first), min(self.positions.stop, end)
            if low < high:
                cells[low - first : high - first] += self.amounts[low - start : high - start]
        else:
            within = slice(*self.positions.searchsorted(np.array([first, end], np.int32)))
            cells[self.positions[within] - first] += self.amounts[within]


def add_up(metric: RecordedMetric, window: int, parts: Iterable[PartialTally]) -> Tally:
    """Adds the parts of one window into its tally. Without parts, every cell is zero."""
    cells = np.zeros(metric.at(window).shape, np.int64)
    for part in parts:
        part.add_to(cells.reshape(-1))
    return Tally(metric.name, window, cells)


def merged(parts: Sequence[PartialTally]) -> list[PartialTally]:
    """The same sums of one window with each cell only once. It never holds the whole tally."""
    spans = [span for part in parts if (span := part.span)]
    if not spans:
        return []
    end = max(span.stop for span in spans)

    def runs() -> Iterator[tuple[int, Ints]]:
        for first in range(min(span.start for span in spans), end, _CELLS_PER_PART):
            cells = np.zeros(min(_CELLS_PER_PART, end - first), np.int64)
            for part in parts:
                part.add_to(cells, first)
            yield first, cells

    return list(_packed(parts[0].metric, parts[0].window, runs()))


def _packed(metric: str, window: int, runs: Iterable[tuple[int, Ints]]) -> Iterator[PartialTally]:
    """Packs runs of flattened cells, given in ascending order with their first positions."""
    positions: list[Ints] = []
    amounts: list[Ints] = []
    listed = 0

    def sparse_part() -> PartialTally:
        at = np.concatenate(positions).astype(np.int32)
        return PartialTally(metric, window, at, narrowed(np.concatenate(amounts)))

    for start, run in runs:
        for offset in range(0, len(run), _CELLS_PER_PART):
            first, cells = start + offset, run[offset : offset + _CELLS_PER_PART]
            filled = int(np.count_nonzero(cells))
            if filled > max(len(cells) / 5, _WORTH_A_PART):  # a position takes four bytes
                yield PartialTally(
                    metric, window, slice(first, first + len(cells)), narrowed(cells)
                )
            elif filled:
                if listed + filled > _CELLS_PER_PART:
                    yield sparse_part()
                    positions, amounts, listed = [], [], 0
                at = np.flatnonzero(cells != 0)
                positions.append(at + first)
                amounts.append(cells[at])
                listed += filled
    if listed:
        yield sparse_part()


class Tallier:
    """Sums valid reports by metric and window. A report adds to one segment of one window.

    It holds cells only for the segments and generations that have reports. Where a call of the
    mechanism's `tally` is costly, reports wait until there are enough, or memory runs short.
    """

    def __init__(self, config: RecordedConfig) -> None:
        self._config = config
        # For each window, the cells of a segment and generation by their first position.
        self._tallies: dict[WindowKey, dict[int, Ints]] = {}
        self.cells_held = 0
        self._waiting: dict[tuple[WindowKey, int], tuple[Mechanism, Backlog]] = {}
        self._bytes_waiting = 0

    def add(self, reports: Reports) -> None:
        metric = self._config.metrics[reports.metric].at(reports.window)
        key = reports.metric, reports.window
        held = self._tallies.setdefault(key, {})
        sizes = [math.prod(each.shape) for each in metric.mechanisms]
        before = sum(sizes[: list(metric.generations).index(reports.fingerprint)])
        mechanism = metric.generations[reports.fingerprint].mechanism
        for segment, rows in group_rows(reports.segment):
            first = segment * sum(sizes) + before
            if first not in held:
                held[first] = np.zeros(mechanism.shape, np.int64)
                self.cells_held += held[first].size
            if mechanism.reports_per_tally > 1:
                self._hold((key, first), mechanism, reports.payloads.take(rows))
            else:
                mechanism.tally(reports.payloads.take(rows), held[first])

    def _hold(self, place: tuple[WindowKey, int], mechanism: Mechanism, payloads: Payloads) -> None:
        if place not in self._waiting:
            self._waiting[place] = mechanism, Backlog(mechanism.layout)
        backlog = self._waiting[place][1]
        self._bytes_waiting += backlog.append(payloads)
        if len(backlog) >= min(mechanism.reports_per_tally, _REPORTS_PER_CALL):
            self._settle(place)
        while self._bytes_waiting > _BYTES_WAITING:
            self._settle(next(iter(self._waiting)))  # the oldest

    def _settle(self, place: tuple[WindowKey, int]) -> None:
        """Tallies the reports that wait for one window, segment and generation."""
        (key, first), (mechanism, backlog) = place, self._waiting.pop(place)
        self._bytes_waiting -= backlog.nbytes
        mechanism.tally(backlog.payloads(), self._tallies[key][first])

    @property
    def windows_held(self) -> int:
        return len(self._tallies)

    def drain(self) -> Iterator[PartialTally]:
        """Yields the sums so far and forgets them, so that no report is counted twice."""
        for place in list(self._waiting):
            self._settle(place)
        self.cells_held = 0
        while self._tallies:
            key, held = self._tallies.popitem()
            yield from _packed(*key, ((first, held.pop(first).ravel()) for first in sorted(held)))
