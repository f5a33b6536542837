"""Checks what an app records, and decides what is reported in place of a bad or missing value."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping

from .coins import Coins
from .manifest import JOINER, NO_NUMBER, Choices, Metric, in_nfc, normal_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These keep the file of values small, so that saving it cannot fail because of one value.
_LONGEST_TEXT = 2048
_MOST_OPEN_ITEMS = 256
_NO_AND_YES = ("no yes", "false true", "off on", "n y", "disabled enabled")


def read(metric: Metric, value: object) -> tuple[Any, bool]:
    """The valid part of a value, or None, and whether all of it was valid.

    Of a table, the valid part holds None for each field that was given a bad value.
    """
    if metric.kind == "table" and isinstance(value, Mapping):
        known = {name: each for name, each in metric.fields.items() if name in value}
        given = {name: _listed(choices, value[name]) for name, choices in known.items()}
        return given, len(given) == len(value) and None not in given.values()
    if metric.kind == "set" and isinstance(value, (list, tuple, set, frozenset)):
        items = [_item(metric, each) for each in value]
        return united(metric, [each for each in items if each]), all(items)
    single: str | float | None = None
    if metric.kind == "number":
        single = _number(metric, value)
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


def label(value: object) -> str | None:
    """What to look for in a closed list: a string, or the digits of a whole number."""
    if isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**53:
        return f"{value:d}"
    return normal_text(value)


def _listed(choices: Choices, value: object) -> str | None:
    if not isinstance(value, bool):
        return choices.find(label(value))
    spelled = {each.lower(): each for each in reversed(choices.listed) if each.isascii()}
    pairs = (*_NO_AND_YES, "0 1") if len(choices.listed) == 2 else _NO_AND_YES
    for no, yes in map(str.split, pairs):
        if no in spelled and yes in spelled:
            return spelled[yes if value else no]
    return None


def _text(metric: Metric, value: object) -> str | None:
    if metric.values.listed:
        return _listed(metric.values, value)
    text = normal_text(value)
    return None if text is None else text[:_LONGEST_TEXT]


def _item(metric: Metric, value: object) -> str | None:
    item = None if isinstance(value, bool) else _text(metric, value)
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
