"""What Apple's two sketches share: the hashed rows, and the choice of where the noise goes."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.hashing import Keys, buckets_of, keys_of
from hushtally.estimators.estimate import Estimate, Noise, Traits
from hushtally.estimators.hashed import read_table
from hushtally.mechanisms.interface import (
    LocallyPrivate,
    Parameter,
    check_choice,
    check_listed,
    check_range,
)
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick

_SIGNS_PER_STEP = 1 << 16


@dataclass(frozen=True)
class Support:
    """A report gives each column of its row a sign.

    The number of reports that hash to a column is estimated by `sign_weight` times the sum of its
    signs, plus `count_weight` times the number of reports.
    """

    sign_weight: float
    count_weight: float
    absent_variance: float  # for each report
    holder_variance: float  # more, for each report of the value


@dataclass(frozen=True, kw_only=True)
class Sketch(LocallyPrivate):
    """The tally is either the sketch's cells or each candidate's support, with a count."""

    server_fields = ("candidates", "noise_on")

    columns: int
    rows: int
    candidates: tuple[str, ...] = ()
    noise_on: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.columns, "columns", 2, 1 << 20)
        # With fewer rows, a collision with a large value is too rare and too big for an interval.
        check_range(self.rows, "rows", 16, 1 << 20)
        check_listed(self.candidates, "candidates", at_least=0)
        check_choice(self.noise_on, "noise_on", ("auto", "cells", "candidates"))

    @property
    @abstractmethod
    def support(self) -> Support: ...

    @property
    @abstractmethod
    def cell_shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def cell_sensitivity(self) -> int: ...

    @property
    @abstractmethod
    def cells_read(self) -> int:
        """How many cells one estimate collects the noise of."""

    @abstractmethod
    def randomize(self, row: Ints, column: Ints, coins: Coins) -> Payloads: ...

    @abstractmethod
    def supporters(self, payloads: Payloads, columns: Ints) -> Ints:
        """How many of the reports give +1 at these columns, which have a row for each report."""

    @abstractmethod
    def tally_cells(self, payloads: Payloads, cells: Ints) -> None: ...

    @abstractmethod
    def to_signs(self, cells: Floats) -> tuple[Floats, float]:
        """A new table with each row's sum of signs at each column, and the number of reports."""

    @property
    def tallies_candidates(self) -> bool:
        if self.noise_on != "auto":
            return self.noise_on == "candidates"
        # From the configuration alone, so the choice says nothing of the reports.
        on_candidates = (len(self.candidates) + 1) ** 2 * self._support_weights
        return on_candidates < self.cell_sensitivity**2 * self._cell_weights

    @property
    def _gain(self) -> float:
        return self.columns / (self.columns - 1)

    @property
    def _count_weight(self) -> float:
        return self._gain * (self.support.count_weight - 1 / self.columns)

    @property
    def _support_weights(self) -> float:
        return (self._gain * self.support.sign_weight) ** 2 + self._count_weight**2

    @property
    def _cell_weights(self) -> float:
        return self._gain * self.support.sign_weight**2 * self.cells_read

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.candidates) + 1,) if self.tallies_candidates else self.cell_shape

    @property
    def sensitivity(self) -> int:
        return len(self.candidates) + 1 if self.tallies_candidates else self.cell_sensitivity

    def tally_parameters(self) -> dict[str, Parameter]:
        if self.tallies_candidates:
            return self.parameters() | {"noise_on": "candidates", "candidates": self.candidates}
        return self.parameters() | {"noise_on": "cells"}

    @cached_property
    def _keys(self) -> Keys:
        return keys_of(self.candidates)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        row = pick(coins.fresh(len(held)), self.rows)
        return self.randomize(row, buckets_of(keys_of(values)[held], row, self.columns), coins)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        if not self.tallies_candidates:
            self.tally_cells(payloads, cells)
            return
        step = max(_SIGNS_PER_STEP // len(cells), 1)
        for first in range(0, len(payloads), step):
            some = payloads.take(slice(first, first + step))
            columns = buckets_of(self._keys, some.cohort[:, None], self.columns)
            cells[:-1] += 2 * self.supporters(some, columns) - len(some)
        cells[-1] += len(payloads)

    def estimate(self, cells: Floats, noise: Noise) -> Estimate:
        weight = self._gain * self.support.sign_weight
        if self.tallies_candidates:
            total = float(cells[-1])
            local, release = self.variances(max(total, 0), noise.variance)
            raw = weight * cells[:-1] + self._count_weight * total
            # Without the cells, collisions can only be allowed for: by the squares of large counts.
            large = np.where(raw > 3 * np.sqrt(local + release), raw, 0).clip(0, max(total, 0))
            # What the list leaves unexplained may be one value, partly hidden by its collisions.
            freedom = (self.columns - 1) * self.rows
            unlisted = (total - raw.sum()) * (1 + 2 * np.sqrt(len(raw) / freedom))
            unlisted = np.clip(unlisted, 0, max(total - large.max(initial=0), 0))
            local += (large @ large - large**2 + unlisted**2) / freedom
        else:
            signs, total = self.to_signs(cells)
            local, release = self.variances(max(total, 0), noise.variance)
            signs *= self.support.sign_weight
            raw, collisions = read_table(signs, self._keys, local + release)
            local += collisions
        shared = len(self.candidates) ** 2 * self._count_weight**2 * self.tallies_candidates
        return Estimate(
            values=self.candidates,
            total=total,
            raw=raw,
            local_variance=local + raw.clip(0, max(total, 0)) * self.support.holder_variance,
            absent_variance=local,
            release_variance=release,
            largest_weight=weight,
            skew=2 * self.support.count_weight,
        ).with_the_rest_unlisted(noise.variance * shared)

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        weights = self._support_weights if self.tallies_candidates else self._cell_weights
        return reports * self._gain**2 * self.support.absent_variance, cell_variance * weights

    def traits(self, repeats: int) -> Traits:
        return Traits(
            holder_variance=self.support.holder_variance,
            largest_weight=self._gain * self.support.sign_weight,
            skew=2 * self.support.count_weight,
            hash_freedom=self.rows * (self.columns - 1),
            fits_collisions=not self.tallies_candidates,
        )

    def total_variance(self, cell_variance: float) -> float:
        """The last cell of each row of the tally is a count."""
        return cell_variance * math.prod(self.shape[:-1])

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        rows, columns = self.rows, self.columns
        # A sketch with fewer cells than this would drown in collisions instead.
        while rows * columns >= max(2 * len(self.candidates), 2048):
            if columns > 64 and (columns >= rows or rows <= 16):
                columns //= 2
            else:
                rows //= 2
            yield {"columns": columns, "rows": rows}
