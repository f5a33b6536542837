"""The estimator of Apple's Hadamard count mean sketch."""

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators.sketch import SketchEstimator
from hushtally.mechanisms.hadamard_sketch import is_plus


class HadamardSketchEstimator(SketchEstimator):
    """Gets the sums of signs by undoing the Hadamard transform of each row."""

    @property
    def absent_variance(self) -> float:
        return self.mechanism.weights.sign_weight**2 - 1 / self.mechanism.columns**2

    @property
    def holder_variance(self) -> float:
        return -1

    def to_signs(self, cells: Floats) -> tuple[Floats, float]:
        # A Hadamard matrix is the Kronecker product of two small ones.
        high = 1 << (self.mechanism.columns.bit_length() // 2)
        blocks = cells[:-1].reshape(self.mechanism.rows, high, -1)
        signs = _hadamard(high) @ blocks @ _hadamard(self.mechanism.columns // high)
        return signs.reshape(self.mechanism.rows, self.mechanism.columns), float(cells[-1])


def _hadamard(size: int) -> Floats:
    return np.where(is_plus(np.arange(size)[:, None], np.arange(size)), 1.0, -1.0)
