"""Predicts what decoding and publishing a window take, so that too much is refused in time."""

import logging
import math
import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from hushtally.base.limits import MAX_DECODING_BYTES, MAX_DECODING_SECONDS
from hushtally.config.model import Config, Metric
from hushtally.errors import ConfigError
from hushtally.estimators.registry import estimator_for

_PROGRAM_BYTES = 300 << 20
_BYTES_PER_CELL = 24  # a roll-up holds one release, the running sums and a copy of those
_BYTES_PER_ESTIMATE = 100
_BYTES_PER_ROW = 2400  # as objects, as JSON and as CSV
_COPIES_OF_TEXT = 12
_SECONDS_PER_ROW = 1e-4
_SECONDS_PER_SEGMENT = 0.01
_OVERESTIMATE = 2  # a prediction may be about this many times the real peak
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Demand:
    """The most that one window of a metric takes to decode and publish."""

    memory: float  # bytes
    seconds: float  # of one core
    description: str  # these figures, their cause and a cure

    @property
    def is_within_limits(self) -> bool:
        return self.memory <= MAX_DECODING_BYTES and self.seconds <= MAX_DECODING_SECONDS


def demand_of(metric: Metric) -> Demand:
    """The prediction for a metric, with all its generations, from its configuration alone."""
    estimators, segments = list(map(estimator_for, metric.mechanisms)), len(metric.segments)
    costs = [each.decoding_cost() for each in estimators]
    # The generations are decoded in turn, and a value that several of them list has one row.
    listed = [value for each in estimators if metric.earlier for value in each.listed]
    estimates = sum(each.rows for each in costs)
    values = max(estimates - (len(listed) - len(set(listed))), *(each.rows for each in costs))
    value_bytes = sum(each.value_bytes for each in costs) * values / max(estimates, 1)
    cells, rows = math.prod(metric.shape), values * (segments + 1)
    text = (
        value_bytes * (segments + 1)
        + sum(len(each.encode()) for each in metric.segments) * values
        + len(metric.name) * rows
    )
    estimating = max(e.memory for e in costs) + _BYTES_PER_ESTIMATE * estimates * (segments + 1)
    publishing = _BYTES_PER_ROW * rows + _COPIES_OF_TEXT * text
    memory = _PROGRAM_BYTES + _BYTES_PER_CELL * cells + max(estimating, publishing)
    seconds = _SECONDS_PER_ROW * rows + sum(
        each.seconds + segments * ((each.part_seconds or each.seconds) + _SECONDS_PER_SEGMENT)
        for each in costs
    )
    cure = "end an `earlier` generation, or " * bool(metric.earlier) + costs[0].cure
    return Demand(
        memory,
        seconds,
        f"a window has {cells:,} cells and {rows:,} rows, and may take {memory / 2**30:,.2f} GiB "
        f"and {seconds / 60:,.0f} CPU-minutes to decode and publish. The limits are "
        f"{MAX_DECODING_BYTES >> 30} GiB and {MAX_DECODING_SECONDS // 60} minutes; "
        f"{'list fewer `segments`, or ' if segments else ''}{cure} (see docs/limits.md)",
    )


def check_decodable(config: Config, held: Collection[str], *, decodes_here: bool = False) -> None:
    """Raises ConfigError for a metric past the limits, unless the ledger already holds it.

    Call it before the ledger records new metrics. A held metric gets a warning, and is refused only
    if it is to be decoded on this machine and cannot fit in its memory.
    """
    for name, metric in config.metrics.items():
        check_metric(metric, is_held=name in held, decodes_here=decodes_here)


def check_metric(metric: Metric, *, is_held: bool, decodes_here: bool) -> None:
    """`check_decodable` for one metric."""
    demand = demand_of(metric)
    if demand.is_within_limits:
        return
    message = f"metrics.{metric.name}: {demand.description}"
    if not is_held:
        raise ConfigError(message)
    if decodes_here and demand.memory > _OVERESTIMATE * (memory := _machine_memory()):
        raise ConfigError(
            f"{message}. This machine has only {memory / 2**30:,.1f} GiB. If the ledger refuses "
            "the change, give the metric a new name"
        )
    _warn_once(message)


def _machine_memory() -> float:
    if not hasattr(os, "sysconf"):  # Windows
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@cache
def _warn_once(message: str) -> None:
    """`stream` checks again for every window."""
    _log.warning("%s", message)
