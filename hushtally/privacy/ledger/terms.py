"""Compares the configuration with the budgets and metrics that the ledger remembers."""

import json
import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

from sqlalchemy import Connection, Executable, Row, func, insert, select, update

from hushtally.base.times import LATEST, format_span, format_time, parse_span
from hushtally.config import recorded
from hushtally.config.epsilon import to_units
from hushtally.config.history import FormerSegments, RecordedMetric
from hushtally.config.model import Budget, Config, Metric
from hushtally.database.relays import compare_covers, compare_relays
from hushtally.database.schema import budgets, metrics, releases
from hushtally.errors import ConfigError
from hushtally.privacy.ledger.account import Account, recorded_terms
from hushtally.privacy.ledger.first_window import backlog, first_window, retained_from
from hushtally.privacy.ledger.generations import (
    ChangedMetricError,
    changed,
    compare_generations,
    recorded_settings,
    unit_of,
)

_HOW_TO_CORRECT = (
    "a metric without a release has changed. If no app and no stored report has its old settings, "
    "`hushtally budget CONFIG --apply` replaces them"
)
_log = logging.getLogger(__name__)


@dataclass
class Amendment:
    """What would bring the ledger in line with the configuration."""

    config: Config
    # Each with its past, and with its windows starting where the ledger has them.
    metrics: dict[str, RecordedMetric] = field(default_factory=dict)
    first_windows: dict[str, int] = field(default_factory=dict)
    statements: list[Executable] = field(default_factory=list)
    recounts: list[str] = field(default_factory=list)  # budgets that gain or lose their delta
    loosenings: list[str] = field(default_factory=list)  # changes that allow more spending
    warnings: list[str] = field(default_factory=list)
    corrects: bool = False

    def correct(self, change: ChangedMetricError) -> None:
        """For a change to a metric without a release, which would harm apps that have shipped."""
        if not self.corrects:
            raise ChangedMetricError(f"{_HOW_TO_CORRECT}. Otherwise:\n\n{change}") from None
        self.loosenings.append(str(change).partition(" since ")[0].partition(";")[0])

    def record(self, connection: Connection) -> None:
        for statement in self.statements:
            connection.execute(statement)
        for name in self.recounts:
            Account.recounted(connection, name, self.config.budgets[name]).save(connection)
        for warning in self.warnings:
            _log.warning("warning: %s", warning)


def compare(
    connection: Connection, config: Config, *, for_collector: bool = False, corrects: bool = False
) -> Amendment:
    """Raises ConfigError for a change that would alter the meaning of a stored tally.

    A collector has no candidates and spends nothing, so only what makes a report valid is compared.
    With `corrects`, the operator vouches that no app has an unreleased metric's old settings.
    """
    amendment = Amendment(config, corrects=corrects)
    known_budgets = {row.name: row for row in connection.execute(select(budgets))}
    known_metrics = {row.name: row for row in connection.execute(select(metrics))}
    for name, budget in () if for_collector else config.budgets.items():
        _compare_budget(connection, amendment, name, budget, known_budgets.get(name))
    for written in config.metrics.values():
        _compare_metric(connection, amendment, written, known_metrics, for_collector)
    if not for_collector:
        amendment.statements += compare_relays(connection, config)
        amendment.statements += compare_covers(
            connection, amendment.metrics.values(), lowers=corrects
        )
    return amendment


def _compare_metric(
    connection: Connection,
    amendment: Amendment,
    written: Metric,
    known: Mapping[str, Row[Any]],
    for_collector: bool,
) -> None:
    name, windows, old = written.name, written.windows, known.get(written.name)
    earliest = select(func.min(releases.c.window_start)).where(releases.c.metric == name)
    first_stored = connection.scalar(earliest)
    # A job's copy of the configuration may be out of date, so it never corrects the ledger.
    is_copy = isinstance(written, RecordedMetric) and not written.is_assumed
    is_open = first_stored is None and not is_copy
    parameters = json.loads(old.parameters) if old else {}
    if old is None:
        _check_folder_is_free(name, list(known))
    elif is_open:
        _compare_unit(amendment, written, old)
    elif change := _changed_unit(written, parameters, unit_of(written)):
        raise change
    if old and is_copy and windows.containing(old.first_window) == old.first_window:
        first = old.first_window
    else:
        first = first_window(
            written, old, known.values(), old.first_window if old and is_copy else first_stored
        )
    if old is None or is_open:
        parameters |= unit_of(written) | {"start": windows.start}
    # Segments are dropped when a run records that, and a collector cannot know when that is.
    dropped_from = LATEST if for_collector else windows.first_from(int(time.time()) + 1)
    given = written, _former_segments(written, old, dropped_from), not for_collector
    try:
        metric, statements = compare_generations(connection, *given)
    except ChangedMetricError as error:
        if not (is_open and (oldest := recorded_settings(connection, name, 0))):
            raise
        # A report without a fingerprint must never be read under other settings than its own.
        parameters.setdefault("first_fingerprint", recorded.mechanism_from(oldest).fingerprint)
        if old and _has_begun(old):
            amendment.correct(error)
        else:  # no app sends a metric before its start
            amendment.warnings.append(
                f"{name} has not begun, so its new settings replace the old ones. If an app has "
                f"shipped with the old ones, mend this before the first release: {error}"
            )
        metric, statements = compare_generations(connection, *given, afresh=True)
    if "first_fingerprint" in parameters:
        metric = replace(metric, first_fingerprint=parameters["first_fingerprint"])
    amendment.statements += statements
    columns = _changeable(metric) | {"parameters": json.dumps(parameters), "first_window": first}
    if old is None or first < old.first_window:
        kept_from = retained_from(connection, amendment.config, known.values())
        if old:  # retention did wait for the windows that the metric already had
            kept_from = max(old.pruned_before, min(kept_from, old.first_window))
        columns["pruned_before"] = kept_from if old or first < time.time() else 0
        if known and (count := backlog(connection, metric, first, old)):
            amendment.loosenings.append(
                f"metrics.{name}.start is {format_time(first)}, which charges {count:,} past "
                "windows, even empty ones"
            )
    _write_metric(amendment, metric, old, columns)
    if not for_collector:
        if first >= windows.end:
            raise ConfigError(f"metrics.{name}.end: is before its first window; set `start` too")
        metric = replace(metric, windows=replace(windows, start=first))
    amendment.metrics[name], amendment.first_windows[name] = metric, first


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


def _has_begun(old: Row[Any]) -> bool:
    return bool(json.loads(old.parameters)["start"] <= time.time())


def _changed_unit(
    metric: Metric, was: Mapping[str, Any], keys: Iterable[str]
) -> ChangedMetricError | None:
    now, cure = unit_of(metric), "give the new settings a new metric name"
    return next((changed(metric, k, was[k], now[k], cure) for k in keys if was[k] != now[k]), None)


def _compare_unit(amendment: Amendment, metric: Metric, old: Row[Any]) -> None:
    """Reports show neither their window's length nor their cap, and both bound the sensitivity."""
    was = json.loads(old.parameters)
    is_unsafe = {
        "window": _has_begun(old) or parse_span(was["window"]) % metric.windows.length != 0,
        "max_reports_per_client": metric.max_reports_per_client < was["max_reports_per_client"],
    }
    if change := _changed_unit(metric, was, filter(is_unsafe.get, is_unsafe)):
        amendment.correct(change)


def _check_segments(metric: Metric, old: Row[Any]) -> None:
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
    _check_segments(metric, old)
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


def _write_metric(
    amendment: Amendment, metric: Metric, old: Row[Any] | None, columns: dict[str, object]
) -> None:
    if old is None:
        amendment.statements.append(insert(metrics).values(name=metric.name, **columns))
        return
    if metric.budget != old.budget:
        amendment.loosenings.append(
            f"metrics.{metric.name}.budget moves from {old.budget} to {metric.budget}"
        )
    if any(getattr(old, name) != value for name, value in columns.items()):
        own = metrics.c.name == metric.name
        amendment.statements.append(update(metrics).where(own).values(columns))
