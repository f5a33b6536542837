"""Compares the configuration with the budgets and metrics that the ledger remembers."""

import hashlib
import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, Executable, Row, insert, select, update

from hushtally.base.times import format_span, format_time
from hushtally.config.epsilon import from_units, to_units
from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import ConfigError
from hushtally.privacy.ledger.schema import budgets, metrics


class ChangedMetricError(ConfigError):
    """A metric that differs from the one that the ledger recorded."""


@dataclass
class Amendment:
    """What would bring the ledger in line with the configuration."""

    config: Config  # with each metric's windows starting where the ledger has them
    statements: list[Executable] = field(default_factory=list)
    loosenings: list[str] = field(default_factory=list)  # changes that allow more spending


def compare(connection: Connection, config: Config) -> Amendment:
    """Raises ConfigError for a change that would alter the meaning of a stored tally."""
    amendment = Amendment(config)
    known_budgets = {row.name: row for row in connection.execute(select(budgets))}
    known_metrics = {row.name: row for row in connection.execute(select(metrics))}
    for name, budget in config.budgets.items():
        _compare_budget(amendment, name, budget, known_budgets.get(name))
    enrolled = {}
    for name, metric in config.metrics.items():
        if name in known_metrics:
            first = _compare_metric(amendment, metric, known_metrics[name])
        else:
            _check_folder_is_free(name, list(known_metrics))
            first = _add_metric(amendment, metric, known_metrics.values())
        if first >= metric.windows.end:
            raise ConfigError(f"metrics.{name}.end: is before its first window; set `start` too")
        enrolled[name] = replace(metric, windows=replace(metric.windows, start=first))
    amendment.config = replace(config, metrics=enrolled)
    return amendment


def check_report_terms(connection: Connection, config: Config) -> None:
    """Raises ChangedMetricError only for a change to what makes a report valid.

    How reports are tallied is left out, because it may depend on the candidates.
    """
    known = select(metrics)
    for old in connection.execute(known).all():
        if metric := config.metrics.get(old.name):
            fixed = _fixed(metric, metric.mechanism.parameters())
            _check_unchanged(metric, fixed, old)


def describe_per(per: int | None) -> str:
    return format_span(per) if per else "lifetime"


def _compare_budget(amendment: Amendment, name: str, budget: Budget, old: Row[Any] | None) -> None:
    epsilon, reserve = to_units(budget.epsilon), to_units(budget.reserve)
    terms = {"epsilon": epsilon, "per": budget.per, "reserve": reserve}
    if old is None:
        amendment.loosenings.append(f"budgets.{name} is new")
        amendment.statements.append(
            insert(budgets).values(name=name, spent_on_firsts="0", spent_on_revisions="0", **terms)
        )
        return
    if (old.epsilon, old.per, old.reserve) == (epsilon, budget.per, reserve):
        return
    amendment.statements.append(update(budgets).where(budgets.c.name == name).values(terms))
    loosened = {
        f"epsilon grows from {from_units(old.epsilon):f} to {budget.epsilon:f}": (
            epsilon > old.epsilon
        ),
        f"per shortens from {describe_per(old.per)} to {describe_per(budget.per)}": (
            budget.per is not None and (old.per is None or budget.per < old.per)
        ),
        f"reserve shrinks from {from_units(old.reserve):f} to {budget.reserve:f}": (
            reserve < old.reserve and epsilon - reserve > old.epsilon - old.reserve
        ),
    }
    amendment.loosenings += [f"budgets.{name}.{text}" for text, holds in loosened.items() if holds]


def fixed_parameters(metric: Metric) -> dict[str, object]:
    """All that a metric may never change. A list stands as its digest."""
    return _fixed(metric, metric.mechanism.tally_parameters())


def _fixed(metric: Metric, parameters: Mapping[str, object]) -> dict[str, object]:
    fixed: dict[str, object] = {
        "window": format_span(metric.windows.length),
        "max_reports_per_client": metric.max_reports_per_client,
    }
    for key, value in parameters.items():
        if isinstance(value, tuple):
            digest = hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
            value = f"{len(value)} values with digest {digest}"
        fixed[key] = value
    return fixed


def _check_folder_is_free(name: str, known: list[str]) -> None:
    for other in known:
        if other.lower() == name.lower():
            raise ConfigError(f"metrics.{name}: the ledger spells it {other}; use that spelling")


def _add_metric(amendment: Amendment, metric: Metric, known: Collection[Row[Any]]) -> int:
    config, first, now = amendment.config, metric.windows.start, int(time.time())
    if known and not metric.has_own_start:
        first = metric.windows.first_from(now)
    # While the metric was unknown, retention did not wait for its reports.
    pruned_before = max((row.pruned_before for row in known), default=0)
    if pruned_before and config.retention is not None:
        pruned_before = max(pruned_before, now - config.retention + config.max_clock_skew)
    amendment.statements.append(
        insert(metrics).values(
            name=metric.name,
            parameters=json.dumps(fixed_parameters(metric) | {"start": metric.windows.start}),
            segments=json.dumps(metric.segments),
            budget=metric.budget,
            first_window=first,
            pruned_before=pruned_before if first < now else 0,
        )
    )
    return first


def _check_unchanged(metric: Metric, fixed: Mapping[str, object], old: Row[Any]) -> None:
    def refuse(key: str, was: object, now: object) -> ChangedMetricError:
        return ChangedMetricError(
            f"metrics.{metric.name}.{key}: changed from {was} to {now} since the ledger recorded "
            "the metric. Change it back, or give the new settings a new metric name"
        )

    remembered = json.loads(old.parameters)
    for key, value in fixed.items():
        if remembered.get(key, "unset") != value:
            raise refuse(key, remembered.get(key, "unset"), value)
    if metric.windows.start not in (remembered["start"], old.first_window):
        raise refuse("start", format_time(remembered["start"]), format_time(metric.windows.start))
    segments = tuple(json.loads(old.segments))
    if metric.segments and not segments:  # the reports so far, which have none, would be rejected
        raise refuse("segments", "none", list(metric.segments))
    if metric.segments[: len(segments)] != segments:
        raise refuse("segments", list(segments), f"{list(metric.segments)} (only append to it)")


def _compare_metric(amendment: Amendment, metric: Metric, old: Row[Any]) -> int:
    _check_unchanged(metric, fixed_parameters(metric), old)
    segments = tuple(json.loads(old.segments))
    if metric.budget != old.budget:
        amendment.loosenings.append(
            f"metrics.{metric.name}.budget moves from {old.budget} to {metric.budget}"
        )
    if (metric.budget, metric.segments) != (old.budget, segments):
        amendment.statements.append(
            update(metrics)
            .where(metrics.c.name == metric.name)
            .values(budget=metric.budget, segments=json.dumps(metric.segments))
        )
    return int(old.first_window)
