"""How hash collisions with other values move the count of a value that nobody holds."""

from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats


@dataclass(frozen=True)
class Collisions:
    """The part of an absent value's variance that comes in rare jumps, and the largest jump.

    Each is an array with an entry for each value, or one number for all.
    """

    variance: Floats | float = 0
    jump: Floats | float = 0

    @classmethod
    def measured(cls, variance: Floats | float, reads: float, chance: float) -> "Collisions":
        """For a variance measured in the cells. At worst, one other value causes all of it.

        A count is read from `reads` cells, and another value falls in each with this `chance`.
        """
        return cls(variance, np.sqrt(variance / (reads * chance * max(1 - chance, 0.5))))

    @classmethod
    def bounded(
        cls,
        raw: Floats,
        noise: Floats | float,
        total: float,
        reads: float,
        chance: float,
        *,
        is_solved: bool = False,
    ) -> "Collisions":
        """For a tally of the list's sums, which has no cells to measure collisions in.

        They come from the large counts and from what the list leaves unexplained, which at worst
        is one value. `noise` is the variance of `raw` without collisions. If `is_solved`, those
        between listed values are already out of `raw`.
        """
        total, freedom = max(total, 0), reads * max(1 / chance - 1, 1)
        large = np.where(raw > 3 * np.sqrt(noise), raw, 0).clip(0, total)
        second, first = np.sort(np.append(large, [0, 0]))[-2:]
        # An unlisted value is partly hidden by its own collisions: by up to this share of itself.
        rest, hidden = total - raw.sum(), 2 * np.sqrt(len(raw) / freedom)
        unlisted = np.clip(rest * (1 + hidden), 0, total - first)
        at_most = np.clip(rest / max(1 - hidden, 0.05), 0, total - first)
        if is_solved:
            large, first, second = np.zeros_like(large), 0, 0
        largest_other = np.maximum(np.where(large == first, second, first), at_most)
        return cls(
            (large @ large - large**2 + unlisted**2).clip(0) / freedom,
            largest_other / (reads * max(1 - chance, 0.5)),
        )

    def only(self, kept: list[int]) -> "Collisions":
        """A copy with only the values at these positions."""
        parts = self.variance, self.jump
        return Collisions(*(each[kept] if isinstance(each, np.ndarray) else each for each in parts))
