"""The release noise: how much a release needs, what it costs, and how it is drawn."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, Self

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.config.accounting import sigma_of
from hushtally.config.model import Metric

# A test's stand-in for OpenDP. It takes the cells and a scale, and returns the cells with noise.
Sampler = Callable[[Ints, float], Ints]

_CELLS_PER_CALL = 1 << 18  # OpenDP answers with a list, which is large for a whole sketch


@dataclass(frozen=True)
class ReleaseNoise:
    """Discrete Laplace or Gaussian noise, drawn separately for each cell.

    The scale of Gaussian noise is its sigma. A scale of 0 is no noise.
    """

    scale: float
    is_gaussian: bool = False

    @classmethod
    def laplace(cls, sensitivity: int, epsilon: Decimal) -> Self:
        """The least noise whose cost at this L1 sensitivity does not exceed epsilon."""
        exact = sensitivity / Fraction(epsilon)
        scale = float(exact)
        return cls(scale if scale >= exact else math.nextafter(scale, math.inf))

    @classmethod
    def gaussian(cls, squared_sensitivity: int, rho: int) -> Self:
        """The least noise, up to a rounding, whose cost does not exceed rho."""
        return cls(sigma_of(squared_sensitivity, rho), is_gaussian=True)

    @classmethod
    def for_metric(cls, metric: Metric) -> Self:
        """The noise that the metric's next release gets."""
        if metric.rho is None:
            return cls.laplace(metric.sensitivity, metric.release_epsilon)
        return cls.gaussian(metric.squared_sensitivity, metric.rho)

    def cost(self, sensitivity: int, squared_sensitivity: int) -> Fraction | float:
        """Exactly what a release reveals: its rho if the noise is Gaussian, else its epsilon."""
        if not 0 < self.scale < math.inf:
            return math.inf
        if self.is_gaussian:
            return squared_sensitivity / (2 * Fraction(self.scale) ** 2)
        return sensitivity / Fraction(self.scale)

    @property
    def variance(self) -> float:
        """Of the noise in one cell."""
        if not self.scale:
            return 0.0
        if not self.is_gaussian:
            return 2 * math.exp(-1 / self.scale) / math.expm1(-1 / self.scale) ** 2
        if self.scale > 2:  # being discrete then changes nothing that a float can show
            return self.scale**2
        sizes = np.arange(-40, 41)
        return float(np.average(sizes**2, weights=np.exp(-((sizes / self.scale) ** 2) / 2)))

    @property
    def heavy_variance(self) -> float:
        """The part of the variance whose tails are heavier than a normal distribution's."""
        return 0.0 if self.is_gaussian else self.variance

    def tail(self, size: int) -> float:
        """The chance that one draw is at least this far from zero, for a size of 1 or more."""
        if not self.is_gaussian:
            return 2 * math.exp(-size / self.scale) / (1 + math.exp(-1 / self.scale))
        if self.scale > 1000:
            return math.erfc((size - 0.5) / self.scale / math.sqrt(2))
        weights = np.exp(-((np.arange(int(40 * self.scale) + 2) / self.scale) ** 2) / 2)
        return float(2 * weights[size:].sum() / (2 * weights.sum() - 1))

    def add_to(self, cells: Ints) -> Ints:
        """A noisy copy of the cells, from OpenDP's exact sampler, which cannot be seeded."""
        noisy = cells.astype(np.int64, order="C")
        flat = noisy.reshape(-1)
        if len(flat) <= _CELLS_PER_CALL:
            flat[:] = _measurement(self)(flat)
            return noisy

        def perturb(first: int) -> None:
            piece = flat[first : first + _CELLS_PER_CALL]
            piece[:] = _measurement.__wrapped__(self)(piece)  # threads must not share one

        _measurement(self)  # loads OpenDP before the threads do
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(perturb, range(0, len(flat), _CELLS_PER_CALL)))
        return noisy

    def add_to_each(self, arrays: Sequence[Ints]) -> Iterator[Ints]:
        """The same for arrays of one shape. A call to OpenDP costs far more than a cell does."""
        yield from self.add_to(np.stack(arrays)) if len(arrays) > 1 else map(self.add_to, arrays)


@lru_cache(maxsize=256)
def _measurement(noise: ReleaseNoise) -> Any:
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    if noise.is_gaussian:
        return measurements.make_gaussian(integers, metrics.l2_distance(T="f64"), noise.scale)
    return measurements.make_laplace(integers, metrics.l1_distance(T="i64"), noise.scale)
