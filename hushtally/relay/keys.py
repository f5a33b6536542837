"""Makes the operator's key. It runs on the operator's machine, never on the relay's."""

import base64
import os
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from hushtally.base.folders import sync_names
from hushtally.errors import UsageError
from hushtally.wire.envelopes import point_of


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
