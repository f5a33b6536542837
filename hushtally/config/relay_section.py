"""Reads a [relays.NAME] table, and checks that a relayed metric can be relayed.

No message quotes a value of the table, in case a secret was written there by mistake.
"""

import base64
import ipaddress
import re
from collections.abc import Collection
from urllib.parse import urlsplit

from hushtally.base.paths import with_home
from hushtally.config.model import Metric, Relay
from hushtally.config.secrets import check_reference
from hushtally.config.section import Section
from hushtally.errors import ConfigError, require

_KEYS = ("url", "public_key", "private_key", "token")
_INSTEAD = {
    **dict.fromkeys(
        ("sampled_flags", "set_hashing"), '"padded_set", with `values` and `max_items`'
    ),
    **dict.fromkeys(("one_bit_mean", "d_bit_flip"), '"histogram"'),
}


def read_relay(name: str, table: Section) -> Relay:
    table.allow_only(_KEYS)
    for key in _KEYS:
        require(key in table.entries, key, "is missing; add it")
        require(isinstance(table.entries[key], str), key, "must be text in quotes")
    return Relay(
        name=name,
        url=relay_url(table.entries["url"]),
        public_key=_point(table.entries["public_key"]),
        private_key=_reference(table, "private_key"),
        token=_reference(table, "token"),
    )


def relay_url(text: str) -> str:
    example = 'write it as "https://relay.example.org/PROJECT"'
    require("@" not in text, "url", "has a user or a password, which apps would ship; remove it")
    require(not re.search("[?#]", text), "url", f"has a query or a fragment; {example}")
    try:
        parts = urlsplit(text)
        is_url = re.fullmatch(r"https?://[!-\[\]-~]+", text) and parts.hostname and parts.port != 0
    except ValueError:
        is_url = None
    require(bool(is_url), "url", f"is not a URL in ASCII and without spaces; {example}")
    require(
        parts.scheme == "https" or is_loopback(parts.hostname or ""),
        "url",
        "must begin with https://, or others on the network could stand in for the relay. Only "
        "a relay on this machine may use http://",
    )
    return text.rstrip("/")


def is_loopback(host: str) -> bool:
    """In the spellings that every client library accepts."""
    try:
        return ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        return host in ("localhost", "::1")


def _point(text: str) -> bytes:
    from hushtally.wire.envelopes import public_key_from

    try:
        point = base64.b64decode("".join(text.split()), validate=True)
        public_key_from(point)
    except ValueError:
        raise ConfigError(
            "public_key: is not an uncompressed point of P-256 in base64; write the 88 characters "
            "that `hushtally relay keygen FILE` printed"
        ) from None
    return point


def _reference(table: Section, key: str) -> str:
    """A file is found from the configuration's folder, as every other path is."""
    reference: str = table.entries[key]
    kind, _, path = reference.partition(":")
    if kind == "file" and path:
        reference = f"file:{table.folder / with_home(path, table.folder)}"
    check_reference(key, reference)
    return reference


def relay_named(table: Section, relays: Collection[str], inherited: str) -> str:
    """The key `relay`. The empty text means that reports go straight to the collector."""
    name = table.entries.get("relay", inherited)
    if not isinstance(name, str):
        raise ConfigError(
            'relay: must be a name in quotes, such as "partner". The relay\'s own keys go under '
            '[relays.partner], and relay = "" means none'
        )
    cure = f"name one of: {', '.join(relays)}" if relays else "add that table"
    require(name in ("", *relays), "relay", f"names no [relays.NAME] table; {cure}")
    return name


def cannot_relay(mechanism: str) -> ConfigError:
    instead = _INSTEAD.get(mechanism, '"randomized_response", with its `values` listed')
    return ConfigError(
        f"mechanism: {mechanism} cannot be relayed; use {instead}, or write "
        'relay = "" to send this metric directly'
    )


def check_relayed(metric: Metric) -> None:
    """The cover is sized for one report from each device, under a budget that renews."""
    if not any(each.relay for each in metric.mechanisms):
        return
    for key, example in (("per", '"365d"'), ("delta", "1e-6")):
        require(
            getattr(metric.budget_terms, key) is not None,
            "relay",
            f"needs a budget that renews and has a delta; write {key} = {example} under "
            f"[budgets.{metric.budget}]",
        )
    require(
        metric.max_reports_per_client == 1,
        "max_reports_per_client",
        "must be 1 for a relayed metric, since the cover hides one report; remove it",
    )
    require(
        not (metric.optional and metric.mechanism.relay),
        "optional",
        "would show the relay which devices have a value; set `default` instead",
    )
