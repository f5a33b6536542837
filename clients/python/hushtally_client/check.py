"""Asks the server whether it will accept the manifest's metrics. It sends nothing of the device."""

from __future__ import annotations

import json
import ssl
from contextlib import closing, suppress
from http import HTTPStatus
from typing import Any

from .address import Address
from .connection import Answer, Connection, NetworkError
from .manifest import Manifest
from .proxies import proxy_for
from .wording import VERDICTS, Line, shown_time

SECONDS = 5
_MOST_SKEW = 300
_LATEST_TIME = 1e11
_FROM_A_PROXY = (407, 502, 503, 504)


def check(manifest: Manifest, address: Address, now: float) -> list[Line]:
    url, body = address.url_of(address.check), _request(manifest)
    try:
        with closing(Connection(address, SECONDS)) as connection:
            answer = connection.request(address.check, body, content_type="application/json")
    except NetworkError as error:
        return [failure(address, error.__cause__)]
    if answer.status in _FROM_A_PROXY and _has_proxy(address):
        return [("proxy", url, answer.status)]
    if answer.status == HTTPStatus.NOT_FOUND:
        return [("not_found", url)]
    server = "relay" if manifest.relay else "collector"
    if not (said := _said_by(server, answer)):
        return [("stranger", server, url, answer.status)]
    lines: list[Line] = [("reached", server, url)]
    if abs(now - said["time"]) > _MOST_SKEW:
        lines.append(("clock", shown_time(now), shown_time(said["time"])))
    for name in manifest.metrics:
        verdict = said["metrics"].get(name)
        is_known = isinstance(verdict, str) and verdict in VERDICTS
        lines.append((verdict if is_known else "unknown_verdict", name))
    return lines


def failure(address: Address, cause: BaseException | None) -> Line:
    url = address.url_of(address.check)
    if isinstance(cause, ssl.SSLError):
        return "tls", url, cause
    return "proxy" if _has_proxy(address) else "unreachable", url, cause


def _has_proxy(address: Address) -> bool:
    try:
        return proxy_for(address) is not None
    except (OSError, ValueError):
        return True


def _request(manifest: Manifest) -> bytes:
    metrics = {
        name: {
            "fingerprint": metric.fingerprint,
            "start": metric.start,
            "window": metric.window,
            "segments": metric.segments.listed,
            **({"cells": metric.cells, "sigma": metric.sigma} if metric.is_relayed else {}),
        }
        for name, metric in manifest.metrics.items()
    }
    key = {"public_key": manifest.relay.public_key} if manifest.relay else {}
    return json.dumps({**key, "metrics": metrics}).encode()


def _said_by(server: str, answer: Answer) -> dict[str, Any] | None:
    with suppress(KeyError, RecursionError, TypeError, ValueError):
        said: dict[str, Any] = json.loads(answer.body)
        is_whole = 0 <= said["time"] < _LATEST_TIME and isinstance(said["metrics"], dict)
        if answer.status == HTTPStatus.OK and said["server"] == server and is_whole:
            return said
    return None
