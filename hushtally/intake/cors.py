"""Lets web pages on other origins post batches, and read the answers."""

import re
from collections.abc import Iterable

from hushtally.errors import UsageError

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]+)?")
_DEFAULT_PORT = re.compile(r"(http://.*):80|(https://.*):443")


def _as_browsers_send(text: str) -> str:
    origin = text.strip().lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise UsageError(
            f"--allow-origin: {text!r} is not an origin; write a scheme and a host in ASCII, "
            "without a path or a wildcard, such as https://app.example or http://localhost:3000"
        )
    match = _DEFAULT_PORT.fullmatch(origin)
    return (match[1] or match[2]) if match else origin


class Origins:
    """The origins whose pages may post. With none listed, or with "*", all may."""

    def __init__(self, listed: Iterable[str] = ()) -> None:
        self._listed = {each if each == "*" else _as_browsers_send(each) for each in listed}
        self._is_open = not self._listed or "*" in self._listed

    def allows(self, origin: str | None) -> bool:
        """A request without an origin is not from a page, and is always allowed."""
        return origin is None or self._is_open or origin in self._listed

    def headers(self, origin: str | None, *, preflight: bool) -> dict[str, str]:
        """The CORS headers for any answer to a request from this origin."""
        if origin is None:
            return {}
        if not (self.allows(origin) and origin.isascii() and origin.isprintable()):
            return {"Vary": "Origin"}
        if not preflight:
            return {
                "Vary": "Origin",
                "Access-Control-Allow-Origin": "*" if self._is_open else origin,
                "Access-Control-Expose-Headers": "Retry-After",
            }
        # A browser sends a typed beacon only if its preflight names the origin and allows
        # credentials. No other answer allows them, and the collector reads and sets none.
        return {
            "Vary": "Origin",
            "Access-Control-Allow-Origin": origin,
            "Access-Control-Allow-Credentials": "true",
            "Access-Control-Allow-Methods": "POST",
            "Access-Control-Allow-Headers": "Content-Type",
            "Access-Control-Max-Age": "86400",
        }
