"""The mechanisms of docs/wire-format.md. Each turns one valid value into a report's fields.

Every draw asks for the outcome that hides the value, so that rounding can only add noise.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from .coins import FRESH, Coins
from .hashing import Memory, bloom_bits, bucket_of
from .manifest import JOINER, NO_NUMBER, Metric, in_nfc
from .values import reported
from .wire import Payload, packed_bits


def randomize(metric: Metric, held: object, secret: bytes) -> Payload:
    """One report's fields. Whatever is held, they are valid and meet the metric's epsilon."""
    memory = Memory(secret, metric.name, metric.fingerprint)
    # A new stand-in for each report would show that a lasting value is bad.
    value = reported(metric, held, memory.coins("stand-in", "") if metric.lasting else FRESH)
    if metric.mechanism in _REMEMBERING:
        return _REMEMBERING[metric.mechanism](metric, value, memory, **metric.parameters)
    coins = memory.coins("lasting", _key(metric, value)) if metric.lasting else FRESH
    randomizers = _RELAYED if metric.is_relayed else _RANDOMIZERS
    return randomizers[metric.mechanism](metric, value, coins, **metric.parameters)


def _key(metric: Metric, value: Any) -> str | int:
    """What a lasting value's coins depend on. Values that count as the same share it."""
    if metric.kind == "number":
        return _bucket(value, metric.parameters["edges"])
    if metric.kind == "set":
        return JOINER.join(map(in_nfc, value))
    return str(value) if metric.kind == "text" else _place(metric, value)[0]


def _bucket(value: Any, edges: list[float]) -> int:
    return len(edges) - 1 if value == NO_NUMBER else bisect_right(edges[1:-1], value)


def _place(metric: Metric, value: Any) -> tuple[int, int]:
    """The value's position, and the length of the list. A table lists every combination."""
    position, count = 0, 1
    columns = [(each, value[name]) for name, each in metric.fields.items()]
    for choices, text in columns or [(metric.values, value)]:
        position = position * len(choices.listed) + choices.listed.index(text)
        count *= len(choices.listed)
    return position, count


def _flip_rate(epsilon: float) -> float:
    return 1 / (math.exp(epsilon) + 1)


def _respond(coins: Coins, truth: int, choices: int, epsilon: float) -> int:
    if coins.chance((choices - 1) / (math.exp(epsilon) + choices - 1)):
        return (truth + 1 + coins.below(choices - 1)) % choices
    return truth


def _subset(coins: Coins, truth: int, choices: int, size: int, epsilon: float) -> list[int]:
    misses = coins.chance((choices - size) / (size * math.exp(epsilon) + choices - size))
    others = coins.distinct_below(choices - 1, size if misses else size - 1)
    return sorted([each + (each >= truth) for each in others] + ([] if misses else [truth]))


def _randomized_response(metric: Metric, value: Any, coins: Coins, local_epsilon: float) -> Payload:
    return Payload(position=_respond(coins, *_place(metric, value), local_epsilon))


def _unary_encoding(metric: Metric, value: Any, coins: Coins, local_epsilon: float) -> Payload:
    truth, count = _place(metric, value)
    rate = _flip_rate(local_epsilon)
    bits = [coin < (0.5 if at == truth else rate) for at, coin in enumerate(coins.uniforms(count))]
    return Payload(bits=packed_bits(bits))


def _subset_selection(
    metric: Metric, value: Any, coins: Coins, local_epsilon: float, subset_size: int
) -> Payload:
    return Payload(indexes=_subset(coins, *_place(metric, value), subset_size, local_epsilon))


def _histogram(
    metric: Metric,
    value: float | str,
    coins: Coins,
    local_epsilon: float,
    edges: list[float],
    group_size: int,
    groups: int,
    bucket_subset_size: int,
    group_subset_size: int,
) -> Payload:
    bucket, cohort = _bucket(value, edges), coins.below(2)
    levels = (
        (bucket, len(edges) - 1 + metric.has_none, bucket_subset_size),
        (groups - 1 if value == NO_NUMBER else bucket // group_size, groups, group_subset_size),
    )
    truth, choices, size = levels[cohort]
    return Payload(cohort, indexes=_subset(coins, truth, choices, size, local_epsilon))


def _relayed_histogram(
    metric: Metric, value: float | str, coins: Coins, local_epsilon: float, edges: list[float]
) -> Payload:
    return Payload(position=_respond(coins, _bucket(value, edges), metric.cells, local_epsilon))


def _padded_set(
    metric: Metric, items: list[str], coins: Coins, local_epsilon: float, max_items: int
) -> Payload:
    held = sorted(map(metric.values.listed.index, items))
    kept = [held[at] for at in coins.distinct_below(len(held), min(len(held), max_items))]
    pads = range(len(metric.values.listed), metric.cells)
    truths = [*kept, *pads][:max_items]
    # The cover hides a device only if it adds at most one envelope to each cell.
    sent = {_respond(coins, truth, metric.cells, local_epsilon) for truth in truths}
    return Payload(indexes=sorted([*sent, *(pad for pad in pads if pad not in sent)][:max_items]))


def _sampled_flags(metric: Metric, items: list[str], coins: Coins, local_epsilon: float) -> Payload:
    position = coins.below(len(metric.values.listed))
    bit = (metric.values.listed[position] in items) ^ coins.chance(_flip_rate(local_epsilon))
    return Payload(position=position, bits=packed_bits([bit]))


def _local_hashing(
    metric: Metric, value: str, coins: Coins, local_epsilon: float, cohorts: int, buckets: int
) -> Payload:
    cohort = coins.below(cohorts)
    truth = bucket_of(value.encode(), cohort, buckets)
    return Payload(cohort, _respond(coins, truth, buckets, local_epsilon))


def _set_hashing(
    metric: Metric,
    items: list[str],
    coins: Coins,
    local_epsilon: float,
    cohorts: int,
    buckets: int,
    max_items: int,
) -> Payload:
    kept = [items[at] for at in coins.distinct_below(len(items), min(len(items), max_items))]
    cohort, odds = coins.below(cohorts), math.exp(local_epsilon)
    # Two items in one bucket must not make it twice as likely.
    hit = sorted({bucket_of(each.encode(), cohort, buckets) for each in kept})
    spare = buckets - max_items
    if hit and not coins.chance(
        ((max_items - len(hit)) * odds + spare) / (max_items * odds + spare)
    ):
        return Payload(cohort, hit[coins.below(len(hit))])
    other = coins.below(buckets - len(hit))
    for bucket in hit:
        other += other >= bucket
    return Payload(cohort, other)


def _heavy_hitters(
    metric: Metric,
    value: str,
    coins: Coins,
    local_epsilon: float,
    cohorts: int,
    buckets: int,
    max_length: int,
) -> Payload:
    kept = value.encode()[:max_length].decode(errors="ignore")  # whole characters
    padded = kept.encode().ljust(max_length + 1, b"\xff" if kept == value else b"\xfe")
    cohort = coins.below(max_length * cohorts)
    truth = bucket_of(padded[: cohort // cohorts + 2], cohort, buckets)
    return Payload(cohort, _respond(coins, truth, buckets, local_epsilon))


def _count_mean_sketch(
    metric: Metric, value: str, coins: Coins, local_epsilon: float, rows: int, columns: int
) -> Payload:
    row, rate = coins.below(rows), _flip_rate(local_epsilon / 2)
    truth = bucket_of(value.encode(), row, columns)
    bits = [(at == truth) ^ (coin < rate) for at, coin in enumerate(coins.uniforms(columns))]
    return Payload(row, bits=packed_bits(bits))


def _hadamard_sketch(
    metric: Metric, value: str, coins: Coins, local_epsilon: float, rows: int, columns: int
) -> Payload:
    row, position = coins.below(rows), coins.below(columns)
    is_plus = bin(position & bucket_of(value.encode(), row, columns)).count("1") % 2 == 0
    return Payload(row, position, packed_bits([is_plus ^ coins.chance(_flip_rate(local_epsilon))]))


def _one_bit_mean(
    metric: Metric,
    value: float,
    memory: Memory,
    local_epsilon: float,
    maximum: float,
    steps: int,
    gamma: float,
) -> Payload:
    (alpha,) = memory.uniforms("alpha", "", 1)
    point = min(math.floor(value / maximum * steps + alpha), steps)
    rounding, lying = memory.uniforms("bit", point, 2)
    remembered = (rounding < point / steps) ^ (lying < _flip_rate(local_epsilon))
    return Payload(bits=packed_bits([remembered ^ FRESH.chance(gamma)]))


def _d_bit_flip(
    metric: Metric, value: float, memory: Memory, local_epsilon: float, buckets: int, d: int
) -> Payload:
    truth = min(int(value * buckets / metric.highest), buckets - 1)
    ranks = memory.uniforms("buckets", "", buckets)
    sampled = sorted(sorted(range(buckets), key=ranks.__getitem__)[:d])
    coins, rate = memory.uniforms("bits", truth, d), _flip_rate(local_epsilon / 2)
    bits = [(bucket == truth) ^ (coin < rate) for bucket, coin in zip(sampled, coins)]
    return Payload(bits=packed_bits(bits), indexes=sampled)


def _rappor(
    metric: Metric,
    value: Any,
    memory: Memory,
    f: float,
    p: float,
    q: float,
    bits: int,
    hashes: int,
    cohorts: int,
    hash: str,
) -> Payload:
    cohort = int(memory.uniforms("cohort", "", 1)[0] * cohorts)
    if metric.kind == "text":
        bloom = bloom_bits(value, cohort, bits, hashes, hash)
    else:
        bloom = {_place(metric, value)[0]}
    text = JOINER.join(value.values()) if metric.kind == "table" else value
    lasting = enumerate(memory.uniforms("permanent", text, bits))
    permanent = [coin < f / 2 or (coin >= f and at in bloom) for at, coin in lasting]
    sent = [coin < (q if bit else p) for bit, coin in zip(permanent, FRESH.uniforms(bits))]
    return Payload(cohort, bits=packed_bits(sent))


_RANDOMIZERS: dict[str, Callable[..., Payload]] = {
    "randomized_response": _randomized_response,
    "unary_encoding": _unary_encoding,
    "subset_selection": _subset_selection,
    "histogram": _histogram,
    "sampled_flags": _sampled_flags,
    "local_hashing": _local_hashing,
    "set_hashing": _set_hashing,
    "heavy_hitters": _heavy_hitters,
    "count_mean_sketch": _count_mean_sketch,
    "hadamard_sketch": _hadamard_sketch,
}
_RELAYED: dict[str, Callable[..., Payload]] = {
    "randomized_response": _randomized_response,
    "histogram": _relayed_histogram,
    "padded_set": _padded_set,
}
# These have their own way to remember noise, whether or not the metric is lasting.
_REMEMBERING: dict[str, Callable[..., Payload]] = {
    "one_bit_mean": _one_bit_mean,
    "d_bit_flip": _d_bit_flip,
    "rappor": _rappor,
}
