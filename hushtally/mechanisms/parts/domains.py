"""What a metric's values look like, and what becomes of one that is bad.

A domain turns a population's value, or a configured default, into the text that `Mechanism.encode`
takes. `|` joins a set's items and a table's fields, so that a file can hold them too.
"""

import math
import random
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

JOINER = "|"
NO_NUMBER = "none"


def _text_of(value: object) -> str | None:
    return str(value) if isinstance(value, str | int | float) else None


class Domain(ABC):
    """The values that a mechanism can encode."""

    @abstractmethod
    def read(self, value: object) -> str | None:
        """The value as `encode` takes it, or None if it is not wholly valid."""

    @abstractmethod
    def any_value(self, chance: random.Random) -> str:
        """A valid value, to stand in for a bad one where there is no default."""

    def mended(self, value: object, default: str | None, chance: random.Random) -> str:
        """What a device reports for this value. It is always valid."""
        if (text := self.read(value)) is not None:
            return text
        return self.any_value(chance) if default is None else default

    def counted(self, text: str) -> list[str]:
        """What a report of this valid value counts towards."""
        return [text]


@dataclass(frozen=True)
class AnyText(Domain):
    def read(self, value: object) -> str | None:
        return _text_of(value)

    def any_value(self, chance: random.Random) -> str:
        return f"{chance.getrandbits(64):016x}"


@dataclass(frozen=True)
class Choice(Domain):
    """One of the listed values. As on a device, text matches one if the two are equal in NFC."""

    values: tuple[str, ...]

    @cached_property
    def _known(self) -> dict[str, str]:
        by_nfc = {unicodedata.normalize("NFC", each): each for each in self.values}
        return by_nfc | {each: each for each in self.values}

    def read(self, value: object) -> str | None:
        if (text := _text_of(value)) is None:
            return None
        return self._known.get(text, self._known.get(unicodedata.normalize("NFC", text)))

    def any_value(self, chance: random.Random) -> str:
        return chance.choice(self.values)


@dataclass(frozen=True)
class Range(Domain):
    """A number. One outside the range counts as the nearer end."""

    lowest: float
    highest: float
    has_none: bool = False  # whether "none" is a value too

    def read(self, value: object) -> str | None:
        if self.has_none and value == NO_NUMBER:
            return NO_NUMBER
        try:
            number = float(_text_of(value) or "")
        except ValueError:
            return None
        return None if math.isnan(number) else repr(min(max(number, self.lowest), self.highest))

    def any_value(self, chance: random.Random) -> str:
        return repr(chance.uniform(self.lowest, self.highest))


@dataclass(frozen=True)
class Table(Domain):
    """One listed value for each field. A field that is missing or bad is mended by itself."""

    fields: Mapping[str, Choice]

    def _parts(self, value: object) -> list[object]:
        if isinstance(value, Mapping):
            return [value.get(name) for name in self.fields]
        parts = value.split(JOINER) if isinstance(value, str) else value
        fits = isinstance(parts, list | tuple) and len(parts) == len(self.fields)
        return list(parts) if fits and isinstance(parts, Iterable) else [None] * len(self.fields)

    def read(self, value: object) -> str | None:
        parts = map(Choice.read, self.fields.values(), self._parts(value))
        valid = [each for each in parts if each is not None]
        is_known = not isinstance(value, Mapping) or value.keys() <= self.fields.keys()
        return JOINER.join(valid) if is_known and len(valid) == len(self.fields) else None

    def any_value(self, chance: random.Random) -> str:
        return JOINER.join(each.any_value(chance) for each in self.fields.values())

    def mended(self, value: object, default: str | None, chance: random.Random) -> str:
        defaults = (self.any_value(chance) if default is None else default).split(JOINER)
        fields = zip(self.fields.values(), self._parts(value), defaults, strict=True)
        return JOINER.join(choice.mended(part, other, chance) for choice, part, other in fields)


@dataclass(frozen=True)
class ItemSet(Domain):
    """Any number of items. A repeated item counts once, and a bad one is left out."""

    item: Choice | AnyText

    def _items(self, value: object) -> list[str | None] | None:
        if isinstance(value, str):
            value = value.split(JOINER) if value else []
        if not isinstance(value, list | tuple):
            return None
        items = map(self.item.read, value)
        return [each if each and JOINER not in each else None for each in items]

    def read(self, value: object) -> str | None:
        items = self._items(value)
        return None if items is None or None in items else self._joined(items)

    def any_value(self, chance: random.Random) -> str:
        return ""

    def mended(self, value: object, default: str | None, chance: random.Random) -> str:
        items = self._items(value)
        return default or "" if items is None else self._joined(items)

    def counted(self, text: str) -> list[str]:
        return text.split(JOINER) if text else []

    @staticmethod
    def _joined(items: Iterable[str | None]) -> str:
        return JOINER.join(sorted({each for each in items if each}))
