"""The mechanism with the least error for a metric, and its block of configuration."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from hushtally.config.model import Metric
from hushtally.errors import ConfigError
from hushtally.estimators.interface import halvings
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.domains import ItemSet
from hushtally.mechanisms.registry import mechanism_class
from hushtally.planning.forecast import Forecast
from hushtally.planning.gains import CLEARLY_BETTER, with_mechanism

Ranking = list[tuple[float, Metric]]


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    """The mechanism with the least error, and a block of configuration that selects it."""

    mechanism: str
    std_errors: dict[str, float]  # of each mechanism that fits, the best first
    block: str


def _alternatives(mechanism: Mechanism) -> Iterator[tuple[str, dict[str, Any]]]:
    """The mechanisms that answer the same question, each with its settings."""
    if mechanism.relay:  # each kind of question has one relayed mechanism
        return
    closed, candidates = getattr(mechanism, "values", ()), getattr(mechanism, "candidates", ())
    # With fewer, collisions with unlisted values, which no forecast can know, would dominate.
    pools = halvings(2 * 65_536, 128)
    hashed = [{"cohorts": each, "candidates": closed or candidates} for each in pools]
    if isinstance(mechanism.domain, ItemSet):
        if closed:
            yield "sampled_flags", {"values": closed}
        if most := getattr(mechanism, "max_items", None):
            yield from (("set_hashing", each | {"max_items": most}) for each in hashed)
        return
    if len(closed) > 1:
        settings = {"values": closed, "field_names": mechanism.field_names}
        if len(closed) > 2:  # of two values, it is randomized response
            yield "subset_selection", settings
        yield "randomized_response", settings
        yield "unary_encoding", settings
    # Only hashing lets a client hold a value that is not listed.
    if (closed or candidates) and not mechanism.field_names:
        yield from (("local_hashing", each) for each in hashed)


def ranked_alternatives(metric: Metric, clients: int, share: float) -> Ranking:
    """The metric under each alternative mechanism, with its share's standard error, best first.

    Subset selection comes first unless another is clearly better.
    """
    values, ranked = len(estimator_for(metric.mechanism).listed), []
    kept: dict[str, Any] = {"local_epsilon": _epsilon_of(metric.mechanism)}
    kept |= metric.mechanism.reporting()
    for name, settings in _alternatives(metric.mechanism):
        with suppress(ConfigError):  # its report or its tally is too large
            alternative = with_mechanism(metric, mechanism_class(name)(**settings | kept))
            ranked.append(
                (Forecast(alternative, values).std_error(clients, share).total, alternative)
            )

    def handicapped(pair: tuple[float, Metric]) -> float:
        return pair[0] * (CLEARLY_BETTER if pair[1].mechanism.name == "subset_selection" else 1)

    return sorted(ranked, key=handicapped)


def _epsilon_of(mechanism: Mechanism) -> float:
    """One that was written stays exact, or the ledger would take it for a change."""
    derived = min(max(round(mechanism.epsilon, 6), 1e-6), 100)
    return getattr(mechanism, "local_epsilon", derived)


def ranked_sizes(metric: Metric, clients: int, share: float) -> Ranking:
    """The same for a mechanism without alternatives, at its own size and at each cheaper one."""
    estimator, ranked = estimator_for(metric.mechanism), []
    sizes: list[dict[str, Any]] = [{}, *estimator.cheaper_settings()]
    for settings in sizes:
        sized = with_mechanism(metric, replace(metric.mechanism, **settings))
        error = Forecast(sized, len(estimator.listed)).std_error(clients, share)
        ranked.append((error.total, sized))
    return sorted(ranked, key=lambda pair: pair[0])


def recommend(ranked: Ranking, block_of: Callable[[Metric], str]) -> Recommendation | None:
    """The first of a ranking, if there is one, with the configuration that selects it."""
    if not ranked:
        return None
    std_errors: dict[str, float] = {}
    for error, alternative in ranked:
        std_errors.setdefault(alternative.mechanism.name, error)
    best = ranked[0][1]
    return Recommendation(
        mechanism=best.mechanism.name, std_errors=std_errors, block=block_of(best)
    )
