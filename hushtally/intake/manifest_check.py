"""`POST /v1/check`: tells an app whether the server would take each metric of its manifest.

A verdict depends on the configuration or the terms and on the clock, and never on any report.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, NamedTuple

import msgspec

from hushtally.base.windows import Windows

MAX_METRICS = 2000
ACCEPTED = "accepted"


class Claim(msgspec.Struct):
    """What the manifest says of one metric."""

    fingerprint: int
    start: int
    window: int
    segments: list[str] = []
    cells: int = 0
    sigma: float = 0


class Check(msgspec.Struct):
    metrics: Annotated[dict[str, Claim], msgspec.Meta(min_length=1, max_length=MAX_METRICS)]
    public_key: bytes = b""


class MalformedCheckError(Exception):
    """The body is not a check. The message quotes nothing of it."""


class Offer(NamedTuple):
    """One generation, as the server takes it in the present window."""

    fingerprint: int
    windows: Windows  # with the generation's own end
    segments: Collection[str]
    is_elsewhere: bool = False  # it is relayed, and this is a collector
    public_key: bytes = b""
    cells: int = 0
    sigma: float = 0


def parse_check(body: bytes) -> Check:
    try:
        return msgspec.json.decode(body, type=Check)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise MalformedCheckError(
            f"the body is not a check: send JSON with from 1 to {MAX_METRICS} `metrics`, each "
            "with its `fingerprint`, `start`, `window` and `segments`"
        ) from None


def verdicts(check: Check, offers_of: Callable[[str], Sequence[Offer]], now: int) -> dict[str, str]:
    return {
        name: _verdict(claim, check.public_key, offers_of(name), now)
        for name, claim in check.metrics.items()
    }


def _verdict(claim: Claim, public_key: bytes, offers: Sequence[Offer], now: int) -> str:
    """The first fault that applies. Only the last one lets the metric's reports count."""
    if not offers:
        return "unknown_metric"
    offer = next((each for each in offers if each.fingerprint == claim.fingerprint), None)
    if offer is None:
        keys = {each.public_key for each in offers} - {b""}
        return "other_key" if keys and public_key not in keys else "other_fingerprint"
    windows = offer.windows
    faults = {
        "relayed": offer.is_elsewhere,
        "ended": max(windows.start, windows.containing(now)) >= windows.end,
        "other_key": public_key != offer.public_key,
        "other_fingerprint": claim.cells != offer.cells,
        "other_windows": (claim.start, claim.window) != (windows.start, windows.length),
        "too_little_cover": claim.sigma > offer.sigma,
        "not_started": now < windows.start,
        "unknown_segments": not set(claim.segments or [""]) <= set(offer.segments or [""]),
    }
    return next((fault for fault, is_so in faults.items() if is_so), ACCEPTED)
