"""Makes and finds the operator's private key. The relay's machine never has it."""

import base64
import os
from functools import partial
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from hushtally.base.folders import sync_names
from hushtally.config.model import Relay
from hushtally.config.secrets import resolve_secret
from hushtally.errors import ConfigError, UsageError
from hushtally.wire.envelopes import PrivateKey, point_of


def write_new_key(path: Path) -> str:
    """Writes a private key, and returns its public key as a configuration spells it."""
    key = ec.generate_private_key(ec.SECP256R1())
    try:
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
            file.flush()
            os.fsync(file.fileno())
    except FileExistsError:
        raise UsageError(f"{path} exists, and a key is never replaced; choose a new name") from None
    sync_names(path.parent)
    return base64.b64encode(point_of(key.public_key())).decode()


def private_key_of(relay: Relay) -> PrivateKey:
    """Call it where the key is used. Raises ConfigError unless devices encrypt to this key."""
    setting = f"relays.{relay.name}.private_key"
    pem = resolve_secret(setting, relay.private_key)
    try:
        key = load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ConfigError(
            f"{setting}: {relay.private_key} does not hold an unencrypted private key in PEM"
        ) from None
    if not isinstance(key, PrivateKey) or point_of(key.public_key()) != relay.public_key:
        raise ConfigError(
            f"{setting}: the key in {relay.private_key} does not belong to `public_key`, so it "
            "opens no envelope; restore the key that was made with it"
        )
    return key
