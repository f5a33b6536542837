"""Tells each relay which crowds to open, and with how much cover."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from hushtally.base.times import LATEST
from hushtally.config.ended import ended_fingerprints
from hushtally.config.model import Relay
from hushtally.database.relays import mark_offered
from hushtally.deliveries.link import RelayLink
from hushtally.privacy.ledger import Ledger
from hushtally.wire.relay_pb2 import EndedGeneration, GenerationTerms, Terms


class Acquaintance(NamedTuple):
    """Since when a relay has had the project's terms. The two differ if it is not the same one."""

    first_told: int
    told: int


def send_terms(ledger: Ledger, relay: Relay) -> Acquaintance:
    """The ledger must have enrolled its configuration."""
    terms = terms_for(ledger, relay, _believed_time(ledger))
    told, now = RelayLink(relay).send(terms).since, _believed_time(ledger)
    with ledger.transaction(write=True) as connection:
        mark_offered(connection, ((e.metric, e.fingerprint) for e in terms.generations), now)
    return Acquaintance(ledger.relay_since(relay.name, told), told)


def _believed_time(ledger: Ledger) -> int:
    """A clock far ahead would end generations, and devices would stop sending them.

    Terms for an earlier time do no harm, since each generation's terms hold its end.
    """
    now = int(time.time())
    if (server := ledger.server_time()) is not None:
        return min(now, int(server))
    return now if now - ledger.last_active <= ledger.config.longest_pause else ledger.last_active


def terms_for(ledger: Ledger, relay: Relay, now: int) -> Terms:
    metrics = ledger.config.metrics
    ended = [
        EndedGeneration(metric=name, fingerprint=fingerprint)
        for name, fingerprints in ended_fingerprints(ledger.config, now).items()
        for fingerprint in fingerprints
        if metrics[name].generations[fingerprint].mechanism.relay == relay.name
    ]
    return Terms(generations=_live_generations(ledger, relay, now), ended=ended)


def _live_generations(ledger: Ledger, relay: Relay, now: int) -> Iterator[GenerationTerms]:
    for name, metric in ledger.config.metrics.items():
        windows, limit = metric.windows, ledger.config.address_limit(metric)
        first_open = max(windows.start, windows.containing(now - windows.lateness))
        then = metric.at(first_open)  # later windows have no other segments
        ends = {each.mechanism.fingerprint: each.end for each in metric.earlier}
        for mechanism in metric.mechanisms:
            end = min(windows.end, ends.get(mechanism.fingerprint, LATEST))
            if mechanism.relay == relay.name and first_open < end:
                yield GenerationTerms(
                    public_key=relay.public_key,
                    metric=name,
                    fingerprint=mechanism.fingerprint,
                    cells=mechanism.shape[0],
                    envelopes_per_device=mechanism.envelopes,
                    sigma=ledger.cover_sigma(name, mechanism.fingerprint),
                    start=windows.start,
                    window=windows.length,
                    lateness=windows.lateness,
                    end=end,
                    segments=then.segments,
                    other_segment=then.other_segment or "",
                    devices_per_address=0 if limit == math.inf else int(limit),
                )
