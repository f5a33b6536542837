"""Compares the configuration with the budgets and metrics that the ledger remembers."""

import hashlib
import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, Executable, Row, insert, select, update

from hushtally.base.times import format_span, format_time
from hushtally.config.epsilon import to_units
from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import ConfigError
from hushtally.privacy.ledger.account import Account, recorded_terms
from hushtally.privacy.ledger.schema import budgets, metrics, releases


class ChangedMetricError(ConfigError):
    """A metric that differs from the one that the ledger recorded."""


@dataclass
class Amendment:
    """What would bring the ledger in line with the configuration."""

    config: Config  # with each metric's windows starting where the ledger has them
    statements: list[Executable] = field(default_factory=list)
    recounts: list[str] = field(default_factory=list)  # budgets that gain or lose their delta
    loosenings: list[str] = field(default_factory=list)  # changes that allow more spending

    def record(self, connection: Connection) -> None:
        for statement in self.statements:
            connection.execute(statement)
        for name in self.recounts:
            Account.recounted(connection, name, self.config.budgets[name]).save(connection)


def compare(connection: Connection, config: Config) -> Amendment:
    """Raises ConfigError for a change that would alter the meaning of a stored tally."""
    amendment = Amendment(config)
    known_budgets = {row.name: row for row in connection.execute(select(budgets))}
    known_metrics = {row.name: row for row in connection.execute(select(metrics))}
    for name, budget in config.budgets.items():
        _compare_budget(connection, amendment, name, budget, known_budgets.get(name))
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
            _check_unchanged(metric, fixed_parameters(metric, with_list=False), old)


def describe_per(per: int | None) -> str:
    return format_span(per) if per else "lifetime"


def _compare_budget(
    connection: Connection, amendment: Amendment, name: str, new: Budget, row: Row[Any] | None
) -> None:
    terms = {
        "epsilon": to_units(new.epsilon),
        "per": new.per,
        "reserve": to_units(new.reserve),
        "delta": new.delta and str(new.delta),
    }
    if row is None:
        amendment.loosenings.append(f"budgets.{name} is new")
        amendment.statements.append(
            insert(budgets).values(name=name, spent_on_firsts="0", spent_on_revisions="0", **terms)
        )
        return
    if (old := recorded_terms(row)) == new:
        return
    if (old.delta is None) != (new.delta is None):
        gaussian = (releases.c.budget == name) & ~releases.c.withheld & releases.c.rho.is_not(None)
        if new.delta is None and connection.scalar(
            select(select(releases).where(gaussian).exists())
        ):
            raise ConfigError(
                f"budgets.{name}.delta: cannot be removed, because the budget has paid for "
                f"Gaussian releases, which have no pure epsilon. Put back delta = {old.delta}"
            )
        amendment.recounts.append(name)
    amendment.statements.append(update(budgets).where(budgets.c.name == name).values(terms))
    loosened = {
        f"epsilon grows from {old.epsilon:f} to {new.epsilon:f}": new.epsilon > old.epsilon,
        f"delta grows from {old.delta or 0} to {new.delta}": (new.delta or 0) > (old.delta or 0),
        f"per shortens from {describe_per(old.per)} to {describe_per(new.per)}": (
            new.per is not None and (old.per is None or new.per < old.per)
        ),
        f"reserve shrinks from {old.reserve:f} to {new.reserve:f}": (
            new.reserve < old.reserve and new.epsilon - new.reserve > old.epsilon - old.reserve
        ),
    }
    amendment.loosenings += [f"budgets.{name}.{text}" for text, holds in loosened.items() if holds]


def fixed_parameters(metric: Metric, *, with_list: bool) -> dict[str, object]:
    """All that a metric may never change. A list stands as its digest."""
    fixed: dict[str, object] = {
        "window": format_span(metric.windows.length),
        "max_reports_per_client": metric.max_reports_per_client,
    }
    listed = {"candidates": getattr(metric.mechanism, "candidates", ())} if with_list else {}
    for key, value in (metric.mechanism.parameters() | listed).items():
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
    fixed = fixed_parameters(metric, with_list=metric.mechanism.tally_kind.fixes_list)
    amendment.statements.append(
        insert(metrics).values(
            name=metric.name,
            parameters=json.dumps(fixed | {"start": metric.windows.start}),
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
    remembered = json.loads(old.parameters)
    # Once a tally has had a cell for each candidate, the list stays, whatever tally comes next.
    _check_unchanged(metric, fixed_parameters(metric, with_list="candidates" in remembered), old)
    if metric.mechanism.tally_kind.fixes_list and "candidates" not in remembered:
        fixed = json.dumps(remembered | fixed_parameters(metric, with_list=True))
        amendment.statements.append(
            update(metrics).where(metrics.c.name == metric.name).values(parameters=fixed)
        )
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
