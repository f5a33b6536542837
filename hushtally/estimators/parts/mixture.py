"""A prior on counts that is learned from the data: a spike at zero, and bumps of growing size."""

import numpy as np
from scipy import special

from hushtally.base.arrays import Floats

_STEP = 1.25  # between the centres of neighbouring bumps
_WIDTH = 0.15  # of a bump, relative to its centre, so that neighbours overlap
_VALUES_PER_STEP = 4096
_PSEUDO_COUNT = 3.0  # spread over all bumps, so that a few values do not fix the prior


def _steps(values: int) -> list[slice]:
    return [slice(first, first + _VALUES_PER_STEP) for first in range(0, values, _VALUES_PER_STEP)]


class Mixture:
    """A mixture of Gaussians as a prior on counts from about `smallest` to `largest`, or zero."""

    def __init__(self, smallest: float, largest: float) -> None:
        bumps = max(int(np.log(largest / smallest) / np.log(_STEP)) + 2, 2)
        self._centres = np.append(0, smallest * _STEP ** np.arange(bumps))
        self._variances = (_WIDTH * self._centres) ** 2
        self._start = np.append(0.2, np.full(bumps, 0.8 / bumps))
        self._weights = self._start

    def _likelihoods(self, seen: Floats, variance: Floats) -> Floats:
        spread = variance[:, None] + self._variances
        log = -0.5 * ((seen[:, None] - self._centres) ** 2 / spread + np.log(spread))
        likelihoods: Floats = np.exp(log - log.max(axis=1, keepdims=True))
        return likelihoods

    def learn(self, seen: Floats, variance: Floats, steps: int) -> None:
        """Expectation maximization, given a noisy view of each count."""
        likelihoods = np.empty((len(seen), len(self._centres)))
        for step in _steps(len(seen)):
            likelihoods[step] = self._likelihoods(seen[step], variance[step])
        for _ in range(steps):
            members = self._weights * (1 / (likelihoods @ self._weights) @ likelihoods)
            self._weights = (members + _PSEUDO_COUNT * self._start) / (len(seen) + _PSEUDO_COUNT)

    def _posterior(self, seen: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
        weights = self._likelihoods(seen, variance) * self._weights
        trust = self._variances / (variance[:, None] + self._variances)
        means = self._centres + trust * (seen[:, None] - self._centres)
        return weights / weights.sum(axis=1, keepdims=True), means, trust * variance[:, None]

    def moments(self, seen: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and variance of each count."""
        mean, spread = np.empty((2, len(seen)))
        for step in _steps(len(seen)):
            weights, means, variances = self._posterior(seen[step], variance[step])
            mean[step] = (weights * means).sum(axis=1)
            spread[step] = (weights * (variances + (means - mean[step, None]) ** 2)).sum(axis=1)
        return mean, spread

    def medians(self, seen: Floats, variance: Floats) -> Floats:
        """The counts with the least expected absolute error."""
        weights, means, variances = self._posterior(seen, variance)
        deviations = np.sqrt(variances) + 1e-9
        low, high = np.zeros_like(seen), means.max(axis=1) + deviations.max(axis=1)
        for _ in range(30):
            middle = (low + high) / 2
            below = (weights * special.ndtr((middle[:, None] - means) / deviations)).sum(axis=1)
            low, high = np.where(below < 0.5, middle, low), np.where(below < 0.5, high, middle)
        return low
