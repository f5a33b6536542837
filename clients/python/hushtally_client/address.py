"""A collector's URL, checked when the app starts and without the cost of importing `urllib`."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ssl import SSLContext

_URL = r"(?i)(https?)://(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(?::([0-9]{1,5}))?(/[^?#]*)?(\?[^#]*)?(#.*)?"
_REPORTS = "/v1/reports"


class Address:
    """Where reports go, and where to ask which metrics have ended."""

    def __init__(self, url: str, ssl_context: SSLContext | None = None) -> None:
        is_plain = isinstance(url, str) and url.isascii() and url.isprintable() and " " not in url
        match = re.fullmatch(_URL, url) if is_plain else None
        if not match or not 0 < int(match[3] or 1) < 65_536:
            raise ValueError(
                "the URL is not a collector's; write https://HOST/v1/reports, in ASCII and without "
                "a user or a password"
            )
        self.scheme, self.host = match[1].lower(), match[2].strip("[]")
        self.port = int(match[3] or (443 if self.scheme == "https" else 80))
        self.authority = match[2] + (f":{match[3]}" if match[3] else "")
        path, query = (match[4] or "").rstrip("/"), match[5] or ""
        self.reports = (path or _REPORTS) + query
        self.ended = f"{path.removesuffix(_REPORTS)}/v1/ended{query}"
        self._ssl_context = ssl_context
        self.checked_context()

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
