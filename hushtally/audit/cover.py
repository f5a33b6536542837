"""Measures the cover of a real relay's delivery."""

import asyncio
import math
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec

from hushtally.audit.findings import Finding, finding_of_faults, verdict_of
from hushtally.audit.release import scale_finding
from hushtally.config.cover import configured_sigma
from hushtally.config.model import Metric, Relay
from hushtally.deliveries.link import RelayLink
from hushtally.errors import RelayError
from hushtally.relay import routes, service
from hushtally.relay.folder import add_project
from hushtally.relay.terms import Limits
from hushtally.wire.delivery_files import envelopes_in
from hushtally.wire.envelopes import info_of, open_envelope, point_of
from hushtally.wire.relay_pb2 import Crowd, Delivery, GenerationTerms, Page, Terms

STATISTICAL_CHECKS = 2
_TRIALS_PER_CELL = 160
_SEALED_PER_TRIAL = 10  # at most, since the relay seals twice the mean for each cell
_FEWEST_CELLS = 5
_PROJECT = "audit"
_WINDOW_SECONDS, _POLL_SECONDS = 1, 0.2
_LIMITS = Limits(10**12)

Fetched = tuple[Delivery, list[bytes]]


def audit_cover(generations: Sequence[Metric], trials: int, risk: float) -> Iterator[Finding]:
    """Tests the relayed generation with the least sigma, whose cover is the quickest to seal."""
    if not (relayed := [each for each in generations if each.mechanism.relay and each.rho]):
        return
    metric = min(relayed, key=configured_sigma)
    name, sigma = metric.name, configured_sigma(metric)
    mean = math.ceil(10 * sigma) + 1
    cells = min(trials // _TRIALS_PER_CELL, trials * _SEALED_PER_TRIAL // (2 * mean))
    if cells < _FEWEST_CELLS:
        detail = f"not tested, because a cover of sigma {sigma:g} takes more trials"
        yield Finding(subject=name, check="cover", verdict="note", detail=detail)
        return
    key = ec.generate_private_key(ec.SECP256R1())
    asked = GenerationTerms(
        public_key=point_of(key.public_key()),
        metric=name,
        fingerprint=metric.mechanism.fingerprint,
        cells=cells,
        envelopes_per_device=1,
        sigma=sigma,
        window=_WINDOW_SECONDS,
    )
    with tempfile.TemporaryDirectory(prefix="hushtally-audit-") as folder:
        first, second = asyncio.run(_from_new_relay(Path(folder), asked))
    delivery, pages = first
    envelopes = [each for page in pages for each in envelopes_in(Page.FromString(page))]
    info = info_of(name, asked.fingerprint, delivery.crowd.window)
    opened = Counter(open_envelope(each, key, info) for each in envelopes)
    noise = np.array([opened[cell] for cell in range(cells)]) - mean
    stated = [(each.mean, each.variance) for each in delivery.covers]
    faults = {
        "an envelope does not open, or names no cell": not set(opened) <= set(range(cells)),
        "the envelopes repeat, or are not in order": envelopes != sorted(set(envelopes)),
        "it states another mean or variance": stated != [(mean, sigma**2)],
        "a second fetch gives other bytes": first != second,
    }
    fine = f"its {len(envelopes):,} envelopes open, are in order, and are the same at every fetch"
    yield finding_of_faults(name, "delivery", [each for each in faults if faults[each]], fine)
    # A discrete Gaussian's tails are no heavier than those of the normal with its sigma.
    found, margin = mean + float(noise.mean()), sigma * math.sqrt(2 * math.log(2 / risk) / cells)
    yield Finding(
        subject=name,
        check="cover mean",
        verdict=verdict_of(abs(found - mean) <= margin),
        stated=mean,
        estimate=found,
        low=found - margin,
        high=found + margin,
        samples=cells,
    )
    yield scale_finding(metric, "cover sigma", noise, risk)


async def _from_new_relay(folder: Path, asked: GenerationTerms) -> tuple[Fetched, Fetched]:
    """Two fetches of a window in which no device posted, from a relay on loopback."""
    token = folder / "token"
    token.write_text(add_project(folder / "relay", _PROJECT))
    url: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    stopping = asyncio.Event()
    with closing(service.Relay(folder / "relay", _LIMITS)) as relay:
        serving = asyncio.create_task(routes.serve(relay, "127.0.0.1", 0, url.set_result, stopping))
        try:
            either: list[asyncio.Future[Any]] = [url, serving]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            own = Relay(_PROJECT, f"{url.result()}/{_PROJECT}", b"", "", f"file:{token}")
            link, crowd, state = RelayLink(own), Crowd(), Delivery.NEVER_OPENED
            deadline = time.monotonic() + 3600
            while state != Delivery.READY:
                if state == Delivery.NEVER_OPENED:  # also if the terms came too late for it
                    crowd = await asyncio.to_thread(_open_window, link, asked)
                await asyncio.sleep(_POLL_SECONDS)
                state = (await asyncio.to_thread(link.delivery, crowd)).state
                if time.monotonic() > deadline:
                    raise RelayError(f"the audit's relay in {folder} made no delivery in an hour")
            return await asyncio.to_thread(lambda: (_fetched(link, crowd), _fetched(link, crowd)))
        finally:
            stopping.set()
            await serving


def _open_window(link: RelayLink, asked: GenerationTerms) -> Crowd:
    asked.start = math.ceil(time.time())
    asked.end = asked.start + _WINDOW_SECONDS
    link.send(Terms(generations=[asked]))
    named = {key: getattr(asked, key) for key in ("public_key", "metric", "fingerprint", "cells")}
    return Crowd(**named, window=asked.start)


def _fetched(link: RelayLink, crowd: Crowd) -> Fetched:
    delivery = link.delivery(crowd)
    return delivery, [link.page(crowd, each) for each in range(len(delivery.page_digests))]
