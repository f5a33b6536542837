"""Finds the proxy that the person has set up."""

from __future__ import annotations

import re
import subprocess
import sys
import urllib.request
from contextlib import suppress
from fnmatch import fnmatch
from urllib.parse import SplitResult, urlsplit

from .address import Address

# On macOS, `getproxies` calls a framework that crashes in the child of a fork. A command is safe.
_SCUTIL = ["/usr/sbin/scutil", "--proxy"] if sys.platform == "darwin" else None
_SCUTIL_SECONDS = 5


def proxy_for(address: Address) -> SplitResult | None:
    """Raises OSError or ValueError if the proxy cannot be found out or used.

    Going round it would show an address that the person chose to hide.
    """
    if not (named := _named_proxy(address).strip()):
        return None
    with suppress(ValueError):
        proxy = urlsplit(named if "://" in named else f"http://{named}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    raise ValueError("the system's proxy is not http://HOST:PORT")


def _named_proxy(address: Address) -> str:
    if _SCUTIL and not urllib.request.getproxies_environment():
        return _of_macos(_SCUTIL, address)
    # With a variable set, these two read nothing else.
    proxies = urllib.request.getproxies()
    named = proxies.get(address.scheme) or proxies.get("all", "")
    hosts = (address.authority, address.host)
    return "" if not named or any(map(urllib.request.proxy_bypass, hosts)) else named


def _of_macos(command: list[str], address: Address) -> str:
    try:
        printed = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SCUTIL_SECONDS,
            check=True,
        ).stdout.decode(errors="replace")
    except subprocess.SubprocessError as error:
        raise OSError(f"cannot read the system's proxy: {error}") from None
    # Deeper levels hold the settings of single interfaces.
    settings = dict(re.findall(r"(?m)^  (\w+) : (.*)$", printed))
    listed = re.search(r"(?ms)^  ExceptionsList : .*?^  }", printed)
    exceptions = re.findall(r"\d+ : (\S+)", listed[0]) if listed else []
    kind, host = address.scheme.upper(), address.host.lower()
    if (
        settings.get(f"{kind}Enable") != "1"
        or (settings.get("ExcludeSimpleHostnames") == "1" and "." not in host)
        or any(fnmatch(host, each.lower()) for each in exceptions)
    ):
        return ""
    return f"{settings.get(f'{kind}Proxy', '')}:{settings.get(f'{kind}Port', '80')}"
