"""The manifest that an app ships with: its metrics, their values and their windows."""

from __future__ import annotations

import json
import unicodedata

TYPE_CHECKING = False  # importing `typing` would slow an app's start
if TYPE_CHECKING:
    from typing import Any

FORMAT_VERSIONS = (1, 2)
JOINER = "|"
_KINDS = ("choice", "text", "number", "table", "set")
PARAMETERS = {
    "randomized_response": "local_epsilon",
    "unary_encoding": "local_epsilon",
    "sampled_flags": "local_epsilon",
    "subset_selection": "local_epsilon subset_size",
    "histogram": "local_epsilon edges group_size groups bucket_subset_size group_subset_size",
    "local_hashing": "local_epsilon cohorts buckets",
    "set_hashing": "local_epsilon cohorts buckets max_items",
    "heavy_hitters": "local_epsilon cohorts buckets max_length",
    "count_mean_sketch": "local_epsilon rows columns",
    "hadamard_sketch": "local_epsilon rows columns",
    "one_bit_mean": "local_epsilon maximum steps gamma",
    "d_bit_flip": "local_epsilon buckets d",
    "rappor": "f p q bits hashes cohorts hash",
}


def normal_text(value: object) -> str | None:
    """A string in NFC. None for anything else, and for a string that UTF-8 cannot hold."""
    if not isinstance(value, str):
        return None
    try:
        return unicodedata.normalize("NFC", str.encode(value).decode())
    except UnicodeError:
        return None


class Choices:
    """A closed list. Text matches an entry if the two are equal in NFC."""

    def __init__(self, listed: list[str]) -> None:
        self.listed = listed
        self._positions = {unicodedata.normalize("NFC", each): at for at, each in enumerate(listed)}

    def position(self, value: object) -> int | None:
        text = normal_text(value)
        return None if text is None else self._positions.get(text)

    def find(self, value: object) -> str | None:
        """The matching entry, as the list spells it."""
        position = self.position(value)
        return None if position is None else self.listed[position]


class Metric:
    """One question of the manifest. docs/wire-format.md describes its keys."""

    def __init__(self, name: str, entry: dict[str, Any]) -> None:
        self.name = name
        self.mechanism: str = entry["mechanism"]
        self.kind: str = entry["kind"]
        if self.mechanism not in PARAMETERS or self.kind not in _KINDS:
            raise ValueError(f"{name} needs a later version of hushtally-client")
        self.parameters = {
            key: entry["parameters"][key] for key in PARAMETERS[self.mechanism].split()
        }
        self.fingerprint = int(entry["fingerprint"])
        self.start, self.window = int(entry["start"]), int(entry["window"])
        if self.window < 1:
            raise ValueError(f"the window of {name} is empty")
        self.lateness = int(entry["lateness"])
        self.end: int | None = entry["end"]
        self.epsilon = float(entry["epsilon"])
        self.lifetime_epsilon: float | None = entry["lifetime_epsilon"]
        self.identifies_device: bool = entry["identifies_device"]
        self.segments = Choices(entry["segments"])
        self.other_segment: str | None = entry["other_segment"]
        self.values = Choices(entry["values"])
        self.fields = {each["name"]: Choices(each["values"]) for each in entry["fields"]}
        self.lowest, self.highest = map(float, entry["range"] or (0, 0))
        self.default: Any = entry["default"]
        self.optional: bool = entry["optional"]

    def window_at(self, now: float) -> int:
        """The start of the window around this time, even before `start` or after `end`."""
        return int(now) - (int(now) - self.start) % self.window

    def segment_for(self, segment: str) -> str | None:
        """What a report of this segment carries. None if the server would take nothing."""
        return (self.segments.find(segment) or self.other_segment) if self.segments.listed else ""

    def has_ended(self, now: float) -> bool:
        return self.end is not None and self.window_at(now) >= self.end


def read_manifest(text: str | bytes) -> dict[str, Metric]:
    """The metrics in order of name. Raises ValueError if this is not a manifest."""
    try:
        manifest = json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text)
        if manifest["format_version"] not in FORMAT_VERSIONS:
            raise ValueError("its format needs another version of hushtally-client")
        if not manifest["metrics"]:
            raise ValueError("it has no metrics")
        return {name: Metric(name, entry) for name, entry in sorted(manifest["metrics"].items())}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"cannot use the manifest: {cause}; pass the text that `hushtally manifest` prints"
        ) from None
