"""What an operator and a device send, and what the operator can read in a delivery."""

from collections import Counter

from cryptography.hazmat.primitives.asymmetric import ec

from hushtally.base.times import DAY, LATEST
from hushtally.wire.delivery_files import envelopes_in, page_from
from hushtally.wire.envelopes import info_of, open_envelope, point_of, seal
from hushtally.wire.relay_pb2 import Crowd, GenerationTerms, Part, Post, Terms
from tests.support.deployment import START

KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
NAMED = {"metric": "os", "fingerprint": 7, "cells": 3}
POINT = point_of(KEY.public_key())
CLOSE = START + DAY + 3600
# Its draws are all 0, so its cover is exactly 2 envelopes a cell.
TINY = 0.01
TAKEN = {"taken": ["os"], "refused": {}}


def terms(**changes):
    usual = {"public_key": POINT, "envelopes_per_device": 1, "sigma": TINY, **NAMED}
    times = {"start": START, "window": DAY, "lateness": 3600, "end": LATEST}
    return Terms(generations=[GenerationTerms(**usual | times | changes)])


def crowd(window=START):
    return Crowd(public_key=POINT, window=window, **NAMED)


def post(*cells, key=KEY, window=START, **changes):
    sealed = sorted(seal(cell, key.public_key(), info_of("os", 7, window)) for cell in cells)
    part = Part(**NAMED | {"window": window, "sigma": TINY, "envelopes": sealed} | changes)
    return Post(public_key=point_of(key.public_key()), parts=[part])


def refused(reason):
    return {"taken": [], "refused": {"os": reason}}


def contents(delivery, pages):
    """Each envelope with its segment. It checks the digests and the order."""
    found = []
    for data, digest in zip(pages, delivery.page_digests, strict=True):
        page = page_from(data, digest)
        names = [delivery.covers[at].segment for at in page.segments]
        found += zip(envelopes_in(page), names, strict=True)
    assert [each for each, _ in found] == sorted(dict(found))
    return dict(found)


def counts(delivery, pages):
    """By segment and cell, less the cover's mean."""
    info = info_of("os", 7, delivery.crowd.window)
    found = contents(delivery, pages).items()
    total = Counter((segment, open_envelope(each, KEY, info)) for each, segment in found)
    total.subtract({(c.segment, cell): c.mean for c in delivery.covers for cell in range(3)})
    return {key: count for key, count in total.items() if count}
