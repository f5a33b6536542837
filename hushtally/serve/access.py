"""Who may read: the address that the server listens on, its password and its host names."""

import hashlib
import hmac
import ipaddress
import unicodedata
from collections.abc import Collection
from urllib.parse import urlsplit

from aiohttp import BasicAuth

from hushtally.config.model import Config
from hushtally.config.relay_section import is_loopback
from hushtally.config.secrets import resolve_secret
from hushtally.errors import UsageError, require


def exposure(config: Config, host: str, is_public: bool) -> str | None:
    """Why the results may not be served at this address, if they may not."""
    if config.serve_password or is_public or is_loopback(host):
        return None
    return (
        f"{host!r} is not a loopback address, so anyone who can reach it could read every result; "
        "set `serve_password` in the configuration, or pass --public if that is what you want"
    )


class Access:
    """The password that a reader must give, and the names under which the server answers.

    A web page can point its own name at this machine and then read the answers (DNS rebinding).
    Its requests still carry that name. An IP address cannot be repointed, so any is allowed.
    A password stops such a page too, since a browser keeps it for one name.
    """

    def __init__(self, host: str, allowed: Collection[str] = (), is_public: bool = False) -> None:
        for each in allowed:
            if not _name_in(each) or set(each) & set("/*, "):
                raise UsageError(
                    f"--allow-host is {each!r}; give one host name, such as stats.example.com"
                )
        self._host, self._is_public, self._lists_names = host, is_public, bool(allowed)
        self._names = {"localhost", *map(_name_in, (host, *allowed))}

    def password_in(self, config: Config) -> bytes | None:
        """Its digest. Raises HushtallyError if the configuration may not be served here."""
        if problem := exposure(config, self._host, self._is_public):
            raise UsageError(problem)
        if config.serve_password is None:
            return None
        # Nobody sees spaces around it, and Prometheus drops them from its `password_file`.
        password = resolve_secret("serve_password", config.serve_password).strip()
        require(bool(password), "serve_password", "names an empty password; choose one")
        require(
            password.isprintable(),
            "serve_password",
            "names a password with a line break or another character that cannot be typed",
        )
        return _digest(password)

    def allows_host(self, header: str, has_password: bool) -> bool:
        if has_password and not self._lists_names:
            return True
        name = _name_in(header)
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return bool(name) and name in self._names
        return True


def gives_password(authorization: str, digest: bytes) -> bool:
    """Whether this header holds the password, under any user name."""
    try:
        given = BasicAuth.decode(authorization, "utf-8").password
    except ValueError:
        return False
    return hmac.compare_digest(_digest(given), digest)


def _digest(password: str) -> bytes:
    """Of one length, so that the time of a comparison says nothing of the password's."""
    return hashlib.sha256(unicodedata.normalize("NFC", password).encode()).digest()


def _name_in(host: str) -> str:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name.removesuffix(".").encode("idna").decode()
    except ValueError:
        return ""
