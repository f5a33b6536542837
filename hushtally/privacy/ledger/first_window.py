"""Where a metric's windows begin. That follows from the configuration and the clock alone."""

import json
import time
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, func, select

from hushtally.base.times import DAY, LATEST, format_time
from hushtally.config.model import Config, Metric
from hushtally.database.schema import about, metrics, releases
from hushtally.privacy.ledger.generations import changed

MOST_IDLE_WINDOWS = 10  # that a slip may pay for


def first_window(
    metric: Metric, old: Row[Any] | None, known: Collection[Row[Any]], first_stored: int | None
) -> int:
    """`first_stored` is the metric's earliest window that is released or withheld."""
    windows = metric.windows
    if old is None:
        joins = bool(known) and not metric.has_own_start
        return windows.first_from(int(time.time())) if joins else windows.start
    was, start = json.loads(old.parameters)["start"], windows.start
    if first_stored is not None:
        if metric.has_own_start and windows.first_from(first_stored) == first_stored:
            return start
        if start in (was, old.first_window):
            return int(old.first_window)
        cure = f"give the metric a `start` that keeps its window {format_time(first_stored)}"
        raise changed(metric, "start", format_time(was), format_time(start), cure)
    if metric.has_own_start:
        return start
    if start != was and any(json.loads(row.parameters)["start"] == start for row in known):
        return first_window(metric, None, known, None)  # it has given up its own start
    return windows.first_from(old.first_window) if old.first_window > was else start


def backlog(connection: Connection, metric: Metric, first: int, old: Row[Any] | None) -> int:
    """How many windows this start adds behind the deployment, if they are more than a few."""
    reached = connection.scalar(select(func.max(releases.c.window_start)))
    if reached is None and metric.has_own_start:
        others = select(func.min(metrics.c.first_window)).where(metrics.c.name != metric.name)
        reached = connection.scalar(others)
    until = min(reached or 0, int(time.time()), old.first_window if old else LATEST)
    count = len(metric.windows.within(first, until))
    return count if count > max(MOST_IDLE_WINDOWS, DAY // metric.windows.length) else 0


def retained_from(connection: Connection, config: Config, known: Collection[Row[Any]]) -> int:
    """Retention did not wait for the reports of windows that no metric had."""
    pruned_before: int = max((row.pruned_before for row in known), default=0)
    if pruned_before and config.retention is not None:
        last_active: int = connection.execute(select(about.c.last_active)).scalar_one()
        return max(pruned_before, last_active - config.retention + config.max_clock_skew)
    return pruned_before
