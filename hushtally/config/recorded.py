"""A mechanism's settings as the ledger records them, and the way back to a mechanism or to TOML."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from hushtally.base.toml_text import toml_key, toml_value
from hushtally.mechanisms.interface import REPORTING_DEFAULTS, Mechanism
from hushtally.mechanisms.parts.domains import JOINER
from hushtally.mechanisms.registry import mechanism_class

_MOST_WRITTEN_OUT = 1000  # candidates
_MOST_GUESSED_AT = 2000  # values


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def fixed_parameters(mechanism: Mechanism, *, with_list: bool = False) -> dict[str, object]:
    """All that a generation may never change. A list stands as its digest."""
    listed = {"candidates": getattr(mechanism, "candidates", ())} if with_list else {}
    return {key: _brief(value) for key, value in (mechanism.parameters() | listed).items()}


def shown(parameters: Mapping[str, object], key: str) -> str:
    """One of the `fixed_parameters`, for a message."""
    value = parameters.get(key, REPORTING_DEFAULTS.get(key, "unset"))
    return value if isinstance(value, str) else toml_value(value)


def _brief(value: object) -> object:
    if isinstance(value, tuple):
        return f"{len(value)} values with digest {digest_of(value)}"
    return value


def settings_of(mechanism: Mechanism) -> dict[str, Any]:
    """Every setting, as JSON can hold it."""
    left_out = ("chosen_tally", *REPORTING_DEFAULTS)
    keys = (each.name for each in fields(mechanism) if each.name not in left_out)
    own = {key: getattr(mechanism, key) for key in keys}
    return {"mechanism": mechanism.name} | own | mechanism.reporting()


def read_settings(stored: str) -> dict[str, Any]:
    """A stored `noise_on` is left out, since each release records its own kind of tally."""
    return {key: value for key, value in json.loads(stored).items() if key != "noise_on"}


def mechanism_from(settings: Mapping[str, Any]) -> Mechanism:
    keys: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
    return mechanism_class(keys.pop("mechanism"))(**keys)


def guessed_settings(fixed: Mapping[str, Any], successor: Mechanism) -> dict[str, Any]:
    """For a generation from before ledger format 4, which has only digests of its lists.

    Its values are looked for in the list that took their place. None stands for an unknown list.
    """
    keys = {each.name for each in fields(mechanism_class(fixed["mechanism"]))}
    settings = {
        key: getattr(successor, key)
        for key in keys & set(successor.server_fields)
        if hasattr(successor, key)
    }
    listed = getattr(successor, "values", ()) or getattr(successor, "candidates", ())
    if "candidates" in keys and "values" not in fixed:
        settings["candidates"] = listed or None
    settings = {key: value for key, value in fixed.items() if key != "candidates"} | settings
    if "values" in fixed:
        guesses = (each for each in _shortened(listed) if _brief(each) == fixed["values"])
        settings["values"] = next(guesses, None)
        settings.pop("candidates", None)
    return settings


def _shortened(values: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The list itself, its beginnings, and the list without each one of its values."""
    yield values
    for position in reversed(range(len(values) if len(values) <= _MOST_GUESSED_AT else 0)):
        yield values[:position]
        yield values[:position] + values[position + 1 :]


def earlier_table(metric: str, settings: Mapping[str, Any]) -> str:
    """The TOML that keeps a generation with these settings."""
    defaults = {each.name: each.default for each in fields(mechanism_class(settings["mechanism"]))}
    lines = [f"[[metrics.{toml_key(metric)}.earlier]]"]
    for key, value in settings.items():
        value = tuple(value) if isinstance(value, list) else value
        is_unknown = value is None and key in ("values", "candidates")
        if key == "field_names" or (value == defaults.get(key) and not is_unknown):
            continue
        if is_unknown or (key == "candidates" and len(value) > _MOST_WRITTEN_OUT):
            lines.append(f'{key} = "FILE"  # name a file with the list as it was, in its order')
        else:
            lines.append(as_toml(settings, key))
    return "\n".join(lines)


def as_toml(settings: Mapping[str, Any], key: str) -> str:
    """One setting as the configuration writes it."""
    value = settings[key]
    if key != "values" or not settings.get("field_names"):
        return f"{key} = {toml_value(tuple(value) if isinstance(value, list) else value)}"
    columns = zip(*(each.split(JOINER) for each in value), strict=True)
    return "\n".join(
        f"fields.{toml_key(name)} = {toml_value(tuple(dict.fromkeys(column)))}"
        for name, column in zip(settings["field_names"], columns, strict=True)
    )


def way_back(settings: Mapping[str, Any] | None, key: str) -> str:
    """Says how to go on with the list that the ledger recorded."""
    if not settings:
        return "The ledger has only its digest; if it came from a file, write its lines as an array"
    return f"To go on with the recorded list, write:\n\n{as_toml(settings, key)}"
