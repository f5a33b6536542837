"""The default fit: the same equations, under a prior on counts that is learned from the data.

Expectation propagation approximates each count's prior by a Gaussian, and refines these in turn.
Knowing that most counts are small or zero lets it solve for more counts than there are equations.
"""

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators.cost import most_rounds
from hushtally.estimators.estimate import Fit
from hushtally.estimators.parts.equations import Equations, MarginalEstimates, Solution
from hushtally.estimators.parts.least_squares import (
    dispersion_of,
    fit_of,
    least_squares,
    spread_of_counts,
)
from hushtally.estimators.parts.mixture import Mixture

_DAMPING = 0.7  # how far each round moves
_SETTLED = 0.02  # standard errors


def empirical_bayes(equations: Equations) -> tuple[Solution, Fit | None, Floats]:
    """Solves the equations. Also gives the fit, and each listed count's posterior median."""
    solution, fit, medians = _propagate(equations)
    # With equations to spare, the plain fit is nearly as precise, and has no bias at all.
    if 2 * equations.design.shape[1] <= equations.informative_rows:
        return *least_squares(equations), medians
    return solution, fit, medians


def _propagate(equations: Equations) -> tuple[Solution, Fit, Floats]:
    unknowns = equations.design.shape[1]
    mean = np.full(unknowns, equations.total / unknowns)
    prior = np.full(unknowns, spread_of_counts(equations, mean))
    prior[-1] = equations.scale**2  # the unlisted count is no candidate, and learns no prior
    marginals, dispersion = MarginalEstimates(equations, mean, prior, rough=True), 1.0
    # Counts far below the noise cannot be told from zero, but many of them can add up.
    smallest = float(np.sqrt(np.median(marginals.variance[:-1]))) / 4
    mixture = Mixture(min(smallest, equations.scale / 4), equations.scale)
    rounds = most_rounds(min(equations.design.shape))
    moved = np.inf
    for number in range(rounds):
        seen, variance = marginals.raw[:-1], marginals.variance[:-1] * dispersion
        mixture.learn(seen, variance, steps=max(200 // rounds, 1))
        target, spread = mixture.moments(seen, variance)
        # A posterior wider than the evidence would need a negative variance to stand in.
        spread = spread.clip(1e-4 * variance, 0.99 * variance)
        if number:
            current = prior[:-1] * variance / (prior[:-1] + variance)
            target += (1 - _DAMPING) * (marginals.posterior_mean[:-1] - target)
            spread += (1 - _DAMPING) * (current - spread)
        prior = np.append(spread * variance / (variance - spread), prior[-1])
        mean = np.append(target + prior[:-1] * (target - seen) / variance, mean[-1])
        dispersion = dispersion_of(fit_of(equations, marginals))
        is_last = number == rounds - 1 or moved < _SETTLED
        del marginals  # frees its matrix before the next one is made
        marginals = MarginalEstimates(equations, mean, prior / dispersion, rough=not is_last)
        if is_last:
            break
        moved = float((abs(marginals.raw[:-1] - seen) / np.sqrt(variance)).max())
    solution = marginals.solution(dispersion)
    # An error in the learned prior moves all small counts alike, and the unlisted count back.
    variance = solution.variance[:-1] + 1e-9
    leaning = variance / (variance + prior[:-1])
    solution.local_variance[-1] += leaning.sum() ** 2 / (leaning / variance).sum()
    return (
        solution,
        fit_of(equations, marginals),
        mixture.medians(solution.raw[:-1], variance),
    )
