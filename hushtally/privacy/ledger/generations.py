"""Holds a metric's generations to those that the ledger recorded. No released one is lost."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Executable, Row, delete, func, insert, select, update

from hushtally.base.times import LATEST, format_span
from hushtally.config import recorded
from hushtally.config.derived import with_fixed_lists
from hushtally.config.history import FormerSegments, RecordedMetric
from hushtally.config.model import Generation, Metric
from hushtally.database.schema import generations, metrics, releases
from hushtally.errors import ConfigError, LedgerError
from hushtally.mechanisms.interface import Mechanism

_WITHOUT_SETTINGS = select(*(each for each in generations.c if each.name != "settings"))


class ChangedMetricError(ConfigError):
    """A metric that differs from the one that the ledger recorded."""


def changed(metric: Metric, key: str, was: object, now: object, cure: str) -> ChangedMetricError:
    return ChangedMetricError(
        f"metrics.{metric.name}.{key}: changed from {was} to {now} since the ledger recorded the "
        f"metric. Change it back, or {cure}"
    )


def compare_generations(
    connection: Connection,
    metric: Metric,
    former_segments: tuple[FormerSegments, ...],
    has_candidates: bool,
    *,
    afresh: bool = False,
) -> tuple[RecordedMetric, list[Executable]]:
    """The metric with every generation that the ledger knows, and what would record the rest.

    With `afresh`, which is only for a metric without a release, the recorded ones are dropped.
    """
    own = generations.c.metric == metric.name
    statements: list[Executable] = [delete(generations).where(own)] if afresh else []
    query = _WITHOUT_SETTINGS.where(own).order_by("number")
    rows = () if afresh else connection.execute(query).all()
    unmatched = {row.number: row for row in rows}
    numbered: dict[int, Mechanism] = {}
    count, written = len(rows), []
    for each in (*metric.earlier, Generation(metric.mechanism)):
        mechanism, fixed = each.mechanism, recorded.fixed_parameters(each.mechanism)
        row = next((row for row in unmatched.values() if _parameters(row) == fixed), None)
        number, count = (row.number, count) if row else (count, count + 1)
        if row and each.end < (row.ends or LATEST):  # a revision must count what its window did
            kept_until = min(row.ends or LATEST, _next_window(connection, metric))
            each = replace(each, end=max(each.end, kept_until))
        written.append(each)
        numbered[number] = mechanism
        unmatched.pop(number, None)
        if has_candidates and (changes := _changes(connection, metric, each, row)):
            statements.append(
                update(generations).where(own, generations.c.number == number).values(changes)
                if row
                else insert(generations).values(metric=metric.name, number=number, **changes)
            )
    retired = []
    for number, row in unmatched.items():
        settings = recorded_settings(connection, metric.name, number)
        added = [each for key, each in numbered.items() if key >= len(rows)]
        # A new generation with the end of this one is this one, altered.
        is_altered = any(each.end == row.ends and each.mechanism in added for each in written)
        if row.ends is None or settings is None or is_altered:
            raise _missing(metric, row, settings, added)
        numbered[number] = recorded.mechanism_from(settings)
        retired.append(Generation(numbered[number], row.ends))
    try:
        earlier = (*written[:-1], *retired)
        known = RecordedMetric.of(metric, earlier, numbered[0].fingerprint, former_segments)
    except ConfigError as error:
        raise ChangedMetricError(f"metrics.{metric.name}.{error} (the ledger has one)") from None
    listed = (row.number for row in rows if "candidates" in json.loads(row.parameters))
    fixed_lists = {numbered[number].fingerprint for number in listed}
    return with_fixed_lists(known, fixed_lists) if has_candidates else known, statements


def unit_of(metric: Metric) -> dict[str, object]:
    """The settings that say what one client may add to a tally."""
    window, cap = format_span(metric.windows.length), metric.max_reports_per_client
    return {"window": window, "max_reports_per_client": cap}


def check_not_corrected(connection: Connection, metric: Metric) -> None:
    """Refuses a job that began before the metric was corrected."""
    row = connection.execute(select(metrics).filter_by(name=metric.name)).one()
    parameters, behind = json.loads(row.parameters), metric.windows.start - row.first_window
    fits = unit_of(metric).items() <= parameters.items()
    if "first_fingerprint" in parameters:  # its generations have been replaced
        rows = connection.execute(_WITHOUT_SETTINGS.filter_by(metric=metric.name))
        known = [json.loads(each.parameters).items() for each in rows]
        for each in metric.mechanisms:
            own = recorded.fixed_parameters(each, with_list=each.tally_kind.fixes_list).items()
            fits &= any(own <= other for other in known)
    if not fits or behind < 0 or behind % metric.windows.length:
        raise LedgerError(f"the ledger has other settings for {metric.name}; restart the job")


def _next_window(connection: Connection, metric: Metric) -> int:
    query = select(func.max(releases.c.window_start)).where(releases.c.metric == metric.name)
    last: int | None = connection.scalar(query)
    return 0 if last is None else last + metric.windows.length


def recorded_settings(connection: Connection, metric: str, number: int) -> dict[str, Any] | None:
    """None for a generation from before format 4, until a run has seen it configured."""
    own = (generations.c.metric == metric) & (generations.c.number == number)
    settings = connection.scalar(select(generations.c.settings).where(own))
    return recorded.read_settings(settings) if settings else None


def is_recorded(connection: Connection, metric: Metric) -> bool:
    """Whether the ledger has the metric's current generation."""
    rows = connection.execute(_WITHOUT_SETTINGS.filter_by(metric=metric.name))
    return recorded.fixed_parameters(metric.mechanism) in map(_parameters, rows)


def _parameters(row: Row[Any]) -> dict[str, object]:
    fixed = json.loads(row.parameters).items()
    return {key: value for key, value in fixed if key not in ("candidates", "fields")}


def _changes(
    connection: Connection, metric: Metric, generation: Generation, row: Row[Any] | None
) -> dict[str, object]:
    """The columns to write, or none if the ledger is up to date."""
    mechanism = generation.mechanism
    # Once a tally has had a cell for each candidate, the list stays, whatever tally comes next.
    fixed_list = row and json.loads(row.parameters).get("candidates")
    fixed = recorded.fixed_parameters(
        mechanism, with_list=bool(fixed_list) or mechanism.tally_kind.fixes_list
    )
    if row and fixed_list and fixed_list != fixed["candidates"]:
        cure = "use a new metric name, or a new generation that changes what devices send. "
        cure += recorded.way_back(
            recorded_settings(connection, metric.name, row.number), "candidates"
        )
        raise changed(metric, "candidates", fixed_list, fixed["candidates"], cure)
    # A table's fingerprint covers only its values, but the names say what its tallies mean.
    names, were = list(mechanism.field_names), row and json.loads(row.parameters).get("fields")
    if were and were != names:
        cure = "change its values too, and keep the old table as an earlier generation"
        raise changed(metric, "fields", were, names, cure)
    fixed |= {"fields": names} if names else {}
    settings = recorded.settings_of(mechanism)
    ends, digest = (
        None if generation.end == LATEST else generation.end,
        recorded.digest_of(settings),
    )
    if row and (json.loads(row.parameters), row.ends, row.settings_digest) == (fixed, ends, digest):
        return {}
    return {
        "parameters": json.dumps(fixed),
        "ends": ends,
        "settings": json.dumps(settings),
        "settings_digest": digest,
    }


def _missing(
    metric: Metric, row: Row[Any], settings: dict[str, Any] | None, added: Sequence[Mechanism]
) -> ChangedMetricError:
    successor, was = added[0] if added else metric.mechanism, _parameters(row)
    table = recorded.earlier_table(
        metric.name, settings or recorded.guessed_settings(was, successor)
    )
    cure = (
        "keep the old settings as an earlier generation, for the apps that still send them. Put "
        f"this below the metric's own keys:\n\n{table}\n\n"
        "To retire that generation, give its table an `end`. After the next run you may remove it"
    )
    if not added:
        return ChangedMetricError(
            f"metrics.{metric.name}.earlier: lacks a generation that has not ended; {cure}"
        )
    now = recorded.fixed_parameters(successor)
    key = next(key for key in (*now, *was) if was.get(key) != now.get(key))
    if key == "values" and key in was:
        cure += f".\n\n{recorded.way_back(settings, key)}"
    return changed(metric, key, recorded.shown(was, key), recorded.shown(now, key), cure)
