"""An envelope: one cell, encrypted to the operator's key with HPKE (RFC 9180)."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

ENVELOPE_BYTES = 85
PUBLIC_KEY_BYTES = 65
ENVELOPES_PER_PAGE = 8192
_CELL_BYTES = 4
_UNCOMPRESSED = b"\x04"
_SUITE = hpke.Suite(hpke.KEM.P256, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)

PublicKey = ec.EllipticCurvePublicKey
PrivateKey = ec.EllipticCurvePrivateKey


def public_key_from(point: bytes) -> PublicKey:
    """Raises ValueError unless this is an uncompressed point of P-256."""
    if len(point) != PUBLIC_KEY_BYTES or not point.startswith(_UNCOMPRESSED):
        raise ValueError("not an uncompressed point")
    return PublicKey.from_encoded_point(ec.SECP256R1(), point)


def point_of(key: PublicKey) -> bytes:
    return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def info_of(metric: str, fingerprint: int, window: int) -> bytes:
    """Binds an envelope to its generation and window, so that it counts in no other."""
    return f"hushtally relay 1\0{metric}\0{fingerprint}\0{window}".encode()


def seal(cell: int, key: PublicKey, info: bytes) -> bytes:
    return _SUITE.encrypt(cell.to_bytes(_CELL_BYTES), key, info)


def open_envelope(envelope: bytes, key: PrivateKey, info: bytes) -> int | None:
    """The cell that it names, or None if it does not open."""
    # With another spelling of the same point, a relay could pass a copy off as a new envelope.
    if len(envelope) != ENVELOPE_BYTES or not envelope.startswith(_UNCOMPRESSED):
        return None
    try:
        return int.from_bytes(_SUITE.decrypt(envelope, key, info))
    except InvalidTag:
        return None
