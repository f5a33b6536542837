"""The true values that wait for their report."""

from __future__ import annotations

from . import coins, values
from .folder import VALUES, Folder
from .manifest import Metric

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Held:
    """An entry for each metric that was recorded since its last report.

    Its `value` is None if that was bad, and `seen` is how many samples the value stands for.
    """

    def __init__(self, entries: dict[str, dict[str, Any]]) -> None:
        self.entries = entries
        self.changes: list[Callable[[Held], None]] = []  # those in it that the file lacks

    @classmethod
    def load(cls, folder: Folder) -> Held:
        """A damaged file holds nothing, so its metrics report their defaults."""
        entries = (folder.read_json(VALUES) or {}).get("metrics")
        if not isinstance(entries, dict):
            return cls({})
        return cls({name: each for name, each in entries.items() if isinstance(each, dict)})

    def save(self, folder: Folder, *, durable: bool = False) -> None:
        folder.write_json(VALUES, {"metrics": self.entries}, durable=durable)

    def of(self, metric: Metric) -> dict[str, Any]:
        return self.entries.setdefault(metric.name, {})

    def set(self, metric: Metric, value: Any) -> None:
        entry = self.of(metric)
        if isinstance(value, dict) and isinstance(entry.get("value"), dict):
            value = {**entry["value"], **value}
        entry.update(value=value, seen=1)

    def add(self, metric: Metric, items: list[str]) -> None:
        earlier = values.read(metric, self.of(metric).get("value"))[0] or []
        self.set(metric, values.united(metric, earlier + items))

    def sample(self, metric: Metric, value: object) -> None:
        entry = self.of(metric)
        earlier = entry.get("seen")
        entry["seen"] = earlier + 1 if isinstance(earlier, int) and 0 < earlier < 2**53 else 1
        if coins.below(entry["seen"]) == 0:
            entry["value"] = value

    def take(self, metric: Metric) -> object:
        """Takes the value out, since it lasts for one report."""
        return self.entries.pop(metric.name, {}).get("value")
