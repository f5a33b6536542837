"""Decides whether a job may go on from the state of another, after a savepoint or an update."""

import hashlib
import secrets
from collections.abc import Mapping
from typing import Any

from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.errors import UsageError

_FORM = 3  # raise it with any change to what the streaming transforms keep in state


def cannot_carry_over(reason: str) -> UsageError:
    return UsageError(
        f"this job cannot go on from the state that it was given, because {reason}. Cancel it, and "
        "start it again without the savepoint or --update. It then finds its place in the ledger, "
        "and reads the open windows again from the broker"
    )


class StateGuard:
    """Marks new state with the settings that give it its meaning, and refuses any other state.

    State is a dict. Once `end` has marked it, only the job that ended it may still use it.
    """

    def __init__(self, config: RecordedConfig, until: int | None = None) -> None:
        self._job, self._until = secrets.token_hex(8), until
        self._archive = config.archive
        self._metrics = {name: _digest(metric) for name, metric in config.metrics.items()}

    def new(self) -> dict[str, Any]:
        return {
            "form": _FORM,
            "metrics": self._metrics,
            "until": self._until,
            "archive": self._archive,
        }

    def end(self, state: Mapping[str, Any]) -> dict[str, Any]:
        return {**state, "ended": self._job}

    def checked(self, state: object) -> dict[str, Any]:
        """Returns a shallow copy of the state. Raises UsageError if this job cannot use it."""
        if not isinstance(state, dict) or state.get("form") != _FORM:
            raise cannot_carry_over("another version of hushtally wrote it")
        if state.get("ended", self._job) != self._job:
            raise cannot_carry_over("the earlier job was drained, or ended with `flink stop`")
        if state["metrics"] != self._metrics:
            name = min(name for name, _ in state["metrics"].items() ^ self._metrics.items())
            change = "changed" if name in self._metrics else "removed"
            raise cannot_carry_over(
                f"metric {name} was {change if name in state['metrics'] else 'added'}"
            )
        if state["until"] != self._until:
            raise cannot_carry_over("its range ends at another time")
        if state["archive"] != self._archive:  # it would lack the start of each open window
            raise cannot_carry_over("`archive` was changed")
        return dict(state)


def _digest(metric: RecordedMetric) -> bytes:
    """Covers what decides which reports count, in which cells, and when and where they are due."""
    generations = [
        (
            each.fingerprint,
            each.shape,
            each.tally_kind,
            tuple(getattr(each, "candidates", ())) if each.tally_kind.fixes_list else (),
        )
        for each in metric.mechanisms
    ]
    settings = (
        generations,
        [each.end for each in metric.earlier],
        (metric.segments, metric.other_segment),
        [(each.until, tuple(each.segments), each.other_segment) for each in metric.former_segments],
        (metric.windows, metric.budget, metric.max_reports_per_client),
    )
    return hashlib.sha256(repr(settings).encode()).digest()[:8]
