"""Compares the configuration with the budgets and metrics that the ledger remembers."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

from sqlalchemy import Connection, Executable, Row, insert, select, update

from hushtally.base.times import LATEST, format_span, format_time
from hushtally.config import recorded
from hushtally.config.epsilon import to_units
from hushtally.config.history import FormerSegments, RecordedMetric
from hushtally.config.model import Budget, Config, Metric
from hushtally.database.schema import budgets, metrics, releases
from hushtally.errors import ConfigError
from hushtally.privacy.ledger.account import Account, recorded_terms
from hushtally.privacy.ledger.generations import ChangedMetricError, changed, compare_generations


@dataclass
class Amendment:
    """What would bring the ledger in line with the configuration."""

    config: Config
    # Each with its past, and with its windows starting where the ledger has them.
    metrics: dict[str, RecordedMetric] = field(default_factory=dict)
    statements: list[Executable] = field(default_factory=list)
    recounts: list[str] = field(default_factory=list)  # budgets that gain or lose their delta
    loosenings: list[str] = field(default_factory=list)  # changes that allow more spending

    def record(self, connection: Connection) -> None:
        for statement in self.statements:
            connection.execute(statement)
        for name in self.recounts:
            Account.recounted(connection, name, self.config.budgets[name]).save(connection)


def compare(connection: Connection, config: Config, *, for_collector: bool = False) -> Amendment:
    """Raises ConfigError for a change that would alter the meaning of a stored tally.

    A collector has no candidates and spends nothing, so only what makes a report valid is compared.
    """
    amendment = Amendment(config)
    known_budgets = {row.name: row for row in connection.execute(select(budgets))}
    known_metrics = {row.name: row for row in connection.execute(select(metrics))}
    for name, budget in () if for_collector else config.budgets.items():
        _compare_budget(connection, amendment, name, budget, known_budgets.get(name))
    for name, written in config.metrics.items():
        if (old := known_metrics.get(name)) is None:
            _check_folder_is_free(name, list(known_metrics))
        else:
            _check_unchanged(written, old)
        # Segments are dropped when a run records that, and a collector cannot know when that is.
        dropped_from = LATEST if for_collector else written.windows.first_from(int(time.time()) + 1)
        former = _former_segments(written, old, dropped_from)
        metric = compare_generations(
            connection, written, former, amendment.statements, not for_collector
        )
        if old is None:
            first = _add_metric(amendment, metric, known_metrics.values())
        else:
            first = _update_metric(amendment, metric, old)
        if not for_collector:
            if first >= metric.windows.end:
                raise ConfigError(
                    f"metrics.{name}.end: is before its first window; set `start` too"
                )
            metric = replace(metric, windows=replace(metric.windows, start=first))
        amendment.metrics[name] = metric
    return amendment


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


def _check_folder_is_free(name: str, known: list[str]) -> None:
    for other in known:
        if other.lower() == name.lower():
            raise ConfigError(f"metrics.{name}: the ledger spells it {other}; use that spelling")


def _fixed(metric: Metric) -> dict[str, object]:
    """What no generation of a metric may change, apart from its start."""
    window, cap = format_span(metric.windows.length), metric.max_reports_per_client
    return {"window": window, "max_reports_per_client": cap}


def _check_unchanged(metric: Metric, old: Row[Any]) -> None:
    remembered, cure = json.loads(old.parameters), "give the new settings a new metric name"
    for key, value in _fixed(metric).items():
        if remembered[key] != value:
            raise changed(metric, key, remembered[key], value, cure)
    if metric.windows.start not in (remembered["start"], old.first_window):
        was, now = map(format_time, (remembered["start"], metric.windows.start))
        raise changed(metric, "start", was, now, cure)
    # Either way, the reports of the apps in the field would be rejected.
    segments = json.loads(old.segments)
    if metric.segments and not segments and metric.other_segment is None:
        cure = "set `other_segment`, which takes the reports of apps that send no segment"
        raise changed(metric, "segments", "none", list(metric.segments), cure)
    if segments and not metric.segments:
        cure = 'keep one for all reports: segments = ["other"] and other_segment = "other"'
        raise changed(metric, "segments", segments, "none", cure)
    # Nobody has removed a segment that is still a line of the file.
    if unread := sorted(metric.segment_lines.intersection(segments).difference(metric.segments)):
        raise ChangedMetricError(
            f"metrics.{metric.name}.segments: the ledger recorded the line {unread[0]!r} as a "
            "segment, but it is not read as one. To change the segments, list only the new ones. "
            + recorded.way_back({"segments": segments}, "segments")
        )


def _former_segments(
    metric: Metric, old: Row[Any] | None, until: int
) -> tuple[FormerSegments, ...]:
    if old is None:
        return ()
    former = tuple(starmap(FormerSegments, json.loads(old.former_segments)))
    dropped = [each for each in json.loads(old.segments) if each not in metric.segments]
    other = json.loads(old.settings).get("other_segment")
    if dropped or other not in (None, metric.other_segment):
        return (*former, FormerSegments(until, dropped, other))
    return former


def _changeable(metric: RecordedMetric) -> dict[str, object]:
    """The columns that follow the configuration. They let a removed metric still be read."""
    settings = {
        "fingerprint": metric.mechanism.fingerprint,
        "other_segment": metric.other_segment,
        "lateness": metric.windows.lateness,
        "end": metric.windows.end,
        "release_epsilon": str(metric.release_epsilon),
        "delta": metric.delta and str(metric.delta),
    }
    return {
        "budget": metric.budget,
        "segments": json.dumps(metric.segments),
        "former_segments": json.dumps(metric.former_segments),
        "settings": json.dumps(settings),
    }


def _add_metric(amendment: Amendment, metric: RecordedMetric, known: Collection[Row[Any]]) -> int:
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
            parameters=json.dumps(_fixed(metric) | {"start": metric.windows.start}),
            first_window=first,
            pruned_before=pruned_before if first < now else 0,
            **_changeable(metric),
        )
    )
    return first


def _update_metric(amendment: Amendment, metric: RecordedMetric, old: Row[Any]) -> int:
    if metric.budget != old.budget:
        amendment.loosenings.append(
            f"metrics.{metric.name}.budget moves from {old.budget} to {metric.budget}"
        )
    columns = _changeable(metric)
    if any(getattr(old, name) != value for name, value in columns.items()):
        own = metrics.c.name == metric.name
        amendment.statements.append(update(metrics).where(own).values(columns))
    return int(old.first_window)
