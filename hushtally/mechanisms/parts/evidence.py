"""What an attacker reads in a report. A mechanism describes it, and `audit` measures it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Bools, Ints
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.mechanisms.parts.payloads import Payloads

ANY_TWO = ("a", "b")


@dataclass(frozen=True)
class Evidence:
    """Work it out apart from the encoder, or a fault there would hide itself."""

    values: tuple[str, ...]  # two that are as easy to tell apart as any
    # For each report, a row of clues about a value: +1 for it, -1 against it, 0 for silence.
    clues: Callable[[Payloads, str], Ints]
    truth_rate: float  # how often the parameters let a clue be for the client's own value


def truth_rate(epsilon: float, answers: int = 2) -> float:
    return 1 / (1 + (answers - 1) * math.exp(-epsilon))


def own_buckets(sent: Payloads, value: str, buckets: int) -> Ints:
    """Where each report's hash puts the value."""
    return buckets_of(keys_of([value]).repeat(len(sent), axis=0), sent.cohort, buckets)


def clues_at(sent: Payloads, positions: Ints) -> Ints:
    """From each report's bits at its own positions."""
    positions = positions.reshape(len(sent), -1).astype(np.int64)
    bits = np.take_along_axis(sent.bits, positions // 8, axis=1) >> positions % 8 & 1
    return clues_from(bits == 1)


def clues_from(supports: Bools) -> Ints:
    return np.where(supports, 1, -1).reshape(len(supports), -1)
