"""Finds a relay's private key where the code runs, so that no job has to carry it."""

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from hushtally.config.model import Relay
from hushtally.config.secrets import resolve_secret
from hushtally.errors import ConfigError
from hushtally.wire.envelopes import PrivateKey, point_of


def private_key_of(relay: Relay) -> PrivateKey:
    """Raises ConfigError unless it is the key to which devices encrypt."""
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
