"""The plain fit: weighted least squares, or debiased ridge where the equations are too few."""

import math

import numpy as np
from scipy import sparse

from hushtally.base.arrays import Floats
from hushtally.estimators.estimate import Fit
from hushtally.estimators.parts.equations import Equations, MarginalEstimates, Solution

_ROUNDS = 3
_LARGE_COUNT_THRESHOLD = 3.5  # standard errors


def least_squares(equations: Equations) -> tuple[Solution, Fit | None]:
    """Solves the equations. The fit is None if they are too few to measure it."""
    unknowns = equations.design.shape[1]
    mean = np.full(unknowns, equations.total / unknowns)
    if not equations.is_determined:
        return _ridge(equations, mean), None
    # A prior this wide matters only to counts that the equations cannot tell apart.
    marginals = MarginalEstimates(equations, mean, np.full(unknowns, 10 * equations.scale**2))
    fit = fit_of(equations, marginals)
    return marginals.solution(dispersion_of(fit)), fit


def fit_of(equations: Equations, marginals: MarginalEstimates) -> Fit:
    """How well the posterior means explain the equations."""
    freedom = max(round(equations.informative_rows - marginals.parameters), 1)
    return Fit(round(equations.chi_square(marginals.posterior_mean), 3), freedom)


def dispersion_of(fit: Fit) -> float:
    """The factor, at least 1, by which unlisted values inflate the variances.

    The margin that is subtracted is about as much as chance alone moves the ratio.
    """
    return max(fit.ratio - math.sqrt(2 / fit.degrees_of_freedom), 1)


def _ridge(equations: Equations, mean: Floats) -> Solution:
    """Counts that stand out get a wide prior of their own in the next round.

    Under one prior for all, a common value leaks into those that share its bits, and they are
    falsely detected.
    """
    large = np.zeros(len(mean), np.bool_)
    for _ in range(_ROUNDS):
        marginals = None  # frees its matrix before the next one is made
        prior = spread_of_counts(equations, mean) + np.where(large, mean**2, 0)
        marginals = MarginalEstimates(equations, mean, prior)
        large = marginals.raw > _LARGE_COUNT_THRESHOLD * np.sqrt(marginals.variance)
        if not large.any():
            break
        rest = max(equations.total - marginals.raw[large].sum(), 0) / max((~large).sum(), 1)
        mean = np.where(large, marginals.raw, rest)
    assert marginals
    return marginals.solution()


def spread_of_counts(equations: Equations, mean: Floats) -> float:
    """The variance round `mean` that would explain how much bits vary within a block."""
    size, residual = equations.block_size, equations.observed - equations.design @ mean
    spread = residual.reshape(-1, size).var(axis=1).sum() * size
    noise = equations.own_variance.sum() * (size - 1)
    block_sums = sparse.kron(sparse.eye_array(len(equations.own_variance)), np.ones((1, size)))
    reach = (equations.design**2).sum() - ((block_sums @ equations.design) ** 2).sum() / size
    variance = max(spread - noise, noise / math.sqrt(len(residual))) / max(reach, 1e-12)
    return float(min(max(variance, 1e-6), equations.scale**2))
