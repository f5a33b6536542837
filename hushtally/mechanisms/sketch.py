"""What Apple's two sketches share: the hashed rows, and the choice of where the noise goes."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_listed, check_range
from hushtally.base.hashing import Keys, buckets_of, keys_of
from hushtally.mechanisms.interface import LocallyPrivate
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.list_tallies import HashedList, ListTally
from hushtally.mechanisms.parts.payloads import Groups, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick
from hushtally.mechanisms.parts.tally_kinds import LIST, PLAIN, TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TalliedByRule, TallyRule


@dataclass(frozen=True)
class ColumnWeights:
    """How to count the reports that hash to a column, when each gives every column a sign.

    The estimate is `sign_weight` times the sum of the column's signs, plus `count_weight` times
    the number of reports. The weights decide which tally takes less release noise.
    """

    sign_weight: float
    count_weight: float


@dataclass(frozen=True, kw_only=True)
class Sketch(TalliedByRule, LocallyPrivate):
    """A report hashes the value to a column of one random row, and gives each column a sign.

    The tally is either the sketch's cells or each candidate's sum of signs, with the number of
    reports. The metric's `tally` chooses between them.
    """

    columns: int
    rows: int
    candidates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.columns, "columns", 2, 1 << 20)
        # With fewer rows, a collision with a large value is too rare and too big for an interval.
        check_range(self.rows, "rows", 16, 1 << 20)
        check_listed(self.candidates, "candidates", at_least=0)

    @property
    @abstractmethod
    def weights(self) -> ColumnWeights:
        """How a column's count follows from its signs."""

    @property
    @abstractmethod
    def cell_tally(self) -> TallyRule:
        """The tally of the sketch's cells."""

    @property
    @abstractmethod
    def cells_read(self) -> int:
        """How many cells one estimate collects the noise of."""

    @property
    @abstractmethod
    def rates(self) -> BitRates:
        """How often a report gives +1 to another column, and to that of its value."""

    @abstractmethod
    def row_signs(self, payloads: Payloads, groups: Groups) -> Ints:
        """For the reports of each of these rows, the sum of their signs at each column."""

    @abstractmethod
    def randomize(self, row: Ints, column: Ints, coins: Coins) -> Payloads:
        """One report for each client, whose value hashes to this column of this row."""

    @property
    def tally_kind(self) -> TallyKind:
        return self.chosen_tally or TallyKind(LIST)  # until one is chosen, one that always fits

    @property
    def tallies_candidates(self) -> bool:
        """Whether the tally holds the candidates' sums instead of the sketch's cells."""
        return self.tally_kind.fixes_list

    @property
    def gain(self) -> float:
        """The factor that corrects a count for the reports that hash to its column by chance."""
        return self.columns / (self.columns - 1)

    @property
    def total_weight(self) -> float:
        """The weight of the number of reports in a candidate's count."""
        return self.gain * (self.weights.count_weight - 1 / self.columns)

    @property
    def candidate_noise_factor(self) -> float:
        """A count's release variance over one cell's, with the tally of candidates."""
        return (self.gain * self.weights.sign_weight) ** 2 + self.total_weight**2

    @property
    def cell_noise_factor(self) -> float:
        """A count's release variance over one cell's, with the tally of cells."""
        return self.gain * self.weights.sign_weight**2 * self.cells_read

    @property
    def _rule(self) -> TallyRule:
        if self.tallies_candidates:
            return ListTally(self.hashed_list, self._count_step, self.row_signs)
        return self.cell_tally

    @property
    def _count_step(self) -> int:
        """What a report adds to a list's last cell. A list without a size adds 1."""
        return self.tally_kind.size or 1

    @property
    def hashed_list(self) -> HashedList:
        return HashedList(
            candidates=len(self.candidates),
            cohorts=self.rows,
            columns=self.columns,
            rates=self.rates,
            positions=lambda rows, some: self.columns_of(rows, some)[..., None],
        )

    def columns_of(self, rows: Ints, candidates: slice) -> Ints:
        """For each of these rows, the column of each of these candidates."""
        return buckets_of(self.candidate_keys[candidates], rows[:, None], self.columns)

    def least_noise_tally(self, goal: TallyGoal) -> TallyKind:
        if not self.candidates:  # as in a collector, which tallies nothing
            return TallyKind(LIST)
        hashed, cells_fit = self.hashed_list, math.prod(self.cell_tally.shape) <= goal.most_cells
        # A sketch that is too large has only the list, which the ledger admits or refuses.
        errors = hashed.errors(goal if cells_fit else replace(goal, may_fix_list=True))
        if cells_fit:
            cell = goal.cell_variance(*self.cell_tally.sensitivities)
            local = goal.reports * hashed.report_variance() / hashed.signal**2
            total = cell * math.prod(self.cell_tally.shape[:-1])
            errors = {PLAIN: goal.error(local + cell * self.cell_noise_factor, total)} | errors
        return min(errors, key=errors.__getitem__, default=TallyKind(LIST))

    @cached_property
    def candidate_keys(self) -> Keys:
        """The candidates' hash keys, computed once."""
        return keys_of(self.candidates)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        row = pick(coins.fresh(len(held)), self.rows)
        return self.randomize(row, buckets_of(keys_of(values)[held], row, self.columns), coins)
