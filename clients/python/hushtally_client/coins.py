"""Draws from a source of uniform numbers, which is fresh or is remembered."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable


def uniforms_of(random_bytes: bytes) -> list[float]:
    """A number in [0, 1) from the top 53 bits of each little-endian word."""
    return [(word >> 11) * 2.0**-53 for (word,) in struct.iter_unpack("<Q", random_bytes)]


class Coins:
    """Each draw takes the source's next number, so a change of order redraws lasting noise."""

    def __init__(self, uniforms: Callable[[int], list[float]]) -> None:
        self.uniforms = uniforms

    def chance(self, probability: float) -> bool:
        """Rounding makes True likelier, so callers ask for the outcome that adds noise."""
        return self.uniforms(1)[0] < probability

    def below(self, limit: int) -> int:
        """A whole number from 0. No number's chance is off by more than 2^-52."""
        return int(self.uniforms(1)[0] * limit)

    def distinct_below(self, limit: int, count: int) -> list[int]:
        """A uniform subset in ascending order, by Floyd's method."""
        chosen: set[int] = set()
        for last in range(limit - count, limit):
            drawn = self.below(last + 1)
            chosen.add(last if drawn in chosen else drawn)
        return sorted(chosen)


# The operating system's cryptographic generator.
FRESH = Coins(lambda count: uniforms_of(os.urandom(8 * count)))
