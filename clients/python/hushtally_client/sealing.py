"""Encrypts cells to the operator's key, with HPKE (RFC 9180). Only a relayed app imports this."""

from __future__ import annotations

import binascii

from . import wire
from .manifest import Metric
from .relay import Relay

try:
    from cryptography.hazmat.primitives import hpke
    from cryptography.hazmat.primitives.asymmetric import ec

    _SUITE = hpke.Suite(hpke.KEM.P256, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)
except (AttributeError, ImportError) as error:  # an old version lacks this suite
    raise ImportError(
        "a relayed manifest needs cryptography 50 or later; install hushtally-client[relay]"
    ) from error


class Sealer:
    """Raises ValueError unless the relay's key is a point of P-256."""

    def __init__(self, relay: Relay) -> None:
        self._point = binascii.a2b_base64(relay.public_key)
        try:
            self._key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), self._point)
        except ValueError:
            raise ValueError("cannot use the manifest: its relay's public_key is damaged") from None

    def envelope(self, metric: Metric, window: int, cell: int) -> bytes:
        """Each has a new ephemeral key, so not even a lasting cell gives the same bytes twice."""
        info = f"hushtally relay 1\0{metric.name}\0{metric.fingerprint}\0{window}".encode()
        return _SUITE.encrypt(cell.to_bytes(4, "big"), self._key, info)

    def part(self, metric: Metric, window: int, segment: str, payload: wire.Payload) -> bytes:
        cells = payload.indexes or [payload.position]
        # In the order of the cells, an envelope's place would say something about its content.
        envelopes = sorted(self.envelope(metric, window, cell) for cell in cells)
        return wire.part_bytes(metric, window, segment, envelopes)

    def post(self, parts: list[bytes]) -> bytes:
        return wire.post_bytes(self._point, parts)
