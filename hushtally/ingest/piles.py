"""Keeps reports so that nothing shows in what order, or in which batches, they came."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hushtally.base.arrays import Ints, group_rows
from hushtally.base.times import LATEST
from hushtally.config.model import Config, Metric
from hushtally.ingest.columns import Columns, to_columns
from hushtally.ingest.encoding import encode_each
from hushtally.ingest.rejected import EXAMPLES, UNPARSABLE, Rejection
from hushtally.ingest.rejection_wording import describe, reason_for
from hushtally.ingest.wire_bytes import content_of
from hushtally.wire import ReportBatch
from hushtally.wire.batches import in_pieces

BATCH_BYTES = 1 << 20
_REPORTS_PER_STEP = 100_000
_SEARCHED_FOR_EXAMPLES = 100  # reports


class Pile:
    """Reports without an order. It holds their bytes, in protobuf's own encoding."""

    def __init__(self) -> None:
        self._distinct: list[pa.BinaryArray] = []
        self._copies: list[Ints] = []

    def __len__(self) -> int:
        return sum(int(each.sum()) for each in self._copies)

    def add(self, reports: pa.StructArray) -> None:
        for first in range(0, len(reports), _REPORTS_PER_STEP):
            counted = encode_each(reports.slice(first, _REPORTS_PER_STEP)).value_counts()
            self._distinct.append(counted.field("values"))
            self._copies.append(counted.field("counts").to_numpy().astype(np.int32))

    def batches(self) -> Iterator[bytes]:
        """Yields the reports sorted by their bytes, as batches without an id or a time."""
        if not self._distinct:
            return
        distinct = pa.concat_arrays(self._distinct)
        order = pc.sort_indices(distinct).to_numpy().astype(np.int32)
        order = order.repeat(np.concatenate(self._copies)[order])
        sizes = pc.binary_length(distinct).to_numpy()
        for first in range(0, len(order), _REPORTS_PER_STEP):
            rows = order[first : first + _REPORTS_PER_STEP]
            for _, at in group_rows(sizes[rows].cumsum() // BATCH_BYTES):
                yield bytes(content_of(distinct.take(rows[at])))


def _stamped(piles: dict[int, Pile]) -> list[bytes]:
    return [
        batch + ReportBatch(received=received).SerializeToString()
        for received in sorted(piles)
        for batch in piles[received].batches()
    ]


class RejectedPiles:
    """Gathers invalid reports by their fault, from any number of batches."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._faults: dict[tuple[str, str, str], tuple[Metric | None, dict[int, Pile]]] = {}
        self._sources: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)

    def add(
        self,
        failure: tuple[Metric | None, str, Ints],
        columns: Columns,
        arrival: Ints,
        sources: Sequence[str],
        earliest: int | None = None,
    ) -> None:
        """Adds an entry of a verdict's `failed`. `arrival` has a time for each batch.

        An arrival would link a batch's reports, so none is kept. For `replay`, a seal gives its
        `earliest` arrival, which each report gets instead. A report whose time was plausible gets
        a later one if it needs that to stay plausible. Neither is after the true arrival.
        """
        (metric, check, all_rows), skew = failure, self._config.max_clock_skew
        expected, _ = describe(check, self._config, metric, columns.reports.slice(0, 0))
        key = (metric.name if metric else "", check, expected)
        _, piles = self._faults.setdefault(key, (metric, defaultdict(Pile)))
        self._sources[key].update(sources)
        for first in range(0, len(all_rows), _REPORTS_PER_STEP):
            rows = all_rows[first : first + _REPORTS_PER_STEP]
            reports, arrived = columns.reports.take(rows), arrival[columns.batch[rows]]
            times = reports.field("time").to_numpy()
            plausible = times <= arrived + skew
            if metric:  # a time outside all windows stays, since `start` or `end` may be wrong
                starts = metric.windows.containing(times.clip(0, LATEST))
                inside = (times >= metric.windows.start) & (starts < metric.windows.end)
                times = np.where(plausible & inside, starts, times)
                reports = with_fields(reports, time=times)
            kept = np.zeros(len(rows), np.int64)
            if earliest is not None:
                needed = np.where(plausible, times.clip(0) - skew, 0)
                kept = np.minimum(np.maximum(needed, earliest), arrived)
            for received, at in group_rows(kept):
                piles[received].add(reports if isinstance(at, slice) else reports.take(at))

    def rejections(self) -> Iterator[Rejection]:
        for key, (metric, piles) in sorted(self._faults.items()):
            (name, check, expected), batches = key, _stamped(piles)
            reports = to_columns(batches[:1]).reports
            step = len(reports) // _SEARCHED_FOR_EXAMPLES + 1  # equal reports lie together
            examples = reports.take(np.arange(0, len(reports), step))
            _, got = describe(check, self._config, metric, examples)
            yield Rejection(
                reason_for(check),
                name,
                expected,
                tuple(dict.fromkeys(got))[:EXAMPLES],
                sum(map(len, piles.values())),
                tuple(sorted(self._sources[key]))[:EXAMPLES],
                batches,
            )


def with_fields(reports: pa.StructArray, **changed: Ints) -> pa.StructArray:
    fields = [changed.get(each.name, reports.field(each.name)) for each in reports.type]
    return pa.StructArray.from_arrays(fields, fields=list(reports.type))


def combined(rejections: Sequence[Rejection]) -> Iterator[Rejection]:
    """Yields one rejection for each fault, since those of a stream may each be one device's."""
    alike = defaultdict(list)
    for each in rejections:
        alike[each.metric, each.reason, each.expected].append(each)
    for _, group in sorted(alike.items()):
        batches = sorted(batch for each in group for batch in each.batches)
        if group[0].reason != UNPARSABLE:
            pile = Pile()
            for piece in in_pieces(batches):
                pile.add(to_columns(piece.payloads).reports)
            batches = list(pile.batches())
        yield replace(
            group[0],
            got=tuple(sorted({text for each in group for text in each.got}))[:EXAMPLES],
            count=sum(each.count for each in group),
            sources=tuple(sorted({name for each in group for name in each.sources}))[:EXAMPLES],
            batches=batches,
        )
