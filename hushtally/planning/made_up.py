"""Makes up a plausible population for any metric."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from hushtally.config.model import Metric
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.parts.domains import JOINER, NO_NUMBER, ItemSet, Range, Table

_WORDS = ("alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel")
_MOST_VALUES, _SETS, _STEPS = 200, 200, 50


def made_up_population(metric: Metric, drift: float) -> dict[str, float]:
    """Each value's weight. As `drift` goes from 0 to 1, a second value or the numbers grow."""
    mechanism, domain = metric.mechanism, metric.mechanism.domain
    if isinstance(domain, Range):
        even = np.linspace(domain.lowest, domain.highest, _STEPS + 1).tolist()
        edges = mechanism.bucket_edges if isinstance(mechanism, Histogram) else even
        places = np.linspace(0, 1, len(edges) - 1)
        bell = np.exp(-(((places - 0.35 - 0.05 * drift) / 0.25) ** 2))
        middles = (repr((low + high) / 2) for low, high in pairwise(edges))
        numbers = dict(zip(middles, bell.tolist(), strict=True))
        return numbers | ({NO_NUMBER: bell.sum() / 9} if domain.has_none else {})
    if isinstance(domain, Table):
        defaults = (metric.default or "").split(JOINER)
        fields = [
            _falling(field.values, defaults[at] if at < len(defaults) else None, drift).items()
            for at, field in enumerate(domain.fields.values())
        ]
        return {
            JOINER.join(value for value, _ in row): math.prod(weight for _, weight in row)
            for row in product(*fields)
        }
    listed = getattr(mechanism, "values", ()) or getattr(mechanism, "candidates", ()) or _WORDS
    weights = _falling(listed, metric.default, drift)
    if not isinstance(domain, ItemSet):
        return weights
    chances = 0.7 * np.array(list(weights.values()))
    holds = np.random.default_rng(0).random((_SETS, len(weights))) < chances
    return dict(Counter(JOINER.join(listed[at] for at in np.flatnonzero(row)) for row in holds))


def _falling(values: Sequence[str], default: str | None, drift: float) -> dict[str, float]:
    """Earlier values are more common. Of two, such as "no" and "yes", the default is by far."""
    if len(values) == 2 and default in values:
        return {each: 1 if each == default else 0.06 + 0.03 * drift for each in values}
    ranked = enumerate(values[:_MOST_VALUES], 1)
    return {each: rank**-1.2 * (1 + drift / 2 * (rank == 2)) for rank, each in ranked}
