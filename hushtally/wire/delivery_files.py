"""A kept delivery: a mark, the SHA-256 of its Delivery, then that and each Page after its length.

The Delivery holds the digest of each page, so the first digest vouches for the whole file.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from google.protobuf.message import DecodeError

from hushtally.wire.envelopes import ENVELOPE_BYTES, ENVELOPES_PER_PAGE
from hushtally.wire.relay_pb2 import Cover, Crowd, Delivery, Page

SUFFIX = ".delivery"
MAX_DELIVERY_BYTES = 16 << 20
MAX_PAGE_BYTES = ENVELOPES_PER_PAGE * (ENVELOPE_BYTES + 6) + 16
_MARK = b"hushtally delivery 1\n"
_LENGTH_BYTES = 4
_DIGEST_BYTES = 32


class DamagedDeliveryError(ValueError):
    """Its message completes a sentence about the delivery, after a colon."""


def write_delivery(
    file: IO[bytes],
    crowd: Crowd,
    covers: Sequence[Cover],
    envelopes: Iterable[tuple[bytes, int]],
    outage_seconds: int = 0,
) -> None:
    """Writes what a relay would deliver. Each envelope comes with its position in `covers`."""
    ordered = sorted(envelopes)
    pages = []
    for start in range(0, len(ordered), ENVELOPES_PER_PAGE):
        sealed, segments = zip(*ordered[start : start + ENVELOPES_PER_PAGE], strict=True)
        pages.append(Page(envelopes=b"".join(sealed), segments=segments).SerializeToString())
    delivery = Delivery(
        state=Delivery.READY,
        crowd=crowd,
        covers=covers,
        outage_seconds=outage_seconds,
        page_digests=[hashlib.sha256(page).digest() for page in pages],
    )
    file.writelines(file_parts(delivery, pages))


def file_parts(delivery: Delivery, pages: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes of the file, a page at a time."""
    head = delivery.SerializeToString(deterministic=True)
    yield _MARK + hashlib.sha256(head).digest() + _with_length(head)
    yield from map(_with_length, pages)


def read_delivery(file: IO[bytes]) -> Delivery:
    """Reads the start of a file, and leaves it at the first page."""
    if file.read(len(_MARK)) != _MARK:
        raise DamagedDeliveryError("it does not start as a delivery does")
    digest = file.read(_DIGEST_BYTES)
    head = _read_record(file, MAX_DELIVERY_BYTES)
    if hashlib.sha256(head).digest() != digest:
        raise DamagedDeliveryError("its start was altered")
    try:
        return Delivery.FromString(head)
    except DecodeError:
        raise DamagedDeliveryError("its start cannot be read") from None


def read_page(file: IO[bytes], digest: bytes) -> Page:
    """Reads the page at the file's position, and leaves it at the next."""
    return page_from(_read_record(file, MAX_PAGE_BYTES), digest)


def page_from(data: bytes, digest: bytes) -> Page:
    if hashlib.sha256(data).digest() != digest:
        raise DamagedDeliveryError("a page was cut or altered")
    try:
        page = Page.FromString(data)
    except DecodeError:
        raise DamagedDeliveryError("a page cannot be read") from None
    count = len(page.segments)
    if not 0 < count <= ENVELOPES_PER_PAGE or len(page.envelopes) != count * ENVELOPE_BYTES:
        raise DamagedDeliveryError("a page has the wrong size")
    return page


def envelopes_in(page: Page) -> list[bytes]:
    data = page.envelopes
    return [data[at : at + ENVELOPE_BYTES] for at in range(0, len(data), ENVELOPE_BYTES)]


def _with_length(record: bytes) -> bytes:
    return len(record).to_bytes(_LENGTH_BYTES) + record


def _read_record(file: IO[bytes], limit: int) -> bytes:
    prefix = file.read(_LENGTH_BYTES)
    length = int.from_bytes(prefix)
    if length > limit:
        raise DamagedDeliveryError("it was altered")
    record = file.read(length)
    if len(prefix) + len(record) < _LENGTH_BYTES + length:
        raise DamagedDeliveryError("it is cut short")
    return record
