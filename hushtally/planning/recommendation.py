"""The mechanism with the least error for a metric, and its block of configuration."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hushtally.base.times import format_span
from hushtally.config.model import Budget, Metric
from hushtally.errors import ConfigError
from hushtally.estimators.interface import halvings
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.unary_encoding import UnaryEncoding
from hushtally.planning.forecast import Forecast
from hushtally.planning.gains import with_mechanism
from hushtally.privacy.ledger.terms import describe_per

_MOST_WRITTEN_OUT = 12  # values; a longer list goes in a file


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    """The mechanism with the least error, and a block of configuration that selects it."""

    mechanism: str
    std_errors: dict[str, float]  # of each mechanism that fits, the best first
    block: str


def _alternatives(mechanism: Mechanism) -> Iterator[Mechanism]:
    """The mechanisms that answer the same question at the same local epsilon."""
    epsilon = min(max(mechanism.epsilon, 1e-6), 100)
    # Only hashing lets a client hold a value that is not listed.
    if len(closed := getattr(mechanism, "values", ())) > 1:
        yield RandomizedResponse(values=closed, local_epsilon=epsilon)
        yield UnaryEncoding(values=closed, local_epsilon=epsilon)
    # With fewer, collisions with unlisted values, which no forecast can know, would dominate.
    for cohorts in halvings(2 * 65_536, 128):
        yield LocalHashing(cohorts=cohorts, local_epsilon=epsilon, candidates=_listed(mechanism))


def _listed(mechanism: Mechanism) -> tuple[str, ...]:
    return getattr(mechanism, "values", ()) or getattr(mechanism, "candidates", ())


def ranked_alternatives(metric: Metric, clients: int, share: float) -> list[tuple[float, Metric]]:
    """The metric under each alternative mechanism, with its share's standard error, best first."""
    values, ranked = len(estimator_for(metric.mechanism).listed), []
    metric = replace(metric, tally=metric.tally or "least_noise")
    for mechanism in _alternatives(metric.mechanism):
        with suppress(ConfigError):  # its tally is too large
            alternative = with_mechanism(metric, mechanism)
            errors = Forecast(alternative, values).errors(clients, share)
            ranked.append((errors.total / errors.reports, alternative))
    return sorted(ranked, key=lambda pair: pair[0])


def recommend(
    metric: Metric, clients: int, share: float, new_budget: Budget | None = None
) -> Recommendation | None:
    """The best mechanism for a metric that lists values or candidates, and None for any other.

    With `new_budget`, the block defines that budget too and keeps the metric's name.
    """
    listed = _listed(metric.mechanism)
    if not listed or not (ranked := ranked_alternatives(metric, clients, share)):
        return None
    std_errors: dict[str, float] = {}
    for error, alternative in ranked:
        std_errors.setdefault(alternative.mechanism.name, error)
    best = ranked[0][1]
    if new_budget is None:
        # The ledger refuses a changed mechanism under the old name.
        block = _metric_block(best, f"{metric.name[:97]}_v2", listed)
    else:
        delta = f"delta = {new_budget.delta:e}\n" if new_budget.delta else ""
        block = (
            f"[budgets.{metric.budget}]\nepsilon = {new_budget.epsilon:f}\n{delta}"
            f'per = "{describe_per(new_budget.per)}"\n\n{_metric_block(best, metric.name, listed)}'
        )
    return Recommendation(mechanism=best.mechanism.name, std_errors=std_errors, block=block)


def _metric_block(metric: Metric, name: str, listed: Sequence[str]) -> str:
    mechanism = metric.mechanism
    written = _toml_list(listed)
    if len(listed) > _MOST_WRITTEN_OUT:
        written = f'"{name}.txt"  # write the {len(listed):,} values there, one on each line'
    settings: dict[str, object] = {"mechanism": _toml_text(mechanism.name)}
    if isinstance(mechanism, LocalHashing):
        settings |= {"cohorts": mechanism.cohorts, "candidates": written}
    else:
        settings["values"] = written
    settings |= {
        "local_epsilon": round(mechanism.epsilon, 6),
        "window": _toml_text(format_span(metric.windows.length)),
        "budget": _toml_text(metric.budget),
        "release_epsilon": f"{metric.release_epsilon:f}",
        "tally": _toml_text(metric.tally or "least_noise")
        + "  # the candidates cannot change after a release" * mechanism.tally_kind.fixes_list,
    }
    if metric.expected_reports:
        settings["expected_reports"] = metric.expected_reports
    if metric.segments:
        settings["segments"] = _toml_list(metric.segments)
    if metric.max_reports_per_client > 1:
        settings["max_reports_per_client"] = metric.max_reports_per_client
    title = f"[metrics.{_toml_text(name) if '.' in name else name}]\n"
    return title + "".join(f"{key} = {value}\n" for key, value in settings.items())


def _toml_text(text: str) -> str:
    spelled = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(spelled)}"'


def _toml_list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_toml_text, texts))}]"
