"""The randomized part of many reports of one metric, as columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hushtally.base.arrays import Bools, Bytes, Ints

NO_INDEX = -1  # fills the end of a row of `indexes` that is shorter than the longest
_LOW_BIT_OF_EACH_BYTE = np.uint64(0x0101010101010101)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The reports that a mechanism accepts. A field that it does not use must be unset."""

    cohorts: int = 1  # `cohort` is below this
    positions: int = 1  # `index` is below this
    bits: int = 0  # `bits` holds this many, padded with zeros to whole bytes
    samples: int = 0  # `indexes` holds this many distinct numbers,
    sampled_from: int = 0  # each below this
    ascending: bool = False  # and in ascending order, since their order could show which is true
    # Each cohort's own `samples` and `sampled_from`, if they differ. Those above are the largest.
    by_cohort: tuple[tuple[int, int], ...] = ()

    @property
    def bytes(self) -> int:
        return (self.bits + 7) // 8

    def samples_in(self, cohort: Ints | int) -> Ints | int:
        """How many indexes a report of each of these cohorts holds."""
        if not self.by_cohort:
            return self.samples
        return np.take([samples for samples, _ in self.by_cohort], cohort, mode="clip")

    def sampled_from_in(self, cohort: Ints | int) -> Ints | int:
        """What the indexes in each of these cohorts are below."""
        if not self.by_cohort:
            return self.sampled_from
        return np.take([limit for _, limit in self.by_cohort], cohort, mode="clip")


def padded_rows(indexes: Ints, counts: Ints, width: int) -> Ints:
    """Deals the indexes out to rows, so many to each, and fills the rows up with NO_INDEX."""
    if (counts == width).all():
        return indexes.reshape(len(counts), width)
    rows = np.full((len(counts), width), NO_INDEX, np.int64)
    rows[np.arange(width) < counts[:, None]] = indexes
    return rows


@dataclass(frozen=True)
class Payloads:
    """The randomized fields of many reports, with one row for each report."""

    cohort: Ints
    index: Ints
    bits: Bytes
    indexes: Ints

    @classmethod
    def of(
        cls,
        count: int,
        *,
        cohort: Ints | None = None,
        index: Ints | None = None,
        bits: Bools | None = None,
        indexes: Ints | None = None,
    ) -> Self:
        """Packs the bits and leaves the other fields unset."""
        unset = np.zeros(count, np.int64)
        if bits is None:
            bits = np.zeros((count, 0), np.bool_)
        return cls(
            unset if cohort is None else cohort,
            unset if index is None else index,
            np.packbits(bits, axis=1, bitorder="little"),
            np.zeros((count, 0), np.int64) if indexes is None else indexes,
        )

    def __len__(self) -> int:
        return len(self.cohort)

    def take(self, rows: Ints | Bools | slice) -> "Payloads":
        """Only these reports."""
        return Payloads(self.cohort[rows], self.index[rows], self.bits[rows], self.indexes[rows])

    def sent_indexes(self) -> tuple[Ints, Ints]:
        """The indexes of all reports without the padding, and how many each report has."""
        is_sent = self.indexes != NO_INDEX
        return self.indexes[is_sent], is_sent.sum(axis=1)

    def unpacked(self, bits: int) -> Bytes:
        """Each report's first `bits` bits, as zeros and ones."""
        return np.unpackbits(self.bits, axis=1, count=bits, bitorder="little")

    def add_signs(self, cells: Ints) -> None:
        """Adds each report to its cohort's row: its bits as +1 and -1, then a count of one."""
        cohorts, bits = cells.shape[0], cells.shape[1] - 1
        counts = np.bincount(self.cohort, minlength=cohorts)
        cells[:, -1] += counts
        if not len(self):
            return
        order = np.argsort(self.cohort.astype(np.min_scalar_type(cohorts)), kind="stable")
        rows = self.bits.take(order, axis=0)
        if spare := -rows.shape[1] % 8:
            rows = np.pad(rows, ((0, 0), (0, spare)))
        # Each byte of a word counts one bit, over runs of one cohort too short to overflow it.
        words, present = rows.view("<u8"), np.flatnonzero(counts)
        firsts = (np.cumsum(counts) - counts)[present]
        runs = np.union1d(firsts, np.arange(0, len(self), 255))
        sums = [np.add.reduceat((words >> bit) & _LOW_BIT_OF_EACH_BYTE, runs) for bit in range(8)]
        ones = np.stack([each.astype("<u8").view(np.uint8) for each in sums], axis=2)
        by_run = ones.reshape(len(runs), -1)[:, :bits]
        by_cohort = np.add.reduceat(by_run, np.searchsorted(runs, firsts), dtype=np.int64)
        cells[present, :-1] += 2 * by_cohort - counts[present, None]
