"""The manifest that an app ships with: its metrics, their values and their windows."""

from __future__ import annotations

import json
import math
import os
import unicodedata
from collections.abc import Mapping

from .relay import Relay, is_positive

TYPE_CHECKING = False  # importing `typing` would slow an app's start
if TYPE_CHECKING:
    from typing import Any

JOINER = "|"
NO_NUMBER = "none"  # as a histogram's default, it has a bucket of its own
_YEAR = 365 * 86_400
_KEYS = (
    "mechanism fingerprint start window lateness end epsilon lifetime_epsilon identifies_device "
    "segments other_segment kind values fields range default optional parameters "
    "description lasting one_in possible_values fixed cells sigma"
)
_IN_FORMAT_1 = {
    "description": "",
    "lasting": False,
    "one_in": 1,
    "possible_values": None,
    "fixed": [],
}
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
_RELAYED_PARAMETERS = {
    "randomized_response": "local_epsilon",
    "histogram": "local_epsilon edges",
    "padded_set": "local_epsilon max_items",
}
_MOST_ENVELOPES = 64


def in_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def normal_text(value: object) -> str | None:
    """A string in NFC. None for anything else, and for a string that UTF-8 cannot hold."""
    if not isinstance(value, str):
        return None
    try:
        return in_nfc(str.encode(value).decode())
    except UnicodeError:
        return None


class Choices:
    """A closed list. Text matches an entry if the two are equal in NFC."""

    def __init__(self, listed: list[str]) -> None:
        self.listed = listed
        self._positions = {in_nfc(each): at for at, each in enumerate(listed)}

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
        self.is_relayed = "cells" in entry or "sigma" in entry
        parameters = _RELAYED_PARAMETERS if self.is_relayed else PARAMETERS
        if self.mechanism not in parameters or self.kind not in _KINDS:
            raise ValueError(f"{name} needs a later version of hushtally-client")
        self.parameters = {
            key: entry["parameters"][key] for key in parameters[self.mechanism].split()
        }
        self.fingerprint = int(entry["fingerprint"])
        self.start, self.window = int(entry["start"]), int(entry["window"])
        if self.window < 1:
            raise ValueError(f"the window of {name} is empty")
        self.lateness = int(entry["lateness"])
        self.end: int | None = entry["end"]
        self.epsilon = float(entry["epsilon"])
        self.lifetime_epsilon: float | None = entry["lifetime_epsilon"]
        self.description = str(entry["description"])
        self.lasting: bool = entry["lasting"]
        self.one_in: int = entry["one_in"]
        self.possible_values: int | None = entry["possible_values"]
        # Remembered noise is an identifier, and would link the other reports over time.
        self.goes_alone: bool = entry["identifies_device"] or self.lasting
        self.segments = Choices(entry["segments"])
        self.other_segment: str | None = entry["other_segment"]
        self.values = Choices(entry["values"])
        self.fields = {each["name"]: Choices(each["values"]) for each in entry["fields"]}
        self.lowest, self.highest = map(float, entry["range"] or (0, 0))
        self.default: Any = entry["default"]
        self.optional: bool = entry["optional"]
        self.fixed: list[str] = [] if self.lasting else list(entry["fixed"])
        self.has_none = self.mechanism == "histogram" and self.default == NO_NUMBER
        counts = (self.one_in, 1 if self.possible_values is None else self.possible_values)
        if (
            not isinstance(self.lasting, bool)
            or not all(type(each) is int and each >= 1 for each in counts)
            or not set(entry["fixed"]) <= set(self.fields)
            or (self.kind == "number" and isinstance(self.default, str) and not self.has_none)
        ):
            raise ValueError(f"the entry of {name} is damaged")
        if self.is_relayed:
            self.cells: int = entry["cells"]
            self.sigma: float = entry["sigma"]
            self.envelopes: int = self.parameters.get("max_items", 1)
            if (
                not all(type(each) is int and each >= 1 for each in (self.cells, self.envelopes))
                or self.envelopes > _MOST_ENVELOPES
                or self.cells != self._count_cells()
                or not is_positive(self.sigma)
                or self.optional is not False
                or not self._states_its_noise()
            ):
                raise ValueError(f"the entry of {name} cannot be relayed")

    def _states_its_noise(self) -> bool:
        """The notice and the consent rest on `epsilon`, and the noise on `local_epsilon`."""
        local = self.parameters["local_epsilon"]
        return is_positive(local) and not is_over(self.envelopes * local, self.epsilon)

    def _count_cells(self) -> int | None:
        """None if the mechanism does not fit the kind of value."""
        listed, form = len(self.values.listed), (self.mechanism, self.kind)
        if form == ("randomized_response", "choice") and not self.fields:
            return listed
        if form == ("randomized_response", "table") and self.fields:
            return math.prod(len(each.listed) for each in self.fields.values())
        if form == ("histogram", "number"):
            return len(self.parameters["edges"]) - 1 + int(self.has_none)
        return listed + self.envelopes if form == ("padded_set", "set") and listed else None

    @property
    def epsilon_in_a_year(self) -> float:
        """A year can begin and end inside a window, and likewise inside a block of `one_in`."""
        reports = -(-_YEAR // (self.window * self.one_in)) + 1
        if self.lasting and self.possible_values:
            reports = min(reports, self.possible_values)
        return reports * self.epsilon

    def rho_in(self, seconds: int) -> float:
        """What a relayed metric's deliveries can reveal in a budget's span."""
        return self.envelopes_in(seconds) / (2 * self.sigma**2)

    def envelopes_in(self, seconds: int) -> int:
        return -(-seconds // self.window) * self.envelopes

    def window_at(self, now: float) -> int:
        """The start of the window around this time, even before `start` or after `end`."""
        return int(now) - (int(now) - self.start) % self.window

    def segment_for(self, segment: str) -> str | None:
        """What a report of this segment carries. None if the server would take nothing."""
        return (self.segments.find(segment) or self.other_segment) if self.segments.listed else ""

    def has_ended(self, now: float) -> bool:
        return self.end is not None and self.window_at(now) >= self.end


class Manifest:
    """`metrics` are in order of name. `device_epsilon` is the bound, or else the device total."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        entries, bound = document["metrics"], None
        if document["format_version"] == 1:
            if "relay" in document:
                raise ValueError("its format has no relay")
            entries = {name: {**entry, **_IN_FORMAT_1} for name, entry in entries.items()}
        elif document["format_version"] == 2:
            # An unknown key may hold a rule that this library cannot keep.
            unknown = set(document) - {"format_version", "device_epsilon", "metrics", "relay"}
            unknown |= {key for entry in entries.values() for key in entry} - set(_KEYS.split())
            if unknown:
                raise ValueError(f"its key {min(unknown)} needs a later hushtally-client")
            bound = document["device_epsilon"]
        else:
            raise ValueError("its format needs another version of hushtally-client")
        if not entries:
            raise ValueError("it has no metrics")
        self.metrics = {name: Metric(name, entry) for name, entry in sorted(entries.items())}
        self.relay = Relay(document["relay"]) if "relay" in document else None
        self.route = self.relay.route if self.relay else None
        if any(metric.is_relayed != bool(self.relay) for metric in self.metrics.values()):
            raise ValueError("its metrics must be all relayed or all direct")
        if relay := self.relay:
            relay.check_cover(sum(each.rho_in(relay.per) for each in self.metrics.values()))
        total = sum(metric.epsilon_in_a_year for metric in self.metrics.values())
        self.device_epsilon: float = total if bound is None else bound
        if self.device_epsilon == float("inf"):  # consent to that would cover anything
            raise ValueError("its epsilons must be finite")
        if is_over(total, self.device_epsilon):
            raise ValueError(f"its device total of {total:g} is over its device_epsilon")


def is_over(epsilon: float, bound: float) -> bool:
    """Allows for the rounding of a sum. NaN is over every bound."""
    return not epsilon <= bound * (1 + 1e-9)


def read_manifest(given: str | bytes | os.PathLike[str] | Mapping[str, Any]) -> Manifest:
    """From its text, its file or its parsed JSON. Raises ValueError if it is no manifest."""
    try:
        if isinstance(given, Mapping):
            return Manifest(given)
        if isinstance(given, os.PathLike):
            with open(given, "rb") as file:
                given = file.read()
        # From bytes, `loads` also reads the UTF-16 that PowerShell writes.
        return Manifest(json.loads(given.lstrip("\ufeff") if isinstance(given, str) else given))
    except (ArithmeticError, AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"cannot use the manifest: {cause}; pass the text that `hushtally manifest` prints, "
            "or the pathlib.Path of its file"
        ) from None
