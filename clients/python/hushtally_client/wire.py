"""Writes the protobuf messages that a device sends. A runtime would outweigh this library."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .manifest import Metric


class Payload(NamedTuple):
    """The randomized fields of a report."""

    cohort: int = 0
    position: int = 0  # the field `index`
    bits: bytes = b""
    indexes: Sequence[int] = ()


def packed_bits(bits: Sequence[bool]) -> bytes:
    """Bit i is bit i % 8 of byte i // 8."""
    packed = bytearray((len(bits) + 7) // 8)
    for at, bit in enumerate(bits):
        packed[at // 8] |= bit << at % 8
    return bytes(packed)


def report_bytes(metric: str, fingerprint: int, time: int, segment: str, payload: Payload) -> bytes:
    return b"".join(
        [
            _bytes_field(1, metric.encode()),
            _number_field(2, time),
            _number_field(3, payload.cohort),
            _number_field(4, payload.position),
            _bytes_field(5, payload.bits),
            b"\x35" + fingerprint.to_bytes(4, "little") if fingerprint else b"",
            _bytes_field(7, segment.encode()),
            _bytes_field(8, b"".join(map(_varint, payload.indexes))),
        ]
    )


def batch_bytes(reports: Iterable[bytes], batch_id: bytes) -> bytes:
    framed = (b"\x0a" + _varint(len(each)) + each for each in reports)
    return b"".join(framed) + _bytes_field(2, batch_id)


def part_bytes(metric: Metric, window: int, segment: str, envelopes: Iterable[bytes]) -> bytes:
    return b"".join(
        [
            _bytes_field(1, metric.name.encode()),
            b"\x15" + metric.fingerprint.to_bytes(4, "little") if metric.fingerprint else b"",
            _number_field(3, window),
            _number_field(4, metric.cells),
            b"\x29" + struct.pack("<d", metric.sigma),
            _bytes_field(6, segment.encode()),
            *(_bytes_field(7, each) for each in envelopes),
        ]
    )


def post_bytes(public_key: bytes, parts: Iterable[bytes]) -> bytes:
    return _bytes_field(1, public_key) + b"".join(_bytes_field(2, each) for each in parts)


def _varint(number: int) -> bytes:
    written = bytearray()
    while number > 127:
        written.append(number & 127 | 128)
        number >>= 7
    return bytes(written) + bytes([number])


def _number_field(field: int, number: int) -> bytes:
    return bytes([field << 3]) + _varint(number) if number else b""


def _bytes_field(field: int, content: bytes) -> bytes:
    return bytes([field << 3 | 2]) + _varint(len(content)) + content if content else b""
