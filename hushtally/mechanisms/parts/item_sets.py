"""What the mechanisms for sets share: the check of their lists, and many sets as arrays."""

from collections.abc import Sequence

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_listed
from hushtally.errors import require
from hushtally.mechanisms.parts.domains import JOINER
from hushtally.mechanisms.parts.randomness import Coins, pick


def check_items(items: Sequence[str], key: str, at_least: int) -> None:
    """Requires a list whose every item can be in a set."""
    check_listed(items, key, at_least)
    for item in items:
        require(item != "", key, "lists the empty text, which means the empty set; remove it")
        require(
            JOINER not in item,
            key,
            f"lists {item!r}, but {JOINER!r} separates a set's items; list each item by itself, "
            "or rename it",
        )


def flattened(sets: Sequence[str]) -> tuple[list[str], Ints]:
    """The distinct items of each set, one set after another, and how many each set has."""
    each_set = [sorted(set(text.split(JOINER)) - {""}) for text in sets]
    sizes = np.array([len(items) for items in each_set], np.int64)
    return [item for items in each_set for item in items], sizes


def kept_positions(sizes: Ints, most: int, coins: Coins) -> Ints:
    """For each set, `most` distinct positions, by Floyd's sampling. A small set is padded."""
    kept = np.empty((len(sizes), most), np.int64)
    for slot in range(most):
        last = np.maximum(sizes, most) - most + slot
        drawn = pick(coins.fresh(len(sizes)), last + 1)
        kept[:, slot] = np.where((kept[:, :slot] == drawn[:, None]).any(axis=1), last, drawn)
    return kept
