"""Checks all that can be checked of a delivery without the key. The relay is not trusted."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hushtally import storage
from hushtally.errors import InputError
from hushtally.wire.delivery_files import (
    DamagedDeliveryError,
    envelopes_in,
    page_from,
    read_delivery,
    read_page,
)
from hushtally.wire.envelopes import ENVELOPES_PER_PAGE
from hushtally.wire.relay_pb2 import Cover, Delivery, Page

_SIGMAS = 10  # a cover's mean is at least this many, and no draw falls further short of it
_MOST_DRAWS = 16


class PagePlace(NamedTuple):
    offset: int
    digest: bytes
    follows: bytes  # the last envelope of the page before, so that a copy across pages shows


@dataclass(frozen=True)
class CheckedFile:
    path: str
    delivery: Delivery
    pages: Sequence[PagePlace]
    envelopes: int


def check_file(path: str, sigma: float) -> CheckedFile:
    """Reads the file a page at a time. Raises InputError if anything is wrong with it."""
    places = []
    try:
        with storage.reading(path) as file:
            delivery = read_delivery(file)
            check = _Check(delivery, sigma)
            for digest in delivery.page_digests:
                places.append(PagePlace(file.tell(), digest, check.last))
                check.add(read_page(file, digest))
            if file.read(1):
                raise DamagedDeliveryError("it goes on after its last page")
            check.finish()
    except DamagedDeliveryError as error:
        raise damaged(path, error) from None
    return CheckedFile(path, delivery, places, int(check.counts.sum()))


def head_of(path: str) -> Delivery:
    try:
        with storage.reading(path) as file:
            return read_delivery(file)
    except DamagedDeliveryError as error:
        raise damaged(path, error) from None


def damaged(path: str, error: DamagedDeliveryError) -> InputError:
    return InputError(
        f"{path} is damaged: {error}. Restore it, or delete it to have it fetched again"
    )


def checked_pages(delivery: Delivery, pages: Iterable[bytes], sigma: float) -> Iterator[bytes]:
    """Passes the pages on, and raises DamagedDeliveryError before it ends if any is wrong."""
    check = _Check(delivery, sigma)
    for data, digest in zip(pages, delivery.page_digests, strict=True):
        check.add(page_from(data, digest))
        yield data
    check.finish()


class _Check:
    def __init__(self, delivery: Delivery, sigma: float) -> None:
        covers = delivery.covers
        if delivery.state != Delivery.READY or delivery.outage_seconds < 0:
            raise DamagedDeliveryError("it is not a finished delivery")
        if not covers or len({each.segment for each in covers}) < len(covers):
            raise DamagedDeliveryError("it does not give one cover for each segment")
        if not all(_is_possible(each, sigma) for each in covers):
            raise DamagedDeliveryError("its cover's mean and variance fit no sigma")
        self._delivery, self._is_full = delivery, True
        self.last = b""
        self.counts = np.zeros(len(covers), np.int64)

    def add(self, page: Page) -> None:
        if not self._is_full:
            raise DamagedDeliveryError("a page before the last is not full")
        envelopes, segments = envelopes_in(page), np.array(page.segments, np.int64)
        # In this order, copies are neighbours. Opening counts only the first of them.
        if not all(map(operator.le, [self.last, *envelopes], envelopes)):
            raise DamagedDeliveryError("its envelopes are not in order, which could hide copies")
        if segments.max() >= len(self.counts):
            raise DamagedDeliveryError("an envelope is in a segment that has no cover")
        self.counts += np.bincount(segments, minlength=len(self.counts))
        self.last, self._is_full = envelopes[-1], len(envelopes) == ENVELOPES_PER_PAGE

    def finish(self) -> None:
        cells = self._delivery.crowd.cells
        for cover, count in zip(self._delivery.covers, self.counts.tolist(), strict=True):
            if count < cells * cover.mean - _SIGMAS * math.sqrt(cells * cover.variance):
                raise DamagedDeliveryError("it has fewer envelopes than the cover that it states")


def _is_possible(cover: Cover, sigma: float) -> bool:
    """The terms may have had a smaller sigma then, but the mean shows how large each draw was."""
    if not cover.variance > 0:
        return False
    deviation = math.sqrt(cover.variance)
    most = _SIGMAS * math.sqrt(_MOST_DRAWS) * deviation + 2 * _MOST_DRAWS
    return _SIGMAS * deviation <= cover.mean and (deviation >= sigma or cover.mean <= most)
