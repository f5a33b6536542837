"""The two ways to sum reports of local hashing into a table with a cell for each answer.

In the plain tally a report adds 1 to its cell, and the number of reports is the sum of all cells.
In the counted tally it adds the kind's size to its cell, and 1 to a last cell that counts reports.
"""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.response import HashedResponse
from hushtally.mechanisms.parts.tally_kinds import COUNTED, PLAIN, SIZES, TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TallyRule


@dataclass(frozen=True)
class BucketTally(TallyRule):
    """A table whose last axis is the bucket, and whose other axes together are the cohort."""

    table: tuple[int, ...]
    kind: TallyKind

    @property
    def _has_count(self) -> bool:
        return self.kind.name == COUNTED

    @property
    def shape(self) -> tuple[int, ...]:
        return (math.prod(self.table) + 1,) if self._has_count else self.table

    @property
    def sensitivities(self) -> tuple[int, int]:
        return (self.kind.size + 1, self.kind.size**2 + 1) if self._has_count else (1, 1)

    def add(self, payloads: Payloads, cells: Ints) -> None:
        position = payloads.cohort.astype(np.int64) * self.table[-1] + payloads.index
        if self._has_count:
            np.add.at(cells, position, self.kind.size)
            cells[-1] += len(payloads)
        elif cells.flags.c_contiguous:  # a flat view, with which `at` is ten times as fast
            np.add.at(cells.reshape(-1), position, 1)
        else:
            np.add.at(cells, np.unravel_index(position, self.table), 1)


def bucket_tally_errors(
    response: HashedResponse, goal: TallyGoal, levels: int = 1
) -> dict[TallyKind, float]:
    """The error of each kind, for a count that is read from the clients at one of the levels."""
    chance = 1 / response.buckets
    weight = levels * (1 - chance) / (response.bucket_response.truth - chance) ** 2
    local, read = goal.reports * chance * weight, levels * response.cohorts * weight
    cell = goal.cell_variance(1, 1)
    errors = {PLAIN: goal.error(local + read * cell, cell * levels * response.cohorts / chance)}
    has_room = levels * response.cohorts * response.buckets < goal.most_cells
    for size in SIZES if has_room else ():
        cell = goal.cell_variance(size + 1, size**2 + 1)
        errors[TallyKind(COUNTED, size)] = goal.error(local + read * cell / size**2, cell)
    return errors
