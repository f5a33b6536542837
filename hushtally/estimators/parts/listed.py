"""The estimator of a declared list's tally, for local hashing, RAPPOR and the sketches.

A candidate's corrected score has the mean `signal` times its count, plus its collisions. Those
with other candidates are known from the hashes, and are solved for. Those with unlisted values
cannot be seen in this tally, so the variances allow for the worst: that one value has them all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.collisions import Collisions
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.parts.bit_counts import BitCounts
from hushtally.estimators.plausibility import Sum, is_outside
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts.list_tallies import HashedList
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.sketch import Sketch

_RIDGE = 1e-9  # keeps the matrix invertible whatever the hashes are
_IMPLAUSIBLE = 12  # standard errors, which one Laplace draw exceeds twice in 100 million times
TOO_MUCH_IN_ALL = "the candidates together have more support than the reports can give"


@dataclass(frozen=True, kw_only=True)
class Weights:
    """What sums of corrected scores, one sum for each entry, make of the scores' noise."""

    sums: Floats  # of the weights
    squares: Floats  # the sum of the squared weights
    local: Floats  # the factor on a score's local variance, with the scores' correlations
    collisions: Floats  # the same for the variance of their collisions
    largest: Floats


class Unsolved:
    """Reads each count from its own score. The last entry of the weights is the sum of all."""

    def __init__(self, hashed: HashedList) -> None:
        self._hashed = hashed
        terms, weight = np.append(np.ones(hashed.candidates), hashed.candidates), 1 / hashed.signal
        shared = 0 if hashed.is_one_hot else hashed.hashes / hashed.columns
        self.weights = Weights(
            sums=terms * weight,
            squares=terms * weight**2,
            local=terms * (1 + (terms - 1) * shared) * weight**2,
            collisions=terms * weight**2,
            largest=np.full(len(terms), weight),
        )

    def counts(self, scores: Floats) -> Floats:
        return scores / self._hashed.signal

    def overlaps(self, counts: Floats) -> tuple[Floats, Floats]:
        """For each candidate, how often these reports set its columns, and the variance of that."""
        hashed, others = self._hashed, counts.sum() - counts
        by_chance = others * hashed.hashes * hashed.density
        return hashed.hashes * counts + by_chance, by_chance * (1 - hashed.density)


class Solved:
    """The same, through the inverse of the matrix of the candidates' collisions."""

    def __init__(self, hashed: HashedList) -> None:
        from scipy import sparse  # SciPy is slow to import

        self._hashed, size = hashed, hashed.candidates
        cohorts = np.arange(hashed.cohorts)
        columns = hashed.positions(cohorts, slice(None))
        cells = (columns + hashed.columns * cohorts[:, None, None]).swapaxes(0, 1)
        used, cell = np.unique(cells.ravel(), return_inverse=True)
        owners = np.repeat(np.arange(size), hashed.cohorts * hashed.hashes)
        # Two hashes that coincide read their column twice, but set it once.
        reads = sparse.csr_array((np.ones(len(cell)), (owners, cell)), (size, len(used)))
        self._overlap = (reads @ reads.sign().T).toarray() / hashed.cohorts
        gram = self._overlap if hashed.hashes == 1 else (reads @ reads.T).toarray() / hashed.cohorts
        chance = hashed.hashes * hashed.density
        self._inverse = np.linalg.inv(self._overlap - chance + _RIDGE * np.eye(size))
        rows = np.vstack([self._inverse, self._inverse.sum(axis=0)])
        sums, local = rows.sum(axis=1), np.einsum("ij,ij->i", rows @ gram, rows) / hashed.hashes
        centred = (local - sums**2 * hashed.hashes / hashed.columns) / (1 - 1 / hashed.columns)
        self.weights = Weights(
            sums=sums,
            squares=np.einsum("ij,ij->i", rows, rows),
            local=(centred if hashed.is_one_hot else local).clip(0),
            collisions=centred.clip(0),
            largest=abs(rows).max(axis=1),
        )

    def counts(self, scores: Floats) -> Floats:
        return self._inverse @ scores

    def overlaps(self, counts: Floats) -> tuple[Floats, Floats]:
        mean = self._overlap @ counts
        return mean, (mean - self._overlap**2 @ counts / self._hashed.hashes).clip(0)


class ListEstimator(Estimator[LocalHashing | Rappor | Sketch]):
    """Counts each candidate from its own cell, less its collisions with the others."""

    @cached_property
    def _hashed(self) -> HashedList:
        return self.mechanism.hashed_list

    @property
    def _size(self) -> int:
        return self.mechanism.tally_kind.size

    @cached_property
    def _reader(self) -> Solved | Unsolved:
        return Solved(self._hashed) if self._hashed.is_solved else Unsolved(self._hashed)

    def _repeats(self, repeats: int) -> int:
        """Only a RAPPOR client keeps its cohort and its noise."""
        return repeats if isinstance(self.mechanism, Rappor) else 1

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        hashed, weights = self._hashed, self._reader.weights
        total = float(cells[-1]) / self._size
        reports = max(total, 0)
        raw = self._reader.counts(hashed.cell_weight * cells[:-1] + hashed.total_weight * total)
        # The last entry of each variance is that of the unlisted count, the total less all others.
        on_total = hashed.total_weight * weights.sums / self._size
        on_total[-1] -= 1 / self._size
        release = noise.variance * (hashed.cell_weight**2 * weights.squares + on_total**2)
        repeats = self._repeats(noise.repeats)
        typical = weights.local * reports * hashed.report_variance(repeats)
        large = np.where(raw > 3 * np.sqrt(typical + release)[:-1], raw, 0).clip(0, reports)
        large *= reports / max(large.sum(), reports, 1e-9)

        bound = Collisions.bounded(
            raw,
            (typical + release)[:-1],
            total,
            hashed.cohorts * hashed.hashes,
            hashed.density,
            is_solved=hashed.is_solved,
        )
        collisions = np.append(bound.variance, np.max(bound.variance)) * self._collision_gain
        per_score = self._score_variances(reports, large, repeats)
        local = weights.local * np.append(per_score, per_score.mean()) + collisions
        # A large count's own holders are in that already, and a small one's are not.
        holder = self._holder_variance
        absent = np.maximum(local[:-1] - large * holder, collisions[:-1] + typical[:-1] / 4)
        held = np.where(large > 0, 0, raw.clip(0, reports)) * holder
        return Estimate(
            values=self.listed,
            total=total,
            raw=raw,
            local_variance=(local[:-1] + held).clip(0),
            absent_variance=absent,
            release_variance=release[:-1],
            largest_weight=np.maximum(abs(hashed.cell_weight) * weights.largest, abs(on_total))[
                :-1
            ],
            skew=self._skew(repeats),
            collisions=Collisions(
                collisions[:-1], bound.jump * weights.largest[:-1] * hashed.signal
            ),
            unlisted=(total - float(raw.sum()), float(local[-1] + release[-1])),
            total_covariance=noise.variance * on_total[:-1] / self._size,
        )

    def _score_variances(self, reports: float, large: Floats, repeats: int) -> Floats:
        """The local variance of each corrected score, given the counts that stand out."""
        hashed, known = self._hashed, float(large.sum())
        clear, held = (hashed.rates.variance(share, repeats) for share in (0.0, 1.0))
        mean, spread = self._reader.overlaps(large)
        from_large = known * hashed.hashes * clear + mean * (held - clear) + repeats * spread
        return max(reports - known, 0) * hashed.report_variance(repeats) + from_large

    @property
    def _holder_variance(self) -> float:
        hashed = self._hashed
        own = hashed.hashes * hashed.rates.variance(1.0)
        return (own - hashed.report_variance()) / hashed.signal**2

    @property
    def _collision_gain(self) -> Floats:
        """How much the solving multiplies the variance of collisions with unlisted values."""
        return self._reader.weights.collisions * self._hashed.signal**2

    def _skew(self, repeats: int) -> float:
        return BitCounts(self._hashed.rates).skew(repeats) / self._hashed.signal

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        hashed, size = self._hashed, self._size
        noise = replace(noise, repeats=self._repeats(noise.repeats))
        reports = Sum(amount=cells[-1] / size, squares=1 / size**2, weight=1 / size)
        support = Sum(amount=plausibility.extremes(cells[:-1]))
        if not hashed.is_one_hot:  # the share of its columns that each report supports
            signs = support.amount / hashed.hashes
            support = plausibility.ones_of(signs, reports.amount)
        if is_outside(support, reports, (hashed.rates.when_clear, hashed.rates.when_set), noise):
            yield plausibility.ONE_ANSWER
        rest, variance = estimate.unlisted or (0, 0)
        # An unlisted value's collisions may hide it altogether, and a handful of reports is lumpy.
        variance += estimate.total**2 * self._collision_gain[-1] / hashed.freedom
        lump = noise.repeats * self.mechanism.sensitivity * abs(hashed.cell_weight) / hashed.signal
        if -rest > _IMPLAUSIBLE * (math.sqrt(variance) + 2 * lump):
            yield TOO_MUCH_IN_ALL

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        return self._hashed.variances(reports, cell_variance, self._size)

    def error_profile(self, repeats: int) -> ErrorProfile:
        hashed = self._hashed
        return ErrorProfile(
            holder_variance=self._holder_variance,
            largest_weight=max(abs(hashed.cell_weight), abs(hashed.total_weight) / self._size)
            / hashed.signal,
            skew=self._skew(self._repeats(repeats)),
            repetition=hashed.report_variance(self._repeats(repeats)) / hashed.report_variance(),
            hash_freedom=0 if hashed.is_solved else hashed.freedom,
            fits_collisions=hashed.is_solved,
            assumption="The error is for a list that has every common value. Others add to it.",
        )

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance / self._size**2

    def decoding_cost(self) -> DecodingCost:
        hashed, cost = self._hashed, super().decoding_cost()
        cost = replace(cost, cure="list fewer `candidates`")
        if not hashed.is_solved:
            return cost
        size, per_cohort = hashed.candidates, hashed.candidates * hashed.hashes
        entries = hashed.cohorts * per_cohort
        pairs = entries * per_cohort / hashed.columns
        return replace(
            cost,
            memory=cost.memory + 100 * entries + 64 * size**2,
            seconds=0.05 + 3e-6 * entries + 3e-8 * pairs + 3e-10 * size**3 + 2e-7 * size**2,
            part_seconds=cost.seconds + 2e-8 * size**2,
        )
