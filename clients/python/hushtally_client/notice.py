"""The text with which an app asks for consent. It is the same in every library."""

from __future__ import annotations

import math

from .consent import bounds_of
from .manifest import Manifest
from .relay import Relay

_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def notice_of(manifest: Manifest) -> str:
    if manifest.relay:
        return _relayed_notice(manifest, manifest.relay)
    bounds = bounds_of(manifest)
    lines = [
        "May this app send usage statistics? Your device adds random noise to each answer before "
        "sending it. The server also sees your network address. You can withdraw at any time.",
        *_questions(manifest),
        "Epsilon measures what answers can reveal, and smaller is more private. It is at most "
        f"{_rounded_up(bounds['epsilon'])} for one report, and "
        f"{_rounded_up(bounds['device_epsilon'])} in a year. "
        "An update may ask other questions within the same limits, "
        "and can add to that year's total.",
    ]
    if bounds["segments"]:
        lines.append("Some reports name a group, such as the app's version, without noise.")
    if bounds["optional"]:
        lines.append("Some reports show, without noise, that you had an answer.")
    if bounds["linkable"]:
        lines.append(
            "Some reports can show that they came from one device, and when a setting changed."
        )
    return "\n".join(lines)


def _relayed_notice(manifest: Manifest, relay: Relay) -> str:
    bounds = bounds_of(manifest)
    lines = [
        "May this app send usage statistics? Your device adds random noise to each answer, "
        f"encrypts it, and sends it to a relay at {relay.authority}. You can withdraw at any time.",
        *_questions(manifest),
        "The relay cannot read your answers. It sees your network address, the time and which "
        "questions you answer, and can link your reports to each other. It mixes everyone's "
        "answers with made-up ones, and we get only that mixture. Everyone else sees only totals "
        "with more noise.",
        "Epsilon measures what answers can reveal, and smaller is more private. For what we or "
        "anyone who reads the totals can learn about whether you took part, it is at most "
        f"{_rounded_up(relay.epsilon)} for each {_span(relay.per)}. It is at most "
        f"{_rounded_up(relay.changed_epsilon)} for telling two of your answers apart, which the "
        "relay can also try from the totals, and for whether you took part while the relay turns "
        f"reports away. Each limit holds except with a chance of 1 in {_odds(manifest, relay)}.",
        "If we and the relay work together, only your device's noise protects you. Epsilon is then "
        f"at most {_rounded_up(bounds['epsilon'])} for one report, and "
        f"{_rounded_up(bounds['device_epsilon'])} in a year.",
        "An update may ask other questions within the same limits, and can add to these totals.",
    ]
    if bounds["segments"]:
        lines.append("The relay also sees a group, such as the app's version, without noise.")
    if bounds["linkable"]:
        lines.append(
            "If we and the relay work together, some reports can show that they came from one "
            "device, and when a setting changed."
        )
    return "\n".join(lines)


def _odds(manifest: Manifest, relay: Relay) -> int:
    """The spare hundredth pays for the budget check's slack, and for a cover that is cut at zero.

    A cut shows only in a cell whose draw is at most 1, which has a chance below exp(-50). A changed
    value touches two cells for each envelope.
    """
    envelopes = sum(each.envelopes_in(relay.per) for each in manifest.metrics.values())
    return max(1, math.floor(0.99 / max(relay.delta, 1e-15, envelopes * 1e-18) + 1e-6))


def _questions(manifest: Manifest) -> list[str]:
    metrics = manifest.metrics.values()
    return ["", *(f"- {m.name}{m.description and ': '}{m.description}" for m in metrics), ""]


def _span(seconds: int) -> str:
    unit = next(unit for unit, length in _UNITS.items() if seconds % length == 0)
    return unit if seconds == _UNITS[unit] else f"{seconds // _UNITS[unit]} {unit}s"


def _rounded_up(epsilon: float) -> str:
    return f"{math.ceil(epsilon * 100 - 1e-6) / 100:.2f}".rstrip("0").rstrip(".")
