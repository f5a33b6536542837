"""Checks what an app records, and decides what is reported in place of a bad or missing value."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import islice

from .coins import Coins
from .manifest import JOINER, NO_NUMBER, Choices, Metric, in_nfc, normal_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These keep the file of values small, so that saving it cannot fail because of one value.
_LONGEST_TEXT = 2048
_MOST_OPEN_ITEMS = 256
_MOST_GIVEN_ITEMS = 1 << 20  # an endless iterator must not hang the app
_NO_AND_YES = ("no yes", "false true", "off on", "n y", "disabled enabled")


def read(metric: Metric, value: object) -> tuple[Any, bool]:
    """The valid part of a value, or None, and whether all of it was valid.

    Of a table, the valid part holds None for each field that was given a bad value.
    """
    if metric.kind == "table" and isinstance(value, Mapping):
        value = {_plain(name): each for name, each in value.items()}
        known = {name: each for name, each in metric.fields.items() if name in value}
        given = {name: _listed(choices, value[name]) for name, choices in known.items()}
        return given, len(given) == len(value) and None not in given.values()
    if metric.kind == "set" and (given_items := _items_in(value)) is not None:
        items = [_item(metric, each) for each in given_items]
        return united(metric, [each for each in items if each]), all(items)
    single: str | float | None = None
    if metric.kind == "number":
        single = _number(metric, _plain(value))
    elif metric.kind in ("choice", "text"):
        single = _text(metric, value)
    return single, single is not None


def united(metric: Metric, items: list[str]) -> list[str]:
    """Each item once, in the order of arrival. That order must not change a lasting report."""
    distinct = sorted(set(items), key=in_nfc) if metric.lasting else list(dict.fromkeys(items))
    return distinct[: len(metric.values.listed) or _MOST_OPEN_ITEMS]


def reported(metric: Metric, held: object, coins: Coins) -> Any:
    """The valid value to randomize. What was held is checked again, since an app gets upgraded."""
    value, default = read(metric, held)[0], read(metric, metric.default)[0]
    if metric.kind == "table":
        return {
            name: _first(
                (value or {}).get(name), (default or {}).get(name), _any_of(choices, coins)
            )
            for name, choices in metric.fields.items()
        }
    return _first(value, default, _any_value(metric, coins))


def _first(*values: object) -> object:
    return next(each for each in values if each is not None)


def _any_of(choices: Choices, coins: Coins) -> str:
    return choices.listed[coins.below(len(choices.listed))]


def _any_value(metric: Metric, coins: Coins) -> object:
    if metric.kind == "set":
        return []
    if metric.kind == "number":
        return metric.lowest + coins.uniforms(1)[0] * (metric.highest - metric.lowest)
    if metric.kind == "choice":
        return _any_of(metric.values, coins)
    return "".join(f"{coins.below(16):x}" for _ in range(16))


def segment(metric: Metric, value: object) -> str | None:
    """The text of a segment, listed or not. None if it has none."""
    return _member(metric.segments, value) or _label(_plain(value))


def amount(value: object) -> float | None:
    """What `count` adds. None for anything but a finite number."""
    plain = _plain(value)
    if isinstance(plain, (bool, complex)) or not isinstance(plain, numbers.Number):
        return None
    return number if math.isfinite(number := _as_float(plain)) else None


def _plain(value: Any) -> Any:
    """The built-in value that an enum's member, a path or a NumPy scalar stands for."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value


def _items_in(value: object) -> list[object] | None:
    if isinstance(value, (str, bytes, bytearray, Mapping)) or not isinstance(value, Iterable):
        return None
    return list(islice(value, _MOST_GIVEN_ITEMS))


def _label(value: Any) -> str | None:
    """What to look for in a closed list: a string, or the digits of a whole number."""
    if isinstance(value, numbers.Number) and not isinstance(value, (bool, complex)):
        number = _as_float(value)
        return str(int(number)) if number.is_integer() and abs(number) < 2**53 else None
    return normal_text(value)


def _member(choices: Choices, value: object) -> str | None:
    """The entry that an enum's member names, unless its value is listed text."""
    if not isinstance(value, Enum):
        return None
    return choices.find(value.value) or choices.find(value.name) or choices.find(value.name.lower())


def _listed(choices: Choices, given: object) -> str | None:
    if (named := _member(choices, given)) is not None:
        return named
    if not isinstance(value := _plain(given), bool):
        return choices.find(_label(value))
    spelled = {each.lower(): each for each in reversed(choices.listed) if each.isascii()}
    pairs = (*_NO_AND_YES, "0 1") if len(choices.listed) == 2 else _NO_AND_YES
    for no, yes in map(str.split, pairs):
        if no in spelled and yes in spelled:
            return spelled[yes if value else no]
    return None


def _text(metric: Metric, value: object) -> str | None:
    if metric.values.listed:
        return _listed(metric.values, value)
    if isinstance(value, Enum) and not isinstance(value.value, str):
        value = value.name
    text = normal_text(_plain(value))
    return None if text is None else text[:_LONGEST_TEXT]


def _item(metric: Metric, value: object) -> str | None:
    item = None if isinstance(_plain(value), bool) else _text(metric, value)
    return item if item and JOINER not in item else None


def _number(metric: Metric, value: Any) -> float | str | None:
    if metric.has_none and normal_text(value) == NO_NUMBER:
        return NO_NUMBER
    if isinstance(value, (bool, complex)) or not isinstance(value, numbers.Number):
        return None
    number = _as_float(value)
    return None if math.isnan(number) else min(max(number, metric.lowest), metric.highest)


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    except (TypeError, ValueError):
        return math.nan
