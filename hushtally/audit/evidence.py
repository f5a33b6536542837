"""What an attacker can read in each mechanism's reports, which the local audit then measures.

Everything here is worked out apart from the encoders, so that a fault in one cannot hide itself.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from hushtally.base.arrays import Bools, Ints
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import CUT_PAD, WHOLE_PAD, HeavyHitters
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.padded_set import PaddedSet
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.sampled_flags import SampledFlags
from hushtally.mechanisms.set_hashing import SetHashing
from hushtally.mechanisms.subset_selection import SubsetSelection
from hushtally.mechanisms.unary_encoding import UnaryEncoding

_ANY_TWO = ("a", "b")


@dataclass(frozen=True)
class Evidence:
    """Two values to tell apart, and how to read a report for or against each of them."""

    values: tuple[str, ...]  # two that are as easy to tell apart as any
    # For each report, a row of clues about a value: +1 for it, -1 against it, 0 for neither.
    clues: Callable[[Payloads, str], Ints]
    truth_rate: float  # how often a clue should be for the client's own value

    def scores(self, sent: Payloads) -> Ints:
        """How far each report favours the first value over the second."""
        first, second = (self.clues(sent, value) for value in self.values)
        scores: Ints = (first - second).sum(axis=1)
        return scores


@singledispatch
def evidence_for(mechanism: Mechanism) -> Evidence | None:
    """How to tell two of the mechanism's values apart, or None if the audit knows no way."""
    return None


@evidence_for.register
def _count_mean_sketch(mechanism: CountMeanSketch) -> Evidence:
    return Evidence(
        _ANY_TWO,
        lambda sent, value: _clues_at(sent, _own_buckets(sent, value, mechanism.columns)),
        _truth_rate(mechanism.epsilon / 2),
    )


@evidence_for.register
def _d_bit_flip(mechanism: DBitFlip) -> Evidence:
    bucket_of = {"0": 0, str(mechanism.maximum or mechanism.buckets): mechanism.buckets - 1}

    def clues(sent: Payloads, value: str) -> Ints:
        signs = _clues_from(sent.unpacked(mechanism.d) == 1) * (sent.indexes == bucket_of[value])
        own: Ints = signs.sum(axis=1, keepdims=True)
        return own

    return Evidence(tuple(bucket_of), clues, _truth_rate(mechanism.local_epsilon / 2))


@evidence_for.register
def _hadamard_sketch(mechanism: HadamardSketch) -> Evidence:
    def clues(sent: Payloads, value: str) -> Ints:
        parity = np.bitwise_count(sent.index & _own_buckets(sent, value, mechanism.columns)) & 1
        return _clues_from(parity != sent.bits[:, 0])

    return Evidence(_ANY_TWO, clues, _truth_rate(mechanism.epsilon))


@evidence_for.register
def _heavy_hitters(mechanism: HeavyHitters) -> Evidence:
    buckets = mechanism.response.buckets

    def clues(sent: Payloads, value: str) -> Ints:
        kept = value
        while len(kept.encode()) > mechanism.max_length:
            kept = kept[:-1]
        padded = kept.encode() + (WHOLE_PAD if kept == value else CUT_PAD) * mechanism.max_length
        prefixes = keys_of(padded[: level + 2] for level in range(mechanism.max_length))
        own = buckets_of(prefixes[sent.cohort // mechanism.cohorts], sent.cohort, buckets)
        return _clues_from(sent.index == own)

    return Evidence(_ANY_TWO, clues, _truth_rate(mechanism.epsilon, buckets))


@evidence_for.register
def _histogram(mechanism: Histogram) -> Evidence:
    sizes, edges = mechanism.layout.by_cohort, mechanism.bucket_edges
    last = "none" if mechanism.has_none else str(edges[-1])
    if mechanism.relay:
        cells = len(edges) - 1 + mechanism.has_none
        return _one_cell({str(edges[0]): 0, last: cells - 1}, cells, mechanism.epsilon)
    # These are the first and the last answer at either level.
    answers = {str(edges[0]): [0, 0], last: [choices - 1 for _, choices in sizes]}

    def clues(sent: Payloads, value: str) -> Ints:
        own = np.take(answers[value], sent.cohort)
        return _clues_from((sent.indexes == own[:, None]).sum(axis=1) > 0)

    odds = math.exp(mechanism.epsilon)
    rates = [size * odds / (size * odds + choices - size) for size, choices in sizes]
    return Evidence(tuple(answers), clues, sum(rates) / 2)


@evidence_for.register
def _local_hashing(mechanism: LocalHashing) -> Evidence:
    buckets = mechanism.response.buckets
    return Evidence(
        _ANY_TWO,
        lambda sent, value: _clues_from(sent.index == _own_buckets(sent, value, buckets)),
        _truth_rate(mechanism.epsilon, buckets),
    )


@evidence_for.register
def _one_bit_mean(mechanism: OneBitMean) -> Evidence:
    return Evidence(
        ("0", str(mechanism.maximum)),
        lambda sent, value: _clues_from(sent.bits[:, 0] == (value != "0")),
        _truth_rate(mechanism.epsilon),
    )


@evidence_for.register
def _randomized_response(mechanism: RandomizedResponse) -> Evidence:
    first, second, *_ = mechanism.values
    return _one_cell({first: 0, second: 1}, len(mechanism.values), mechanism.epsilon)


@evidence_for.register
def _padded_set(mechanism: PaddedSet) -> Evidence | None:
    items, most = mechanism.values, mechanism.max_items
    if not (size := min(most, len(items) // 2)):
        return None

    def clues(sent: Payloads, value: str) -> Ints:
        own = [items.index(each) for each in value.split("|")]
        return _clues_from((sent.indexes[:, :, None] == own).sum(axis=1) > 0)

    cells = len(items) + most
    lie = 1 - _truth_rate(mechanism.local_epsilon, cells)
    missed = lie * (1 - lie / (cells - 1)) ** (most - 1)
    return Evidence(("|".join(items[:size]), "|".join(items[-size:])), clues, 1 - missed)


@evidence_for.register
def _rappor(mechanism: Rappor) -> Evidence | None:
    if len(mechanism.values) == 1:
        return None

    def clues(sent: Payloads, value: str) -> Ints:
        cohorts, cohort_of = np.unique(sent.cohort, return_inverse=True)
        bloom = mechanism.bloom_bits([value] * len(cohorts), cohorts.tolist())
        return _clues_at(sent, bloom[cohort_of])

    rate = (1 - mechanism.f / 2) * mechanism.q + mechanism.f / 2 * mechanism.p
    return Evidence(mechanism.values[:2] or _ANY_TWO, clues, rate)


@evidence_for.register
def _subset_selection(mechanism: SubsetSelection) -> Evidence:
    def clues(sent: Payloads, value: str) -> Ints:
        return _clues_from((sent.indexes == mechanism.values.index(value)).sum(axis=1) > 0)

    rate = _truth_rate(mechanism.epsilon, len(mechanism.values) / mechanism.layout.samples)
    return Evidence(mechanism.values[:2], clues, rate)


@evidence_for.register
def _sampled_flags(mechanism: SampledFlags) -> Evidence:
    return Evidence(
        ("", "|".join(mechanism.values)),
        lambda sent, value: _clues_from(sent.bits[:, 0] == bool(value)),
        _truth_rate(mechanism.epsilon),
    )


@evidence_for.register
def _set_hashing(mechanism: SetHashing) -> Evidence:
    most, buckets = mechanism.max_items, mechanism.layout.positions

    def clues(sent: Payloads, value: str) -> Ints:
        hits = np.array([sent.index == _own_buckets(sent, e, buckets) for e in value.split("|")])
        # The first clue is about one item, whose rate does not depend on collisions.
        return np.hstack(
            [_clues_from(hits[0]), _clues_from(hits.max(axis=0)) - _clues_from(hits[0])]
        )

    full_sets = tuple("|".join(f"{name}{each}" for each in range(most)) for name in _ANY_TWO)
    return Evidence(full_sets, clues, 1 / (most + (buckets - most) * math.exp(-mechanism.epsilon)))


@evidence_for.register
def _unary_encoding(mechanism: UnaryEncoding) -> Evidence:
    return Evidence(
        mechanism.values[:2],
        lambda sent, value: _clues_at(sent, np.full(len(sent), mechanism.values.index(value))),
        0.5,
    )


def _one_cell(cell_of: dict[str, int], cells: int, epsilon: float) -> Evidence:
    return Evidence(
        tuple(cell_of),
        lambda sent, value: _clues_from(sent.index == cell_of[value]),
        _truth_rate(epsilon, cells),
    )


def _truth_rate(epsilon: float, answers: float = 2) -> float:
    return 1 / (1 + (answers - 1) * math.exp(-epsilon))


def _own_buckets(sent: Payloads, value: str, buckets: int) -> Ints:
    """Where each report's hash puts the value."""
    return buckets_of(keys_of([value]).repeat(len(sent), axis=0), sent.cohort, buckets)


def _clues_at(sent: Payloads, positions: Ints) -> Ints:
    """From each report's bits at its own positions."""
    positions = positions.reshape(len(sent), -1).astype(np.int64)
    bits = np.take_along_axis(sent.bits, positions // 8, axis=1) >> positions % 8 & 1
    return _clues_from(bits == 1)


def _clues_from(supports: Bools) -> Ints:
    return np.where(supports, 1, -1).reshape(len(supports), -1)
