"""Reads the keys of one TOML table. Every error names the key and the cure."""

import difflib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hushtally.base.paths import check_as_meant, is_url, with_home
from hushtally.base.text_files import read_lines
from hushtally.base.times import format_time, parse_loose_time, parse_span, parse_time
from hushtally.base.value_lists import read_values
from hushtally.config.model import Config
from hushtally.errors import ConfigError, HushtallyError, UsageError, require

T = TypeVar("T")
Default = TypeVar("Default")
_REQUIRED: Any = MISSING
TOP_KEYS = (
    *("start", "window", "lateness", "local_epsilon", "expected_reports", "relay"),
    *(field.name for field in fields(Config) if field.name != "written_limits"),
)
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


@contextmanager
def prefixed(prefix: str) -> Iterator[None]:
    try:
        yield
    except HushtallyError as error:
        raise ConfigError(f"{prefix}{error}") from None


class Section:
    """One table of the file."""

    def __init__(self, entries: Mapping[str, Any], folder: Path, prefix: str = "") -> None:
        self.entries = entries
        self.folder = folder
        self.prefix = prefix

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.entries:
            if key not in known:
                near = difflib.get_close_matches(key.lower(), known, n=1)
                cure = (
                    f"did you mean {near[0]}?" if near else f"the valid keys are {', '.join(known)}"
                )
                if self.prefix and key in TOP_KEYS and key != "local_epsilon":
                    cure = "move it above the first [table], since it belongs to the top level"
                raise ConfigError(f"{key}: is not a known key; {cure}")

    def read(self, key: str, convert: Callable[[Any], T], default: Default) -> T | Default:
        if key not in self.entries:
            require(default is not _REQUIRED, key, "is missing; add it")
            return default
        with prefixed(f"{key}: "):
            return convert(self.entries[key])

    def get(self, key: str, kind: type[T], default: Default = _REQUIRED) -> T | Default:
        def convert(value: object) -> T:
            try:
                return msgspec.convert(value, kind)
            except msgspec.ValidationError:
                raise ConfigError(f"is {value!r}; write {_KINDS[kind]}") from None

        return self.read(key, convert, default)

    def span(self, key: str, default: Default = _REQUIRED) -> int | Default:
        return self.read(key, lambda text: parse_span(str(text)), default)

    def time(self, key: str, default: int = _REQUIRED) -> int:
        return self.read(key, lambda moment: _fixed_time(str(moment)), default)

    def path(self, key: str) -> str:
        text = self.get(key, str)
        with prefixed(f"{key}: "):
            return self._resolved(text)

    def place(self, key: str, default: Default) -> str | Default:
        """A path or URL at which something is stored, so that a slip would go unnoticed."""
        if key not in self.entries:
            return self._resolved(default) if isinstance(default, str) else default
        self.read(key, lambda text: check_as_meant(str(text)), None)
        return self.path(key)

    def _resolved(self, text: str) -> str:
        if not text:
            raise ConfigError("is empty; name a path")
        if "\0" in text:
            raise ConfigError("contains a NUL character, which a path cannot have; remove it")
        return text if is_url(text) else str(self.folder / with_home(text, self.folder))

    def listed(self, key: str) -> tuple[str, ...]:
        """A list written in place or in a file."""
        name = self.entries.get(key)
        if not isinstance(name, str):
            return self.get(key, tuple[str, ...], ())
        path = self.path(key)
        try:
            return read_values(path)
        except UsageError as error:
            cure = ""
            if is_url(name):
                cure = "; a list must be a local file"
            elif "cannot read" in str(error) and re.search(r"[,;|]|^[^./]*$", name):
                values = json.dumps(re.split(r" *[,;|] *", name), ensure_ascii=False)
                cure = f"; text in quotes names a file, so for values write {values}"
            raise ConfigError(f"{key}: {error}{cure}") from None

    def lines_of(self, key: str) -> frozenset[str]:
        """The lines of the file that the key names, if it names one."""
        is_file = isinstance(self.entries.get(key), str)
        return frozenset(map(str.strip, read_lines(self.path(key))) if is_file else ())

    def tables(self, key: str) -> dict[str, "Section"]:
        group = Section(self.get(key, dict, {}), self.folder)
        with prefixed(f"{key}."):
            return {
                name: Section(group.get(name, dict), self.folder, f"{key}.{name}.")
                for name in group.entries
            }


def _fixed_time(text: str) -> int:
    if text.strip().lower() == "now":
        raise ConfigError(
            '"now" would be a different time on every run; write a fixed time, such as 2026-01-31'
        )
    loose = parse_loose_time(text)
    if loose is None or loose < 0:
        return parse_time(text)
    try:
        meant = parse_time(text)
    except UsageError:
        meant = None
    if meant != loose:  # a ledger and its devices may hold the loose reading
        spelling = "it as 2026-01-31T06:30:00Z" if meant is None else format_time(meant)
        raise ConfigError(
            f"{text!r} can be read in two ways; write {spelling}, or {format_time(loose)} if a "
            "ledger was made with this spelling"
        )
    return loose
