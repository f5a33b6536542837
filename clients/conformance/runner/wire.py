"""Parses a serialized ReportBatch or Post, and refuses any field that a device must not send."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from .expecting import Json, MismatchError

_NUMBERS = {0x10: "time", 0x18: "cohort", 0x20: "index"}
_TEXTS = {0x0A: "metric", 0x3A: "segment"}
_BITS, _FINGERPRINT, _INDEXES = 0x2A, 0x35, 0x42
_REPORT, _ID = 0x0A, 0x12
_PUBLIC_KEY, _PART = 0x0A, 0x12
_PART_NUMBERS = {0x18: "time", 0x20: "cells"}
_PART_TEXTS = {0x0A: "metric", 0x32: "segment"}
_PART_FINGERPRINT, _SIGMA, _ENVELOPE = 0x15, 0x29, 0x3A
_FIXED_SIZES = {1: 8, 5: 4}


@dataclass(frozen=True)
class Batch:
    """Each report has the eight keys of the `encode` request."""

    id: bytes
    reports: list[Json]


def parse_batch(serialized: bytes) -> Batch:
    try:
        fields = list(_fields(serialized))
        for tag, _, _ in fields:
            if tag not in (_REPORT, _ID):
                raise ValueError(f"the batch has the tag {tag:#x}")
        return Batch(
            b"".join(content for tag, _, content in fields if tag == _ID),
            [_report(content) for tag, _, content in fields if tag == _REPORT],
        )
    except ValueError as error:
        raise MismatchError(f"cannot parse the batch {serialized[:200].hex()}: {error}") from None


def _report(serialized: bytes) -> Json:
    report: Json = {"metric": "", "time": 0, "cohort": 0, "index": 0, "bits": ""}
    report |= {"fingerprint": 0, "segment": "", "indexes": []}
    for tag, number, content in _fields(serialized):
        if tag in _NUMBERS:
            report[_NUMBERS[tag]] = number
        elif tag in _TEXTS:
            report[_TEXTS[tag]] = content.decode()
        elif tag == _BITS:
            report["bits"] = content.hex()
        elif tag == _FINGERPRINT:
            report["fingerprint"] = int.from_bytes(content, "little")
        elif tag == _INDEXES:
            packed = io.BytesIO(content)
            while packed.tell() < len(content):
                report["indexes"].append(_varint(packed))
        else:
            raise ValueError(f"a report has the tag {tag:#x}")
    return report


def parse_post(serialized: bytes) -> tuple[bytes, list[Json]]:
    """The public key and the parts. A part's window is called `time`, as in a report."""
    try:
        fields = list(_fields(serialized))
        if [tag for tag, _, _ in fields] != [_PUBLIC_KEY] + [_PART] * (len(fields) - 1):
            raise ValueError("it is not one key and then parts")
        return fields[0][2], [_part(content) for _, _, content in fields[1:]]
    except ValueError as error:
        raise MismatchError(f"cannot parse the post {serialized[:200].hex()}: {error}") from None


def _part(serialized: bytes) -> Json:
    part: Json = {"metric": "", "fingerprint": 0, "time": 0, "cells": 0, "sigma": 0}
    part |= {"segment": "", "envelopes": []}
    fields = list(_fields(serialized))
    tags = [tag for tag, _, _ in fields]
    # Another spelling would tell the relay which library made the post.
    if tags != sorted(tags) or not all(number or content for _, number, content in fields):
        raise ValueError("a part's fields are out of order, or one is empty")
    for tag, number, content in fields:
        if tag in _PART_NUMBERS:
            part[_PART_NUMBERS[tag]] = number
        elif tag in _PART_TEXTS:
            part[_PART_TEXTS[tag]] = content.decode()
        elif tag == _PART_FINGERPRINT:
            part["fingerprint"] = int.from_bytes(content, "little")
        elif tag == _SIGMA:
            [part["sigma"]] = struct.unpack("<d", content)
        elif tag == _ENVELOPE:
            part["envelopes"].append(content)
        else:
            raise ValueError(f"a part has the tag {tag:#x}")
    return part


def _fields(serialized: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each field's tag, with its number if it is a varint and otherwise its bytes."""
    stream = io.BytesIO(serialized)
    while stream.tell() < len(serialized):
        tag = _varint(stream)
        if tag & 7 == 0:
            yield tag, _varint(stream), b""
        else:
            yield tag, 0, _exactly(stream, _FIXED_SIZES.get(tag & 7) or _varint(stream))


def _varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 63, 7):
        byte = _exactly(stream, 1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a number is negative or too long")


def _exactly(stream: io.BytesIO, size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise ValueError("it is cut short")
    return content
