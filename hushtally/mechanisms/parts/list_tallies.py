"""The tally of a declared list: a cell for each candidate's support, and a count of reports.

A report gives a score to each column of its cohort. A candidate's cell gets the scores of the
columns that it hashes to, and the last cell gets the kind's size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.payloads import Groups, Payloads
from hushtally.mechanisms.parts.tally_kinds import LIST, SIZES, TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TallyRule

_CELLS_PER_STEP = 1 << 19
_HASHES_PER_STEP = 1 << 15  # so that the hashing stays in the cache
_BUFFER_SIZE = 1024  # NumPy broadcasts twice as fast over rows that are longer than its buffer
# The limits of a joint fit of all candidates.
_MOST_SOLVED, _MOST_POSITIONS, _MOST_PAIRS = 3000, 1 << 23, 1 << 29
_ASSUMED_CONCENTRATION = 0.1  # the sum of the values' squared shares


@dataclass(frozen=True, kw_only=True)
class HashedList:
    """How a mechanism's reports support its candidates: all that the errors of a list depend on."""

    candidates: int
    cohorts: int
    columns: int
    hashes: int = 1
    rates: BitRates  # of supporting a column that the client's value does not hash to, and does
    # A report supports one column, and scores 1 or 0. Otherwise it gives each column +1 or -1.
    is_one_hot: bool = False
    # For these cohorts and candidates, a new array of the columns by cohort, candidate and hash.
    positions: Callable[[Ints, slice], Ints]

    @property
    def density(self) -> float:
        """The chance that a value hashes to a given column."""
        return 1 - (1 - 1 / self.columns) ** self.hashes

    @property
    def signal(self) -> float:
        """What a holder adds to its candidate's corrected score, beyond chance."""
        return self.hashes * (1 - self.density)

    @property
    def cell_weight(self) -> float:
        """The weight of a candidate's cell in its corrected score."""
        return (1 if self.is_one_hot else 1 / 2) / self.rates.gap

    @property
    def total_weight(self) -> float:
        """The weight of the number of reports in a corrected score."""
        offset = (0 if self.is_one_hot else 1 / 2) - self.rates.when_clear
        return self.hashes * (offset / self.rates.gap - self.density)

    def report_variance(self, repeats: int = 1) -> float:
        """What a report of another value adds to the variance of a corrected score."""
        chance = repeats * self.density * (1 - self.density)
        return self.hashes * (self.rates.variance(self.density, repeats) + chance)

    @property
    def freedom(self) -> int:
        """The independent cells that values collide in."""
        return self.cohorts * (self.columns - 1)

    @property
    def is_solved(self) -> bool:
        """Whether collisions between candidates are taken out, and not only allowed for."""
        per_cohort = self.candidates * self.hashes
        return (
            self.candidates <= min(_MOST_SOLVED, self.freedom / 2)
            and self.cohorts * per_cohort <= _MOST_POSITIONS
            and self.cohorts * per_cohort**2 / self.columns <= _MOST_PAIRS
        )

    def variances(self, reports: float, cell_variance: float, size: int) -> tuple[float, float]:
        """The local and the release variance to expect in the count of a rare value."""
        # These are the mean diagonals of a random Gram matrix's inverse, and of its square.
        inflation = 1 / (1 - self.candidates / self.freedom) if self.is_solved else 1
        weights = self.cell_weight**2 + (self.total_weight / size) ** 2
        return (
            reports * self.report_variance() * inflation / self.signal**2,
            cell_variance * weights * inflation**3 / self.signal**2,
        )

    def errors(self, goal: TallyGoal) -> dict[TallyKind, float]:
        """The error of a list of each size. Empty if a list is ruled out."""
        # With few cohorts, some candidates could have the same columns in all of them.
        alike = self.candidates**2 * self.density**self.cohorts
        if not (goal.may_fix_list and self.candidates) or alike > 1e-6:
            return {}
        moved = self._fullest_cell() if self.is_one_hot else self.candidates
        collisions = (
            0 if self.is_solved else _ASSUMED_CONCENTRATION * goal.reports**2 / self.freedom
        )
        errors = {}
        for size in SIZES:
            cell = goal.cell_variance(moved * self.hashes + size, moved * self.hashes**2 + size**2)
            variance = sum(self.variances(goal.reports, cell, size)) + collisions
            errors[TallyKind(LIST, size)] = goal.error(variance, cell / size**2)
        return errors

    def _fullest_cell(self) -> float:
        """About the most candidates in any cell, without hashing them. No noise is scaled to it."""
        mean, exponent = self.candidates / self.columns, math.log(self.cohorts * self.columns)
        return min(mean + math.sqrt(2 * mean * exponent) + exponent / 6, self.candidates)


@dataclass(frozen=True)
class ListTally(TallyRule):
    """A cell for each candidate, and a last one to which each report adds `size`."""

    hashed: HashedList
    size: int
    scores: Callable[[Payloads, Groups], Ints]  # the summed scores by group and column
    # The most candidates whose cells one report can move, if not all. It is costly to work out.
    most_supported: Callable[[], int] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.hashed.candidates + 1,)

    @property
    def sensitivities(self) -> tuple[int, int]:
        moved = self.most_supported() if self.most_supported else self.hashed.candidates
        hashes = self.hashed.hashes  # a candidate's cell gets one score for each
        return moved * hashes + self.size, moved * hashes**2 + self.size**2

    @property
    def reports_per_tally(self) -> int:
        """So many reports that hashing the list for every cohort costs each about one hash."""
        return self.hashed.cohorts * self.hashed.candidates * self.hashed.hashes

    def add(self, payloads: Payloads, cells: Ints) -> None:
        """Sums the reports by cohort first, and then hashes the list once."""
        hashed = self.hashed
        widest = max(hashed.columns, min(hashed.candidates * hashed.hashes, _HASHES_PER_STEP))
        step = max(_CELLS_PER_STEP // widest, 1)
        for groups in payloads.by_cohort().split(step):
            table = self.scores(payloads, groups)
            with np.errstate():  # which puts the size back
                np.setbufsize(_BUFFER_SIZE)
                self._project(table, groups, cells[:-1])
        cells[-1] += self.size * len(payloads)

    def _project(self, table: Ints, groups: Groups, cells: Ints) -> None:
        """Adds to each candidate's cell the scores of its columns in each row of the table."""
        hashed = self.hashed
        across = max(min(hashed.candidates, _HASHES_PER_STEP // hashed.hashes), 1)
        down = _HASHES_PER_STEP // (across * hashed.hashes)
        # No report scores more than 1 in a column, so this type holds any sum of scores.
        kind = np.min_scalar_type(-len(groups.order) - 1)
        table = np.ascontiguousarray(table, kind)
        starts = table.shape[1] * np.arange(min(down, len(groups)))[:, None, None]
        for left in range(0, hashed.candidates, across):
            some = slice(left, left + across)
            found = np.empty((len(groups), len(cells[some]), hashed.hashes), kind)
            for top in range(0, len(groups), down):
                rows = slice(top, top + down)
                columns = hashed.positions(groups.cohorts[rows], some)
                if down > 1:
                    columns += starts[: len(columns)]
                table[rows].take(columns, out=found[rows], mode="clip")  # quicker than a check
            cells[some] += found.sum(axis=0, dtype=kind).sum(axis=1)
