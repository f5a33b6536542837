"""The operator's keys, and what it would find in a device's post to the relay."""

import base64

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import ec

from . import data
from .expecting import Json, MismatchError, expect, require, shown
from .wire import parse_post

_SUITE = hpke.Suite(hpke.KEM.P256, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)
_ENVELOPE_BYTES, _POINT_BYTES = 85, 65


class Operator:
    """Opens one device's envelopes, each of which must have an ephemeral key of its own."""

    def __init__(self) -> None:
        self._ephemeral_keys: set[bytes] = set()

    def open(self, envelope: bytes, key: int, metric: str, fingerprint: int, window: int) -> int:
        expect("the length of an envelope", len(envelope), _ENVELOPE_BYTES)
        point = envelope[:_POINT_BYTES]
        require(point not in self._ephemeral_keys, "two envelopes have one ephemeral key")
        self._ephemeral_keys.add(point)
        scalar = int(data.load("relay")["keys"][key]["private_key"], 16)
        private_key = ec.derive_private_key(scalar, ec.SECP256R1())
        info = f"hushtally relay 1\0{metric}\0{fingerprint}\0{window}"
        try:
            return int.from_bytes(_SUITE.decrypt(envelope, private_key, info.encode()))
        except InvalidTag:
            raise MismatchError(f"an envelope does not open with the info {shown(info)}") from None

    def reports_in(self, body: bytes, key: int, metrics: dict[str, Json]) -> list[Json]:
        """Each part as a report, with its cells in `index` or `indexes`."""
        public_key, parts = parse_post(body)
        expected = data.load("relay")["keys"][key]["public_key"]
        expect("the post's key", base64.b64encode(public_key).decode(), expected)
        for part in parts:
            name, envelopes = part["metric"], part.pop("envelopes")
            require(name in metrics, f"the manifest has no metric {shown(name)}")
            entry, size = metrics[name], metrics[name]["parameters"].get("max_items")
            for field in ("cells", "sigma"):
                expect(f"{name}.{field}", part[field], entry[field])
            require(envelopes == sorted(envelopes), f"the envelopes of {name} are not in order")
            expect(f"the number of envelopes of {name}", len(envelopes), size or 1)
            labels = name, part["fingerprint"], part["time"]
            cells = sorted({self.open(each, key, *labels) for each in envelopes})
            expect(f"the number of different cells of {name}", len(cells), size or 1)
            part.update(cohort=0, bits="", index=0, indexes=cells)
            if not size:
                part.update(index=cells[0], indexes=[])
        return parts
