"""Converts a configuration's text to a relayed one, and keeps its comments and its order."""

import base64
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from typing import Any

import tomlkit
from cryptography.hazmat.primitives.asymmetric import ec

from hushtally.base.times import format_span
from hushtally.config.load import load_config
from hushtally.config.model import Config, Metric
from hushtally.errors import ConfigError
from hushtally.mechanisms.parts.domains import JOINER
from hushtally.planning.gains import SUGGESTED_DELTA
from hushtally.planning.relaying import PARTNER, RELAYED_EPSILON, relayed_budget, relayed_metrics
from hushtally.planning.rewriting import add_earlier, comments_kept, drop_earlier
from hushtally.wire.envelopes import point_of

KEY_TO_FILL_IN = "PASTE THE PUBLIC KEY HERE"
_RELAY_TO_FILL_IN = f"""
[relays.{PARTNER}]
url = "https://relay.example.org/PROJECT"  # Your partner gives you this and the token.
public_key = "{KEY_TO_FILL_IN}"  # `hushtally relay keygen FILE` prints it.
private_key = "file:/etc/hushtally/relay.key"  # That FILE.
token = "env:HUSHTALLY_RELAY_TOKEN"
"""


def relayed_text(text: str, config: Config, recorded: Collection[str] = ()) -> str:
    """The text of `config` with every metric relayed, and its budget divided as before or evenly.

    A `recorded` metric keeps its old mechanism as an earlier generation. Raises a ConfigError that
    names each metric that cannot be relayed. `load_draft` loads the result.
    """
    if len(config.relays) > 1 and not all(e.mechanism.relay for e in config.metrics.values()):
        raise ConfigError("relays: there are several to convert to; keep one, and try again")
    relay = next(iter(config.relays), PARTNER)
    relayed, refused = relayed_metrics(config.metrics, relay)
    if refused:
        raise ConfigError("\n".join(("not every metric can be relayed:", *refused.values())))
    changed = [name for name, each in config.metrics.items() if not each.mechanism.relay]
    settings = {"relay": relay, "local_epsilon": int(RELAYED_EPSILON)}
    inherits = len(changed) == len(relayed)  # or else a relayed metric would change too
    document = _with_top_keys(text, settings if inherits else {})
    for name in changed:
        with comments_kept(table := document["metrics"][name]):
            if name in recorded:
                add_earlier(table, config.metrics[name].mechanism)
            drop_earlier(table, config.metrics[name], relayed[name].mechanism)
            _convert(table, config.metrics[name], relayed[name])
            if not inherits:
                table.update(settings)
    for name in {config.metrics[each].budget for each in changed}:
        old, new = config.budgets[name], relayed_budget(config.budgets[name])
        with comments_kept(table := document["budgets"][name]):
            if new.delta != old.delta:
                table["delta"] = tomlkit.value(SUGGESTED_DELTA)
            if new.per != old.per:
                table["per"] = format_span(new.per or 0)
    converted = tomlkit.dumps(document)
    return converted if config.relays else f"{converted.rstrip()}\n{_RELAY_TO_FILL_IN}"


def load_draft(path: str, text: str, *, bounded: bool = True) -> Config:
    """For planning only: a key that nobody holds stands in for one that is not filled in."""
    point = point_of(ec.generate_private_key(ec.SECP256R1()).public_key())
    filled = text.replace(KEY_TO_FILL_IN, base64.b64encode(point).decode())
    return load_config(path, text=filled, bounded=bounded)


def _with_top_keys(text: str, settings: Mapping[str, object]) -> Any:
    """A new key goes before the first, since a comment after the last is about the next table."""
    present = tomllib.loads(text)
    lines = tomlkit.dumps({key: value for key, value in settings.items() if key not in present})
    first = next(re.finditer(r"^[ \t]*[^#\s]", text, re.MULTILINE)).start()
    document = tomlkit.parse(text[:first] + lines + text[first:])
    document.update(settings)
    return document


def _convert(table: Any, old: Metric, new: Metric) -> None:
    was: Any = old.mechanism
    now: Any = new.mechanism
    listed = table.get("values") or table.get("candidates")
    unused = {each.name for each in fields(was)} - {each.name for each in fields(now)}
    unused |= {"local_epsilon", "relay", "one_in", "optional", "tally"}
    if old.budget_terms != new.budget_terms:
        unused.add("release_epsilon")
    for key in unused & set(table):
        del table[key]
    table["mechanism"] = now.name
    if listed is not None:
        is_same = now.values == (getattr(was, "values", ()) or was.candidates)
        if not is_same or "values" not in table:
            table["values"] = listed.unwrap() if is_same else list(now.values)
    if now.takes_sets:
        table["max_items"] = now.max_items
    if new.default is not None and new.default != old.default:
        items = list(filter(None, new.default.split(JOINER)))
        table["default"] = items if now.takes_sets else new.default


def conversion_notes(old: Config, new: Config, recorded: Collection[str]) -> Iterator[str]:
    """What the conversion changed in meaning, and what is left to do."""
    changed: Mapping[str, Any] = {
        name: each.mechanism for name, each in old.metrics.items() if not each.mechanism.relay
    }
    if not old.relays:
        yield (
            f"fill in [relays.{PARTNER}]: make a key with `hushtally relay keygen FILE`, and ask "
            "your partner for the URL and the token"
        )
    if names := [name for name in changed if name in recorded]:
        yield (
            f"an `earlier` table keeps the history and the shipped apps of {', '.join(names)}. "
            "Those apps still post directly, and have no cover. Ship a new manifest, and give each "
            "table an `end` once they have upgraded, since until then it adds release noise and "
            "needs the collector. Then fit again"
        )
    if names := [name for name, each in changed.items() if getattr(each, "candidates", ())]:
        yield (
            f"a relay needs a closed list, so the candidates of {', '.join(names)} are `values`. "
            "Any other value counts as the `default`, or is left out of a set, and a change of "
            "the list takes a new generation"
        )
    if names := [name for name, each in changed.items() if each.name == "sampled_flags"]:
        yield (
            f"set `max_items` of {', '.join(names)} to the most items that a device holds, and "
            "fit again. Fewer give less error, but a device with more keeps a random part of them"
        )
    if names := [name for name, each in old.budgets.items() if each != new.budgets[name]]:
        yield (
            f"a relay needs a budget that renews and has a delta, so check `per` and `delta` of "
            f"{', '.join(names)}"
        )
    if changed and any(each.mechanism.one_in > 1 for each in new.metrics.values()):
        yield (
            "`device_epsilon` is kept, and bounds what the operator and the relay can learn "
            "together. It takes `one_in`, which multiplies the errors; raise or remove it, and "
            "fit again, to hear every device"
        )
