"""The bounds that a person agreed to, and which metrics of a later manifest stay within them."""

from __future__ import annotations

from contextlib import suppress

from .manifest import Manifest, Metric, is_over

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DAMAGE = (KeyError, OverflowError, TypeError)
_BEYOND_EPSILON = ("segments", "optional", "linkable")  # what reports can show without noise


def bounds_of(manifest: Manifest) -> dict[str, Any]:
    """What `enable` stores."""
    metrics = {name: _bounds_of_metric(each) for name, each in manifest.metrics.items()}
    bounds = {
        "device_epsilon": manifest.device_epsilon,
        "epsilon": max(each["epsilon"] for each in metrics.values()),
        **{key: any(each[key] for each in metrics.values()) for key in _BEYOND_EPSILON},
        "metrics": metrics,
    }
    if relay := manifest.relay:
        bounds["relay"] = {"url": relay.url, "public_key": relay.public_key, "budget": relay.budget}
    return bounds


def has_route(agreed: dict[str, Any], manifest: Manifest) -> bool:
    """Whether the person agreed to this relay and key, or else to reports without a relay."""
    if "relay" not in agreed:
        return manifest.route is None
    with suppress(*_DAMAGE):
        return manifest.route == (agreed["relay"]["url"], agreed["relay"]["public_key"])
    return False


def covers(agreed: dict[str, Any], manifest: Manifest) -> bool:
    """Whether the manifest needs no new consent. Damaged bounds cover nothing."""
    with suppress(*_DAMAGE):
        if not (has_route(agreed, manifest) and _keeps_budget(manifest, agreed)):
            return False
        is_within = _is_within(bounds_of(manifest), agreed)
        return is_within and not is_over(manifest.device_epsilon, agreed["device_epsilon"])
    return False


def allowed(agreed: dict[str, Any], manifest: Manifest) -> set[str]:
    """The metrics that may be sent."""
    if not has_route(agreed, manifest):
        return set()
    if covers(agreed, manifest):
        return set(manifest.metrics)
    return {name for name, metric in manifest.metrics.items() if _was_agreed(metric, agreed)}


def _keeps_budget(manifest: Manifest, agreed: dict[str, Any]) -> bool:
    if not (relay := manifest.relay):
        return True
    stored = agreed["relay"]["budget"]
    is_looser = any(is_over(relay.budget[key], stored[key]) for key in ("epsilon", "delta"))
    return not is_looser and bool(relay.per >= stored["per"])


def _bounds_of_metric(metric: Metric) -> dict[str, Any]:
    return {
        "fingerprint": metric.fingerprint,
        "window": metric.window,
        "epsilon": metric.epsilon,
        "segments": bool(metric.segments.listed),
        "optional": metric.optional,
        "linkable": metric.goes_alone,
        **({"sigma": metric.sigma} if metric.is_relayed else {}),
    }


def _was_agreed(metric: Metric, agreed: dict[str, Any]) -> bool:
    with suppress(*_DAMAGE):
        stored = agreed["metrics"][metric.name]
        if metric.fingerprint == stored["fingerprint"] and metric.window >= stored["window"]:
            keeps_cover = not metric.is_relayed or metric.sigma >= stored["sigma"]
            return keeps_cover and _is_within(_bounds_of_metric(metric), stored)
    return False


def _is_within(asked: dict[str, Any], agreed: dict[str, Any]) -> bool:
    shows_more = any(asked[key] and agreed[key] is not True for key in _BEYOND_EPSILON)
    return not shows_more and not is_over(asked["epsilon"], agreed["epsilon"])
