"""Opens a delivery's pages, and takes the cover's mean out of their sums."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hushtally import storage
from hushtally.base.times import format_time
from hushtally.config.history import RecordedMetric
from hushtally.deliveries.checking import CheckedFile, PagePlace, damaged
from hushtally.ingest.rejected import Rejection
from hushtally.privacy.tally import PartialTally, Tally
from hushtally.wire.delivery_files import DamagedDeliveryError, envelopes_in, read_page
from hushtally.wire.envelopes import PrivateKey, info_of, open_envelope

_NOWHERE = -1
_FAULTS = {
    "bad_envelope": ("an envelope that the key opens", "one that does not open"),
    "bad_cell": ("one of the metric's cells", "an envelope that names none"),
    "repeated_envelope": ("each envelope once", "a copy, which an honest relay never delivers"),
    "unknown_segment": ("one of the metric's segments", "an envelope in another"),
}


@dataclass(frozen=True, kw_only=True)
class Delivered:
    """One generation's delivery for one window, laid out as the window's tally is."""

    relay: str
    metric: str
    window: int
    fingerprint: int
    cells: int
    first_cell: int  # in a segment's row of the tally
    row_cells: int
    means: tuple[int, ...]  # of the cover, in each of the window's segments
    variances: tuple[float, ...]
    outage_seconds: int
    path: str = ""
    rows: tuple[int, ...] = ()  # the window's segment for each of the delivery's
    pages: Sequence[PagePlace] = ()
    envelopes: int = 0

    @classmethod
    def empty(cls, metric: RecordedMetric, window: int, fingerprint: int) -> Self:
        """For a window in which the relay took nothing, and so added no cover."""
        then = metric.at(window)
        sizes = [math.prod(each.shape) for each in then.mechanisms]
        position = list(then.generations).index(fingerprint)
        return cls(
            relay=then.mechanisms[position].relay,
            metric=metric.name,
            window=window,
            fingerprint=fingerprint,
            cells=sizes[position],
            first_cell=sum(sizes[:position]),
            row_cells=sum(sizes),
            means=(0,) * then.shape[0],
            variances=(0.0,) * then.shape[0],
            outage_seconds=metric.windows.length,
        )

    def holding(self, file: CheckedFile, metric: RecordedMetric) -> Self:
        """An unlisted segment goes to `other_segment`, with its cover."""
        then, covers = metric.at(self.window), file.delivery.covers
        listed = {segment: row for row, segment in enumerate(then.segments or ("",))}
        other = listed[then.other_segment] if then.other_segment else _NOWHERE
        rows = tuple(listed.get(each.segment, other) for each in covers)
        means, variances = list(self.means), list(self.variances)
        for row, cover in zip(rows, covers, strict=True):
            if row != _NOWHERE:
                means[row] += cover.mean
                variances[row] += cover.variance
        return replace(
            self,
            means=tuple(means),
            variances=tuple(variances),
            outage_seconds=min(file.delivery.outage_seconds, metric.windows.length),
            path=file.path,
            rows=rows,
            pages=file.pages,
            envelopes=file.envelopes,
        )

    @property
    def real_envelopes(self) -> int:
        """An estimate, since only the cover's mean is known."""
        return max(self.envelopes - self.cells * sum(self.means), 0)

    def uncover(self, tally: Tally) -> Tally:
        """Subtracts the cover's mean from a tally that has all the pages, in place."""
        own = tally.cells.reshape(len(self.means), -1)[:, self.first_cell :][:, : self.cells]
        own -= np.array(self.means)[:, None]
        return replace(tally, cover={**tally.cover, self.fingerprint: self.variances})


class OpenedPage(NamedTuple):
    sums: PartialTally
    dropped: list[Rejection]


def open_page(delivered: Delivered, place: PagePlace, key: PrivateKey) -> OpenedPage:
    try:
        with storage.reading(delivered.path) as file:
            file.seek(place.offset)
            page = read_page(file, place.digest)
    except DamagedDeliveryError as error:
        raise damaged(delivered.path, error) from None
    info = info_of(delivered.metric, delivered.fingerprint, delivered.window)
    positions, faults, last = [], Counter[str](), place.follows
    for envelope, segment in zip(envelopes_in(page), page.segments, strict=True):
        if envelope == last:
            faults["repeated_envelope"] += 1
        elif (row := delivered.rows[segment]) == _NOWHERE:
            faults["unknown_segment"] += 1
        elif (cell := open_envelope(envelope, key, info)) is None:
            faults["bad_envelope"] += 1
        elif cell >= delivered.cells:
            faults["bad_cell"] += 1
        else:
            positions.append(row * delivered.row_cells + delivered.first_cell + cell)
        last = envelope
    at, amounts = np.unique(np.array(positions, np.int32), return_counts=True)
    sums = PartialTally(delivered.metric, delivered.window, at, amounts)
    return OpenedPage(sums, list(_rejections(delivered, place, faults)))


def _rejections(of: Delivered, place: PagePlace, faults: Counter[str]) -> Iterator[Rejection]:
    source = f"relay {of.relay}, {format_time(of.window)}, page {place.digest[:6].hex()}"
    for reason, count in faults.items():
        expected, got = _FAULTS[reason]
        yield Rejection(reason, of.metric, expected, (got,), count, (source,), ())
