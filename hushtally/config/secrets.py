"""Finds a password, a token or a key where the code runs, so that no job has to carry it."""

import os
import re

from hushtally.base.extras import needs_extra
from hushtally.base.text_files import read_text
from hushtally.errors import ConfigError, LedgerUnavailableError, UsageError, require

_REFERENCE = re.compile(r"env:\w+|file:(/|[A-Za-z]:).+|secret:projects/.+/secrets/.+/versions/.+")


def check_reference(key: str, reference: str) -> None:
    """The message quotes nothing, in case the secret itself was written."""
    require(
        bool(_REFERENCE.fullmatch(reference)),
        key,
        'must say where to find the secret, and not hold it; write "env:NAME", '
        '"file:/absolute/path" or "secret:projects/PROJECT/secrets/NAME/versions/latest"',
    )


def resolve_secret(key: str, reference: str) -> str:
    """The secret that a reference names. `key` is the configuration's, for a message."""
    kind, _, name = reference.partition(":")
    if kind == "secret":
        return _from_secret_manager(name)
    try:
        return os.environ[name] if kind == "env" else read_text(name).rstrip("\r\n")
    except (KeyError, UsageError) as error:
        cause = f"there is no variable {name} here" if kind == "env" else error
        raise ConfigError(
            f"{key}: {cause}; it is read wherever it is used, on a runner's workers too"
        ) from None


def _from_secret_manager(version: str) -> str:
    needs_extra("google.cloud.secretmanager", "gcp")
    from google.api_core.exceptions import GoogleAPIError
    from google.auth.exceptions import GoogleAuthError
    from google.cloud import secretmanager

    try:
        answer = secretmanager.SecretManagerServiceClient().access_secret_version(name=version)
    except (GoogleAPIError, GoogleAuthError) as error:
        raise LedgerUnavailableError(f"cannot read the secret {version}: {error}") from None
    return str(answer.payload.data.decode().rstrip("\r\n"))
