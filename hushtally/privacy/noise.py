"""The release noise: OpenDP's exact discrete Laplace sampler, which cannot be seeded."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from hushtally.base.arrays import Ints

# Takes the cells and a scale, and returns the cells with noise.
Sampler = Callable[[Ints, float], Ints]

_CELLS_PER_CALL = 1 << 18  # OpenDP answers with a list, which is large for a whole sketch


def noise_scale(sensitivity: int, epsilon: Decimal) -> float:
    """Sensitivity over epsilon, rounded up so that no more than epsilon is spent."""
    exact = sensitivity / Fraction(epsilon)
    scale = float(exact)
    return scale if scale >= exact else math.nextafter(scale, math.inf)


def add_laplace_noise(cells: Ints, scale: float) -> Ints:
    noisy = cells.astype(np.int64, order="C")
    flat = noisy.reshape(-1)
    if len(flat) <= _CELLS_PER_CALL:
        flat[:] = _laplace(scale)(flat)
        return noisy

    def perturb(first: int) -> None:
        piece = flat[first : first + _CELLS_PER_CALL]
        piece[:] = _laplace.__wrapped__(scale)(piece)  # a measurement of its own for each thread

    _laplace(scale)  # loads OpenDP before the threads do
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(perturb, range(0, len(flat), _CELLS_PER_CALL)))
    return noisy


@lru_cache(maxsize=256)
def _laplace(scale: float) -> Any:
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_laplace(integers, metrics.l1_distance(T="i64"), scale)
