"""Noisy linear equations in counts, and what they say of each count given priors on the others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

from hushtally.base.arrays import Floats
from hushtally.estimators.cost import MOST_CACHED_COUNTS

_CELLS_PER_PIECE = 1 << 22
_ROUGH_FROM = 2048  # equations


@dataclass(frozen=True, kw_only=True)
class Equations:
    """observed = design @ counts + noise, in equal blocks that each share one noisy cell.

    The release noise in an equation is `own_weight` times a cell of its own, plus
    `shared_weight` times its block's cell. The last count is that of all unlisted values.
    """

    design: sparse.csc_array
    observed: Floats
    block_variance: Floats  # the typical local variance in each block, which sets the weights
    local_variance: Floats  # of each equation; weighting by it would follow the noise
    own_weight: float
    shared_weight: float
    cell_variance: float
    total: float

    @property
    def block_size(self) -> int:
        return len(self.observed) // len(self.block_variance)

    @property
    def is_determined(self) -> bool:
        """Whether there are more informative equations than counts."""
        return bool(self.design.shape[1] < self.informative_rows)

    @cached_property
    def informative_rows(self) -> int:
        """The number of equations, leaving out those of empty cohorts."""
        return int((self.design.sum(axis=1) > 0).sum())

    @cached_property
    def own_variance(self) -> Floats:
        # The floor keeps an empty, noiseless block from getting infinite weight.
        return np.maximum(self.block_variance + self.cell_variance * self.own_weight**2, 1e-3)

    @property
    def shared_variance(self) -> float:
        return self.cell_variance * self.shared_weight**2

    @property
    def scale(self) -> float:
        """A size that no count can exceed, however little the total is to be trusted."""
        noise = self.own_variance.sum() + self.shared_variance * len(self.own_variance)
        return float(self.total + 10 * np.sqrt(noise) + 1)

    def weigh(self, rows: Floats) -> Floats:
        """Multiplies each row by the inverse of the noise's covariance."""
        blocks = rows.reshape(len(rows), -1, self.block_size)
        own = self.own_variance[:, None]
        common = self.shared_variance / (own + self.block_size * self.shared_variance)
        weighed: Floats = (blocks - common * blocks.sum(axis=2, keepdims=True)) / own
        return weighed.reshape(rows.shape)

    def pieces(self) -> Iterator[slice]:
        """Slices of the counts, each small enough to handle as a dense matrix."""
        rows, unknowns = self.design.shape
        step = max(_CELLS_PER_PIECE // rows, 1)
        return (slice(first, first + step) for first in range(0, unknowns, step))

    def precision_rows(self) -> Iterable[tuple[slice, Floats]]:
        """The counts' precision matrix in pieces. A large one is computed again for each use."""
        if self.design.shape[1] > MOST_CACHED_COUNTS:
            return self._compute_precision()
        return self._cached_precision

    @cached_property
    def _cached_precision(self) -> list[tuple[slice, Floats]]:
        return list(self._compute_precision())

    def _compute_precision(self) -> Iterator[tuple[slice, Floats]]:
        for piece in self.pieces():
            yield piece, self.weigh(self.design[:, piece].T.toarray()) @ self.design

    def chi_square(self, counts: Floats) -> float:
        """The squared residual of these counts, weighted by the noise."""
        misfit = self.observed - self.design @ counts
        return float(self.weigh(misfit[None])[0] @ misfit)


@dataclass(frozen=True)
class Solution:
    """Each count's estimate, with its variance split into local and release noise."""

    raw: Floats
    local_variance: Floats
    release_variance: Floats
    largest_weight: Floats
    total_covariance: Floats  # with the sum of the cells that the blocks share

    @property
    def variance(self) -> Floats:
        return self.local_variance + self.release_variance


class MarginalEstimates:
    """For each count, its estimate under a flat prior on itself and Gaussian ones on the others."""

    def __init__(
        self, equations: Equations, mean: Floats, prior: Floats, *, rough: bool = False
    ) -> None:
        """`rough` inverts a large matrix in single precision, which is enough for a trial."""
        self._equations, self._prior = equations, prior
        design = equations.design
        self._residual = equations.observed - design @ mean
        # One matrix is inverted: that of the counts or that of the equations, whichever is smaller.
        self._by_count = design.shape[1] <= design.shape[0]
        if self._by_count:
            root = np.sqrt(prior)
            self._inverse = _invert(self._scaled_precision)
            self._information = np.concatenate(
                [
                    (self._inverse[piece] * rows) @ root / root[piece]
                    for piece, rows in equations.precision_rows()
                ]
            )
            pull = (
                self._inverse @ (root * (equations.weigh(self._residual[None])[0] @ design)) / root
            )
            kept = np.diag(self._inverse)
        else:
            self._inverse = _invert(self._covariance, rough and design.shape[0] > _ROUGH_FROM)
            self._information = _quadratic_forms(design, self._inverse)
            pull = (self._inverse @ self._residual.astype(self._inverse.dtype)) @ design
            kept = 1 - prior * self._information
        self._information = np.maximum(self._information, 1e-6 / equations.scale**2)
        self.raw: Floats = mean + pull / self._information
        self.variance: Floats = np.maximum(kept / self._information, 1e-9)
        self.posterior_mean: Floats = mean + prior * pull
        self.parameters = float((1 - kept).sum())  # how many the fit has used up

    def _scaled_precision(self, kind: type) -> Floats:
        root = np.sqrt(self._prior)
        matrix: Floats = np.empty((len(root), len(root)), kind)
        for piece, rows in self._equations.precision_rows():
            matrix[piece] = rows * np.outer(root[piece], root)
        matrix[np.diag_indices(len(root))] += 1
        return matrix

    def _covariance(self, kind: type) -> Floats:
        equations, size = self._equations, self._equations.block_size
        listed, last = equations.design[:, :-1], equations.design[:, [-1]].toarray()
        scaled = sparse.csr_array(listed @ sparse.diags_array(self._prior[:-1]))
        covariance: Floats = np.empty((len(last), len(last)), kind)
        step = max(_CELLS_PER_PIECE // len(last), 1)
        for first in range(0, len(last), step):
            rows = slice(first, first + step)
            shared = self._prior[-1] * last[rows] * last.T
            covariance[rows] = shared + (scaled[rows] @ listed.T).toarray()
        for block, variance in enumerate(equations.own_variance):
            rows = slice(block * size, (block + 1) * size)
            covariance[rows, rows] += variance * np.eye(size) + equations.shared_variance
        return covariance

    def _gains(self, piece: slice) -> Floats:
        """Rows that map the residual to the estimates."""
        equations, root = self._equations, np.sqrt(self._prior)
        if self._by_count:
            rows = self._inverse[piece] * root / root[piece, None]
            gains = equations.weigh(rows @ equations.design.T)
        else:
            gains = equations.design[:, piece].T @ self._inverse
        return np.asarray(gains / self._information[piece, None], np.float64)

    def solution(self, dispersion: float = 1) -> Solution:
        """Splits the variance by its source. A dispersion above 1 counts as local noise."""
        equations, parts = self._equations, []
        unweighed = equations.local_variance - np.repeat(
            equations.block_variance, equations.block_size
        )
        for piece in equations.pieces():
            gain = self._gains(piece)
            squares = gain**2
            shared = gain.reshape(len(gain), -1, equations.block_size).sum(axis=2)
            release = equations.cell_variance * (
                equations.own_weight**2 * squares.sum(axis=1)
                + equations.shared_weight**2 * (shared**2).sum(axis=1)
            )
            largest = np.maximum(
                abs(equations.own_weight) * np.sqrt(squares.max(axis=1)),
                abs(equations.shared_weight) * abs(shared).max(axis=1),
            )
            local = (dispersion * self.variance[piece] - release + squares @ unweighed).clip(0)
            with_total = equations.cell_variance * equations.shared_weight * shared.sum(axis=1)
            parts.append((local, release, largest, with_total))
        return Solution(self.raw, *map(np.concatenate, zip(*parts, strict=True)))


def _invert(build: Callable[[type], Floats], rough: bool = False) -> Floats:
    """Inverts in place the positive definite matrix that `build` makes in a given precision."""
    matrix = build(np.float32 if rough else np.float64)
    factorize, invert = linalg.get_lapack_funcs(("potrf", "potri"), (matrix,))
    factor, failed = factorize(matrix.T, lower=True, overwrite_a=True)
    if failed:  # rounding, when priors and noise differ by many orders of magnitude
        del matrix, factor
        return _invert(build) if rough else np.asarray(linalg.pinvh(build(np.float64)))
    upper: Floats = invert(factor, lower=True, overwrite_c=True)[0].T
    for first in range(0, len(upper), 256):  # in strips, to stay in the cache
        strip = slice(first, first + 256)
        upper[strip, :first] = upper[:first, strip].T
        upper[strip, strip] += np.triu(upper[strip, strip], 1).T
    return upper


def _quadratic_forms(design: sparse.csc_array, matrix: Floats) -> Floats:
    """x @ matrix @ x for each column x, reading only the rows and columns where x is not zero."""
    forms, flat = np.empty(design.shape[1]), matrix.reshape(-1)
    for column, (first, last) in enumerate(pairwise(design.indptr)):
        rows, weights = design.indices[first:last], design.data[first:last]
        if len(rows) ** 2 > _CELLS_PER_PIECE:  # picking its cells would copy much of the matrix
            dense = design[:, [column]].toarray()[:, 0]
            forms[column] = weights @ np.array([matrix[row] @ dense for row in rows])
        else:
            forms[column] = weights @ flat.take(rows[:, None] * len(matrix) + rows) @ weights
    return forms
