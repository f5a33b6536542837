"""A server's URL, checked when the app starts and without the cost of importing `urllib`."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ssl import SSLContext

_URL = r"(?i)(https?)://(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(?::([0-9]{1,5}))?(/[^?#]*)?(\?[^#]*)?(#.*)?"
_REPORTS = "/v1/reports"
_LOOPBACK = r"(?i)localhost|::1|127(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}"


class Address:
    """Where reports go, and where to ask which metrics have ended."""

    def __init__(
        self, url: str, ssl_context: SSLContext | None = None, *, is_relay: bool = False
    ) -> None:
        is_plain = isinstance(url, str) and url.isascii() and url.isprintable() and " " not in url
        match = re.fullmatch(_URL, url) if is_plain else None
        if not match or not 0 < int(match[3] or 1) < 65_536:
            owner, path = ("relay", "/PROJECT") if is_relay else ("collector", _REPORTS)
            raise ValueError(
                f"the URL is not a {owner}'s; write https://HOST{path}, in ASCII and without "
                "a user or a password"
            )
        self.scheme, self.host = match[1].lower(), match[2].strip("[]")
        self.port = int(match[3] or (443 if self.scheme == "https" else 80))
        self.authority = match[2] + (f":{match[3]}" if match[3] else "")
        path, query = (match[4] or "").rstrip("/"), match[5] or ""
        self.reports = (path or _REPORTS) + query
        self.ended = f"{path.removesuffix(_REPORTS)}/v1/ended{query}"
        if is_relay:
            if query or match[6]:
                raise ValueError("a relay's URL has no query or fragment")
            if self.scheme != "https" and not re.fullmatch(_LOOPBACK, self.host):
                raise ValueError("a relay's URL must be https, unless it is on this machine")
            self.reports, self.ended = f"{path}/v1/envelopes", f"{path}/v1/ended"
        self.check = self.ended.removesuffix(f"/ended{query}") + f"/check{query}"
        self._ssl_context = ssl_context
        self.checked_context()

    def url_of(self, target: str) -> str:
        """For messages, and so without the query, which may hold a key."""
        return f"{self.scheme}://{self.authority}{target.partition('?')[0]}"

    def checked_context(self) -> SSLContext | None:
        """The app's own TLS settings, which it may have changed since it gave them."""
        context = self._ssl_context
        # A context that checks the host's name cannot skip the certificate.
        if context is not None and getattr(context, "check_hostname", False) is not True:
            raise ValueError(
                "ssl_context must verify the certificate and the host's name; make it with "
                "ssl.create_default_context(cafile=...)"
            )
        return context
