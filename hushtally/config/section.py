"""Reads the keys of one TOML table. Every error names the key and the cure."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hushtally.base.paths import is_url, with_home
from hushtally.base.text_files import read_text
from hushtally.base.times import format_time, parse_loose_time, parse_span, parse_time
from hushtally.base.value_lists import parse_list
from hushtally.config.doubts import as_inline_list, inline_list_doubts, path_doubt
from hushtally.config.model import Config
from hushtally.errors import ConfigError, HushtallyError, UsageError, require

T = TypeVar("T")
_REQUIRED: Any = MISSING
SCHEDULE_KEYS = ("start", "window", "lateness")
TOP_KEYS = (*SCHEDULE_KEYS, *(field.name for field in fields(Config)))
_KINDS: dict[object, str] = {
    bool: "true or false, without quotes",
    int: "a whole number",
    float: "a number without quotes",
    Decimal: "a number",
    str: "text in quotes",
    dict: "a table",
    int | None: "a whole number",
    float | None: "a number without quotes",
    str | None: "text in quotes",
    tuple[float, ...] | None: "a list of numbers without quotes, such as [0, 10, 100]",
    tuple[str, ...]: 'a list of quoted strings, such as ["a", "b"]',
}


@dataclass
class Doubts:
    """What a valid configuration says that is unlikely to be meant. Each text starts with a key."""

    warnings: list[str]
    # Those of the warnings that a new ledger would fix for good, with a result known to be wrong.
    misread_starts: list[str]


@contextmanager
def prefixed(prefix: str) -> Iterator[None]:
    try:
        yield
    except HushtallyError as error:
        raise ConfigError(f"{prefix}{error}") from None


class Section:
    """One table of the file. It collects warnings in `doubts`."""

    def __init__(
        self, entries: Mapping[str, Any], folder: Path, doubts: Doubts, prefix: str = ""
    ) -> None:
        self.entries = entries
        self.folder = folder
        self.doubts = doubts
        self.prefix = prefix

    def warn(self, key: str, *doubts: str) -> None:
        self.doubts.warnings += (f"{self.prefix}{key}: {doubt}" for doubt in doubts)

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.entries:
            if key not in known:
                near = difflib.get_close_matches(key.lower(), known, n=1)
                cure = (
                    f"did you mean {near[0]}?" if near else f"the valid keys are {', '.join(known)}"
                )
                if self.prefix and key in TOP_KEYS:
                    cure = "move it above the first [table], since it belongs to the top level"
                raise ConfigError(f"{key}: is not a known key; {cure}")

    def read(self, key: str, convert: Callable[[Any], T], default: T = _REQUIRED) -> T:
        if key not in self.entries:
            require(default is not _REQUIRED, key, "is missing; add it")
            return default
        with prefixed(f"{key}: "):
            return convert(self.entries[key])

    def get(self, key: str, kind: type[T], default: T = _REQUIRED) -> T:
        def convert(value: object) -> T:
            try:
                return msgspec.convert(value, kind)
            except msgspec.ValidationError:
                raise ConfigError(f"is {value!r}; write {_KINDS[kind]}") from None

        return self.read(key, convert, default)

    def span(self, key: str, default: int = _REQUIRED) -> int:
        return self.read(key, lambda text: parse_span(str(text)), default)

    def time(self, key: str, default: int = _REQUIRED) -> int:
        return self.read(key, lambda moment: self._fixed_time(key, str(moment)), default)

    def _fixed_time(self, key: str, text: str) -> int:
        if text.strip().lower() == "now":
            raise ConfigError(
                '"now" would be a different time on every run; write a fixed time, such as '
                "2026-01-31"
            )
        # Ledgers and devices hold the loose reading, so it stands wherever there is one.
        held = parse_loose_time(text)
        if held is None or held < 0:
            return parse_time(text)
        read_as = f"{text!r} is read as {format_time(held)}"
        try:
            meant = parse_time(text)
        except UsageError:
            self.warn(key, f"{read_as}; write that, or the time that you meant, in that form")
            return held
        if meant != held:
            self.warn(
                key,
                f"{read_as}, with the offset as the time of day. For midnight at that offset, "
                f"write {format_time(meant)}; if a ledger has the metric, write "
                f"{format_time(held)}",
            )
            if key == "start":
                self.doubts.misread_starts.append(self.doubts.warnings[-1])
        elif "W" in text.upper():
            self.warn(key, f"{read_as}, since ISO weeks start on Monday; write the date itself")
        return held

    def path(self, key: str, default: str = _REQUIRED) -> str:
        require(
            not isinstance(self.entries.get(key), date),
            key,
            "is a time, but this key takes a path; name a file that holds the time, in quotes",
        )
        text = self.get(key, str, default)
        require(bool(text), key, "is empty; name a path")
        require(
            "\0" not in text, key, "contains a NUL character, which a path cannot have; remove it"
        )
        path = text if is_url(text) else str(self.folder / with_home(text, self.folder))
        if key in self.entries and (doubt := path_doubt(key, text, path)):
            self.warn(key, doubt)
        return path

    def optional_path(self, key: str) -> str | None:
        return self.path(key) if key in self.entries else None

    def listed(self, key: str) -> tuple[str, ...]:
        """A list written in place or in a file, exactly as it is written."""
        return self.listed_or_csv(key, lambda lines, cells: False)

    def listed_or_csv(
        self, key: str, may_replace: Callable[[tuple[str, ...], tuple[str, ...]], bool]
    ) -> tuple[str, ...]:
        """Like `listed`, but takes a CSV file's values if they may replace its lines."""
        name = self.entries.get(key)
        if not isinstance(name, str):
            values = self.get(key, tuple[str, ...], ())
            self.warn(key, *inline_list_doubts(values, self.folder))
            return values
        path = self.path(key)
        try:
            listed = parse_list(read_text(path), path)
        except UsageError as error:
            cure = ""
            if is_url(name):
                cure = "; a list must be a local file"
            elif "cannot read" in str(error) and re.search(r"[,;|]|^[^./]*$", name):
                cure = f"; text in quotes names a file, so for values write {as_inline_list(name)}"
            raise ConfigError(f"{key}: {error}{cure}") from None
        if listed.csv_line and not may_replace(listed.lines, listed.values):
            self.warn(
                key,
                f"{listed.csv_line} is CSV, but each whole line of this list is a value, with its "
                "quotes and separators; list only the values, one on each line (under a new "
                "metric name, if the ledger has this one)",
            )
            return listed.lines
        self.warn(key, *listed.doubts)
        return listed.values

    def tables(self, key: str) -> dict[str, "Section"]:
        group = Section(self.get(key, dict), self.folder, self.doubts)
        with prefixed(f"{key}."):
            return {
                name: Section(group.get(name, dict), self.folder, self.doubts, f"{key}.{name}.")
                for name in group.entries
            }
