"""Turns the values that an app reports into the numbers that a mechanism randomizes."""

from collections.abc import Sequence

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.errors import UsageError


def positions_in(listed: Sequence[str], values: Sequence[str]) -> Ints:
    """Each value's position in a closed list. Raises UsageError for one that is not listed."""
    position = {value: index for index, value in enumerate(listed)}
    try:
        return np.array([position[value] for value in values], np.int64)
    except KeyError as error:
        known = ", ".join(map(repr, listed[:5])) + (", ..." if len(listed) > 5 else "")
        raise UsageError(f"{error} is not among the metric's values ({known})") from None


def numbers_in(values: Sequence[str], maximum: float, minimum: float = 0) -> Floats:
    """The values as numbers within the range. Raises UsageError for one that is no number.

    A number outside the range is clipped, because a missing report would reveal it.
    """
    try:
        numbers = np.array([float(value) for value in values], np.float64)
    except ValueError as error:
        raise UsageError(f"the metric takes numbers: {error}") from None
    if np.isnan(numbers).any():
        raise UsageError("the metric takes numbers, and NaN is not a number")
    return numbers.clip(minimum, maximum)
