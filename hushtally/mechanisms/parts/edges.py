"""The edges of a histogram's buckets. Decimal arithmetic makes them the same on every machine."""

from collections.abc import Sequence
from decimal import Context, Decimal, localcontext
from itertools import pairwise

import numpy as np

from hushtally.base.checks import check_choice, check_range
from hushtally.errors import require

MOST_BUCKETS = 1024
_PLACES = 6  # as many as the fingerprint covers


def spaced_edges(minimum: float, maximum: float, scale: str, buckets: int) -> tuple[float, ...]:
    """Edges at equal steps or equal ratios. Raises a ConfigError that names the key at fault."""
    _check_edge(minimum, "minimum")
    _check_edge(maximum, "maximum")
    check_choice(scale, "scale", ("linear", "log"))
    check_range(buckets, "buckets", 2, MOST_BUCKETS)
    require(
        minimum < maximum,
        "maximum",
        f"is {edge_text(maximum)}; write a number above the minimum, {edge_text(minimum)}",
    )
    require(
        scale == "linear" or minimum > 0,
        "minimum",
        f"is {edge_text(minimum)}, but a log scale must start above 0; write the smallest number "
        "that matters, such as 1. Smaller numbers count in the first bucket",
    )
    with localcontext(Context(prec=40)):
        low, high = Decimal(edge_text(minimum)), Decimal(edge_text(maximum))
        if scale == "linear":
            inner = [round(low + (high - low) * i / buckets, _PLACES) for i in range(1, buckets)]
        else:
            step = (high / low).ln() / buckets
            exact = [low * (step * i).exp() for i in range(buckets)]
            # Three digits of the bucket's width keep its name short.
            inner = [round(b, min(2 - (b - a).adjusted(), _PLACES)) for a, b in pairwise(exact)]
    edges = tuple(float(each) + 0.0 for each in (low, *inner, high))
    require(
        len(set(edges)) == len(edges),
        "buckets",
        f"is {buckets}, which makes a bucket too narrow for edges of {_PLACES} decimal places; "
        "use fewer buckets, or a smaller unit",
    )
    return edges


def listed_edges(edges: Sequence[float]) -> tuple[float, ...]:
    """The key `edges`, checked. Raises a ConfigError that names the edge at fault."""
    require(
        3 <= len(edges) <= MOST_BUCKETS + 1,
        "edges",
        f"has a length of {len(edges):,}; list from 3 to {MOST_BUCKETS + 1:,} numbers, both ends "
        "of the range included",
    )
    for edge in edges:
        _check_edge(edge, "edges")
    for before, after in pairwise(edges):
        require(
            before < after,
            "edges",
            f"has {edge_text(after)} after {edge_text(before)}; list them in ascending order, "
            "each once",
        )
    return tuple(each + 0.0 for each in edges)  # the fingerprint would spell -0.0 with its sign


def edge_text(edge: float) -> str:
    """The shortest decimal that reads back as this edge."""
    return np.format_float_positional(float(edge), trim="-")


def _check_edge(edge: float, key: str) -> None:
    require(abs(edge) <= 1e15, key, f"has the value {edge}; write a number from -1e15 to 1e15")
    require(
        round(edge, _PLACES) == edge,
        key,
        f"has the value {edge}; write at most {_PLACES} decimal places, or use a smaller unit",
    )
