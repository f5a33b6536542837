"""Finds where each report lies in the bytes of many batches, with no Python work for each.

That needs the usual encoding: fields come in the order of their numbers, each once, and every
report names its metric. All protobuf libraries write that. protobuf rewrites any other batch.
"""

from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Bools, Ints
from hushtally.base.limits import MAX_BATCH_REPORTS
from hushtally.ingest.wire_bytes import (
    HIGH_BIT,
    SIZED,
    VARINT,
    Cursor,
    WireBytes,
    sizes_of,
)
from hushtally.wire import ReportBatch
from hushtally.wire.batches import SURELY_SMALL, Outline, is_too_large, parse_batch

_FIRST_TAG = 1 << 3 | SIZED  # of a report in its batch, and of the metric in its report
_MOST_ROUNDS = 4
_LONGER_LENGTHS = np.array([1 << 7, 1 << 14, 1 << 21])  # each takes one more byte


@dataclass(frozen=True)
class Places:
    """The offsets of reports in `source`, in order. A tag and a length precede each content."""

    source: WireBytes
    starts: Ints
    contents: Ints
    ends: Ints
    counts: Ints  # of reports, for each batch
    received: Ints  # for each batch


def find_places(source: WireBytes) -> tuple[Places, Bools]:
    """Also says for which batches they are right. For the others they mean nothing."""
    starts, contents, ends = _guess_reports(source)
    firsts = np.searchsorted(starts, source.starts)
    counts = np.diff(firsts, append=len(starts))
    filled, after_reports = np.flatnonzero(counts), source.starts.copy()
    after_reports[filled] = ends[firsts[filled] + counts[filled] - 1]
    rest = Cursor(source, after_reports, source.ends)
    _, _, received = read_trailer(rest)

    # A batch is read only if every byte of it is accounted for, so a wrong guess does no harm.
    is_usual, expected_starts = rest.finished, np.roll(ends, 1)
    expected_starts[firsts[filled]] = source.starts[filled]
    is_usual[source.holding(starts[starts != expected_starts])] = False
    for large in np.flatnonzero(sizes_of(source) > SURELY_SMALL).tolist():
        is_usual[large] &= not is_too_large(source[large])
    return Places(source, starts, contents, ends, counts, received), is_usual


def rewrite(places: Places, is_usual: Bools) -> tuple[Places, list[int]]:
    """Has protobuf encode the unusual batches again, and lists those that it cannot parse.

    The new source holds only reports, end to end.
    """
    source, counts, received = places.source, places.counts.copy(), places.received.copy()
    kept = np.repeat(is_usual, counts)
    ends = source.starts.copy()
    np.maximum.at(ends, np.repeat(np.arange(len(counts)), counts)[kept], places.ends[kept])
    pieces, unparsable = list(source.cut_at(ends)), []
    others = np.flatnonzero(~is_usual).tolist()
    for position in others:
        if (batch := parse_batch(source[position])) is None:
            batch = ReportBatch()
            unparsable.append(position)
        counts[position], received[position] = len(batch.reports), batch.received
        batch.id, batch.received = b"", 0
        pieces[position] = batch.SerializeToString()
        del batch  # it takes many times the memory of its bytes

    is_old = np.repeat(is_usual, counts)
    sizes, headers = np.empty((2, len(is_old)), np.int64)
    sizes[~is_old] = sizes_of(Outline.FromString(b"".join(pieces[at] for at in others)).reports)
    sizes[is_old] = (places.ends - places.contents)[kept]
    headers[:] = 2 + _LONGER_LENGTHS.searchsorted(sizes, side="right")
    headers[is_old] = (places.contents - places.starts)[kept]
    ends = (headers + sizes).cumsum()
    starts = ends - sizes - headers
    rewritten = Places(WireBytes.of(pieces), starts, ends - sizes, ends, counts, received)
    return rewritten, unparsable


def read_trailer(cursor: Cursor) -> tuple[Ints, Ints, Ints]:
    """Reads what follows the reports: each id's start and size, and `received`.

    A relay may have appended either field again, and then the last one counts.
    """
    id_number, received_number = ReportBatch.ID_FIELD_NUMBER, ReportBatch.RECEIVED_FIELD_NUMBER
    starts, sizes, received = np.zeros((3, len(cursor.finished)), np.int64)
    for _ in range(_MOST_ROUNDS):
        has_id = cursor.is_at(id_number, SIZED)
        for kept, found in zip((starts, sizes), cursor.sized(id_number), strict=True):
            np.copyto(kept, found, where=has_id)
        has_time = cursor.is_at(received_number, VARINT)
        np.copyto(received, cursor.varint(received_number), where=has_time)
        if cursor.finished.all():
            break
    return starts, sizes, received


def _guess_reports(source: WireBytes) -> tuple[Ints, Ints, Ints]:
    """Each report's start, the start of its content, and its end.

    Only a report's length shows where the next begins. So this takes every offset that looks like
    a report's start, and drops those at which neither a batch begins nor another such report ends.
    """
    data = source.data
    is_tag = data == _FIRST_TAG
    looks_right = data[1:-2] >= HIGH_BIT  # two tags, with a length of one or two bytes between
    looks_right &= is_tag[3:]
    looks_right |= is_tag[2:-1]
    looks_right &= is_tag[:-3]
    looks_right[: source.starts.min(initial=len(data))] = False
    looks_right[source.ends.max(initial=0) :] = False  # a block may end in part of a record
    if np.count_nonzero(looks_right) > MAX_BATCH_REPORTS:
        looks_right[:] = False  # too many to hold, so protobuf counts them
    starts = np.flatnonzero(looks_right)
    sizes = data[1:].take(starts)
    contents = starts + 2
    ends = contents + sizes
    longer = np.flatnonzero(sizes >= HIGH_BIT)
    high = data[2:].take(starts[longer]).astype(np.int64)
    contents[longer] += 1
    ends[longer] += np.where(high < HIGH_BIT, (high << 7) - HIGH_BIT + 1, len(data))

    for _ in range(_MOST_ROUNDS):
        before_gap = np.flatnonzero(ends[:-1] != starts[1:])
        reached = np.sort(np.append(source.starts, ends[before_gap]), kind="stable")
        after_gap = starts[before_gap + 1]
        is_reached = reached.take(reached.searchsorted(after_gap), mode="clip") == after_gap
        if not len(dropped := before_gap[~is_reached] + 1):
            break
        kept = np.ones(len(starts), np.bool_)
        kept[dropped] = False
        starts, contents, ends = starts[kept], contents[kept], ends[kept]
    return starts, contents, ends
