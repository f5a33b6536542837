"""The text with which an app asks for consent. It is the same in every library."""

from __future__ import annotations

import math

from .consent import bounds_of
from .manifest import Manifest


def notice_of(manifest: Manifest) -> str:
    bounds, metrics = bounds_of(manifest), manifest.metrics.values()
    lines = [
        "May this app send usage statistics? Your device adds random noise to each answer before "
        "sending it. The server also sees your network address. You can withdraw at any time.",
        "",
        *(f"- {each.name}{each.description and ': '}{each.description}" for each in metrics),
        "",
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


def _rounded_up(epsilon: float) -> str:
    return f"{math.ceil(epsilon * 100 - 1e-6) / 100:.2f}".rstrip("0").rstrip(".")
