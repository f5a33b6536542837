"""Connects to a collector, directly or through the proxy that the environment names."""

import base64
import http.client
import logging
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit

from hushtally.errors import DeliveryError, UsageError

_log = logging.getLogger("hushtally.sender")


@dataclass(frozen=True)
class Connection:
    """An open connection, with the target and the headers of a request to the collector."""

    http: http.client.HTTPConnection
    target: str
    headers: dict[str, str]

    def close(self) -> None:
        self.http.close()


def parse_url(url: object) -> SplitResult:
    """The parts of a collector's URL. Raises UsageError if nothing could be posted to it."""
    if isinstance(url, str):
        with suppress(ValueError):
            parts = urlsplit(url)
            if "@" in parts.netloc:
                raise UsageError("a collector's URL cannot hold a user or a password; remove them")
            # http.client would refuse such a URL only after the reports had been stamped.
            is_plain = url.isascii() and url.isprintable() and " " not in url
            if parts.scheme in ("http", "https") and _has_address(parts) and is_plain:
                return parts
    raise UsageError(f"{url!r} is not a collector's URL; write https://HOST/v1/reports")


def connect(url: SplitResult, timeout: float) -> Connection:
    """Opens a connection and sends no report. Raises DeliveryError if that fails."""
    # http.client, since it lets connecting be told apart from sending.
    secure = url.scheme == "https"
    kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
    host, port = url.hostname or "", url.port or kind.default_port
    target = url._replace(scheme="", netloc="", fragment="").geturl() or "/"
    headers = {"Content-Type": "application/x-protobuf"}
    proxy, route = _proxy_for(url), url.netloc
    try:
        if proxy is None:
            connection = kind(host, port, timeout=timeout)
        else:
            route += f" through the proxy {proxy.hostname} (see {url.scheme}_proxy and no_proxy)"
            connection = kind(proxy.hostname or "", proxy.port or 80, timeout=timeout)
            if secure:
                connection.set_tunnel(host, port, _login(proxy))
            else:
                target, headers = f"http://{url.netloc}{target}", headers | _login(proxy)
        connection.connect()
    except (OSError, http.client.HTTPException) as error:
        raise DeliveryError(f"cannot connect to {route}: {error}") from None
    return Connection(connection, target, headers)


def _has_address(parts: SplitResult) -> bool:
    """Raises ValueError if the host or the port is malformed."""
    return bool((parts.hostname or "").encode("idna")) and parts.port != 0


def _proxy_for(url: SplitResult) -> SplitResult | None:
    address = urllib.request.getproxies().get(url.scheme, "").strip()
    if not address or any(map(urllib.request.proxy_bypass, (url.netloc, url.hostname or ""))):
        return None
    with suppress(ValueError):
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        if proxy.scheme == "http" and _has_address(proxy):
            return proxy
    # The address may hold a password, so it is not shown.
    _log.warning("connecting directly, because %s_proxy is not http://HOST:PORT", url.scheme)
    return None


def _login(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode(errors="surrogateescape")
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"}
