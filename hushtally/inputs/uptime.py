"""A collector's record of when devices could deliver to it, and each window's time without that."""

from collections.abc import Iterable
from itertools import pairwise

import msgspec

from hushtally import storage
from hushtally.base.outages import Outages, Span, merged
from hushtally.base.times import LATEST
from hushtally.errors import InputError
from hushtally.inputs.completeness import COLLECTOR_FOLDER

LONGEST_HEARTBEAT_SECONDS = 10


def uptime_path(collector: str) -> str:
    return storage.join(collector, COLLECTOR_FOLDER, "uptime.json")


def read_uptime(collector: str) -> list[Span] | None:
    """The spans in which it took batches. One from 0 stands for a past of which nothing is kept."""
    if not storage.exists(path := uptime_path(collector)):
        return None
    try:
        return merged(msgspec.json.decode(storage.read(path), type=list[Span]))
    except msgspec.DecodeError:
        raise InputError(
            f"{path} is damaged, so the collector's outages are unknown; restore it, or delete it "
            "to release the windows so far without a mark"
        ) from None


def read_outages(collectors: Iterable[str], vouched_after: int) -> Outages:
    """Read them after the COMPLETE files, which never get ahead of the records.

    A collector that was added or retired while another one ran has lost nothing by that.
    """
    records = [read_uptime(each) or [(0, LATEST)] for each in collectors]
    if not records:
        return Outages()
    gaps = [(before[1], after[0]) for each in records for before, after in pairwise(each)]
    last_seen = max(each[-1][1] for each in records) + 2 * LONGEST_HEARTBEAT_SECONDS
    if last_seen < LATEST:
        gaps.append((last_seen, LATEST))
    return Outages(merged(gaps), min(each[0][0] for each in records), vouched_after)
