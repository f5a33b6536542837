"""One request on a connection of its own, directly or through the system's proxy."""

from __future__ import annotations

import base64
import encodings.idna  # noqa: F401 (sockets would import it later, outside the guard against forks)
import http.client
import ssl
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote

from .address import Address
from .proxies import proxy_for

_LONGEST_ANSWER = 1 << 20


class NetworkError(Exception):
    """There was no connection, or no whole answer."""


class Answer(NamedTuple):
    status: int
    is_web_page: bool
    retry_after: int
    body: bytes


class Connection:
    """Connects at once, so that a caller can tell a device that is offline from a lost answer.

    It follows no redirect, and sends no header that differs between devices.
    """

    def __init__(self, address: Address, timeout: float) -> None:
        self._prefix = ""
        self._headers = {"Connection": "close"}
        try:
            proxy = proxy_for(address)
            host = (proxy.hostname or "") if proxy else address.host
            port = (proxy.port or 80) if proxy else address.port
            self._http: http.client.HTTPConnection
            if address.scheme == "https":
                context = address.checked_context() or ssl.create_default_context()
                self._http = http.client.HTTPSConnection(
                    host, port, timeout=timeout, context=context
                )
                if proxy:
                    self._http.set_tunnel(address.host, address.port, _login(proxy))
            else:
                self._http = http.client.HTTPConnection(host, port, timeout=timeout)
                if proxy:
                    self._prefix = f"http://{address.authority}"
                    self._headers.update(_login(proxy))
            self._http.connect()
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise NetworkError(f"cannot connect to {address.authority}: {error}") from error

    def request(
        self,
        target: str,
        body: bytes | None = None,
        *,
        reads: bool = True,
        content_type: str = "application/x-protobuf",
    ) -> Answer:
        """A POST of the body, or a GET without one. Unless it `reads`, only the head is awaited."""
        method = "GET" if body is None else "POST"
        headers = {**self._headers, **({"Content-Type": content_type} if body else {})}
        try:
            # A server may answer and hang up before the body's end.
            with suppress(ConnectionError, ssl.SSLEOFError):
                self._http.request(method, self._prefix + target, body, headers)
            with self._http.getresponse() as answer:
                wait = answer.headers.get("Retry-After", "").strip()
                return Answer(
                    answer.status,
                    answer.headers.get_content_type() == "text/html",
                    int(wait[:18]) if wait.isascii() and wait.isdigit() else 0,
                    answer.read(_LONGEST_ANSWER) if reads else b"",
                )
        except http.client.HTTPException as error:  # whose text may be the server's
            cause = OSError(f"the answer is no HTTP: {type(error).__name__}")
            raise NetworkError(cause) from cause
        except (OSError, ValueError) as error:
            raise NetworkError(f"the server did not answer: {error}") from error

    def close(self) -> None:
        self._http.close()


def _login(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode(errors="surrogateescape")
    return {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"}
