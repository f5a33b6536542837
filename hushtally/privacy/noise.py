"""The release noise: how much a release needs, what it costs, and how it is drawn."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, Self

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.config.model import Metric

# A test's stand-in for OpenDP. It takes the cells and a scale, and returns the cells with noise.
Sampler = Callable[[Ints, float], Ints]

_CELLS_PER_CALL = 1 << 18  # OpenDP answers with a list, which is large for a whole sketch


@dataclass(frozen=True)
class ReleaseNoise:
    """Discrete Laplace noise, drawn separately for each cell. A scale of 0 is no noise."""

    scale: float

    @classmethod
    def calibrated(cls, sensitivity: int, epsilon: Decimal) -> Self:
        """The least noise whose cost at this L1 sensitivity does not exceed epsilon."""
        exact = sensitivity / Fraction(epsilon)
        scale = float(exact)
        return cls(scale if scale >= exact else math.nextafter(scale, math.inf))

    @classmethod
    def for_metric(cls, metric: Metric) -> Self:
        """The noise that the metric's next release gets."""
        return cls.calibrated(metric.sensitivity, metric.release_epsilon)

    def is_enough(self, sensitivity: int, epsilon: Decimal) -> bool:
        """Whether a release with this noise costs at most epsilon, in exact arithmetic."""
        return 0 < self.scale < math.inf and sensitivity / Fraction(self.scale) <= Fraction(epsilon)

    @property
    def variance(self) -> float:
        """Of the noise in one cell."""
        if not self.scale:
            return 0.0
        return 2 * math.exp(-1 / self.scale) / math.expm1(-1 / self.scale) ** 2

    def tail(self, size: int) -> float:
        """The chance that one draw is at least this far from zero, for a size of 1 or more."""
        return 2 * math.exp(-size / self.scale) / (1 + math.exp(-1 / self.scale))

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


@lru_cache(maxsize=256)
def _measurement(noise: ReleaseNoise) -> Any:
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_laplace(integers, metrics.l1_distance(T="i64"), noise.scale)
