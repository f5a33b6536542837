"""The true values that wait for their report."""

from __future__ import annotations

import json

from . import values
from .coins import FRESH
from .folder import VALUES, Folder
from .manifest import Metric

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MOST_COUNTED = 2.0**53


class Late:
    """What this process records while its flush runs, and which belongs to the next period.

    Otherwise the collector could choose a value's period, by the time that it takes to answer.
    """

    def __init__(self) -> None:
        self.before: dict[str, dict[str, Any]] = {}  # by metric, the entry without these changes
        self.changes: dict[str, dict[Callable[[Held], None], None]] = {}  # each once, in order

    def noting(self, name: str, change: Callable[[Held], None]) -> Callable[[Held], None]:
        def noted(held: Held) -> None:
            self.before.setdefault(name, dict(held.entries.get(name, {})))
            self.changes.setdefault(name, {})[change] = None
            change(held)

        return noted


class Held:
    """An entry for each metric that was recorded since its last report.

    Its `value` is None if that was bad, and `seen` is how many samples the value stands for.
    `next` has a table's fixed fields for the next period, and `lasting` marks a setting.
    """

    def __init__(self, entries: dict[str, dict[str, Any]]) -> None:
        self.entries = entries
        self.changes: list[Callable[[Held], None]] = []  # those in it that the file lacks
        self.late = Late()

    @classmethod
    def load(cls, folder: Folder) -> Held:
        """A damaged file holds nothing, so its metrics report their defaults."""
        entries = (folder.read_json(VALUES) or {}).get("metrics")
        if not isinstance(entries, dict):
            return cls({})
        return cls({name: each for name, each in entries.items() if isinstance(each, dict)})

    def save(self, folder: Folder, *, durable: bool = False) -> None:
        folder.write_json(VALUES, {"metrics": self.entries}, durable=durable)

    def restoring(self) -> Callable[[Held], None]:
        """A change that puts these entries back where they are missing."""
        text = json.dumps(self.entries)
        return lambda held: held.entries.update({**json.loads(text), **held.entries})

    def of(self, metric: Metric) -> dict[str, Any]:
        return self.entries.setdefault(metric.name, {})

    def set(self, metric: Metric, value: Any) -> None:
        entry = self.of(metric)
        earlier = entry.get("value")
        if given := _fixed_in(value, metric):
            entry["next"] = {**_fixed_in(entry.get("next"), metric), **given}
        if isinstance(value, dict) and isinstance(earlier, dict):
            value = {**earlier, **value}
        # The period keeps these, or a crash before an upgrade would be blamed on the new version.
        if kept := _fixed_in(earlier, metric):
            value = {**(value or {}), **kept}
        entry.update(value=value, seen=1)
        if metric.lasting:
            entry["lasting"] = True

    def add(self, metric: Metric, items: list[str]) -> None:
        earlier = values.read(metric, self.of(metric).get("value"))[0] or []
        self.set(metric, values.united(metric, earlier + items))

    def count(self, metric: Metric, amount: float) -> None:
        """Only the report clamps the total, or small amounts would each count as the lowest."""
        earlier = values.amount(self.of(metric).get("value")) or 0
        self.set(metric, min(max(earlier + amount, -_MOST_COUNTED), _MOST_COUNTED))

    def sample(self, metric: Metric, value: object) -> None:
        if metric.lasting or metric.fixed:
            self.set(metric, value)
            return
        entry = self.of(metric)
        earlier = entry.get("seen")
        entry["seen"] = earlier + 1 if isinstance(earlier, int) and 0 < earlier < 2**53 else 1
        if FRESH.below(entry["seen"]) == 0:
            entry["value"] = value

    def _of_period(self, metric: Metric) -> dict[str, Any]:
        return self.late.before.get(metric.name, self.entries.get(metric.name, {}))

    def value_of(self, metric: Metric) -> object:
        return self._of_period(metric).get("value")

    def was_recorded(self, metric: Metric) -> bool:
        return "seen" in self._of_period(metric)

    def begin_period(self, metric: Metric) -> None:
        """Drops the events. A table's fixed fields stay, with their latest values."""
        name, entry = metric.name, self._of_period(metric)
        fixed = {**_fixed_in(entry.get("value"), metric), **_fixed_in(entry.get("next"), metric)}
        self.entries.pop(name, None)
        if fixed:
            self.entries[name] = {"value": fixed}
        if name in self.late.before:
            self.late.before[name] = dict(self.entries.get(name, {}))
            for change in self.late.changes[name]:
                change(self)


def _fixed_in(value: object, metric: Metric) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    return {name: value[name] for name in metric.fixed if name in value}
