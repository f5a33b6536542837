"""Opens the pages of relays' deliveries in parallel."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput

from hushtally.base.progress import advance
from hushtally.config.model import Config
from hushtally.deliveries.keys import private_key_of
from hushtally.deliveries.opening import Delivered, open_page
from hushtally.ingest.read_counts import ReadCounts
from hushtally.rejections.keeping import to_rejected_file
from hushtally.wire.envelopes import PrivateKey


class OpenDeliveries(beam.PTransform[PCollection[ReadCounts], PCollection[ReadCounts]]):
    """Gives each page's `sums`, which TallyReports adds up and takes the cover's mean from.

    It takes the run's one ReadCounts, and adds the dropped envelopes. It so starts only after the
    files are read, since Flink's default network memory does not fit both at once.
    The graph holds only the reference to the private key, which each worker resolves.
    """

    def __init__(
        self, config: Config, delivered: Sequence[Delivered], *, keep_rejected: bool
    ) -> None:
        super().__init__()
        self.delivered = [replace(each, pages=()) for each in delivered]
        self._pages = [(at, page) for at, each in enumerate(delivered) for page in each.pages]
        self._open = _Open(config, self.delivered, keep_rejected)
        self.sums: Any = None  # once applied

    def expand(self, counts: PCollection[ReadCounts]) -> PCollection[ReadCounts]:
        opened = (
            counts
            | "Pages" >> beam.FlatMap(_with_pages, self._pages).with_output_types(Any)
            | beam.Reshuffle()
            | beam.ParDo(self._open).with_outputs("counts", main="sums")
        )
        self.sums = opened.sums
        merged: PCollection[ReadCounts] = opened.counts | beam.CombineGlobally(ReadCounts.merged)
        return merged


def _with_pages(counts: ReadCounts, pages: Sequence[Any]) -> list[Any]:
    return [counts, *pages]


class _Open(beam.DoFn):
    def __init__(self, config: Config, delivered: Sequence[Delivered], keep_rejected: bool) -> None:
        self._relays, self._delivered = config.relays, delivered
        self._rejected = config.rejected if keep_rejected else None

    def setup(self) -> None:
        self._keys: dict[str, PrivateKey] = {}

    def process(self, element: Any) -> Iterator[Any]:
        if isinstance(element, ReadCounts):
            yield TaggedOutput("counts", element)
            return
        delivered = self._delivered[element[0]]
        if delivered.relay not in self._keys:
            self._keys[delivered.relay] = private_key_of(self._relays[delivered.relay])
        sums, dropped = open_page(delivered, element[1], self._keys[delivered.relay])
        advance("opening deliveries")
        if dropped:
            if self._rejected:
                to_rejected_file(dropped).write(self._rejected)
            counts = ReadCounts(
                rejected=Counter({each.reason: each.count for each in dropped}),
                examples={each.reason: each.message for each in dropped},
            )
            yield TaggedOutput("counts", counts)
        if len(sums.amounts):
            yield sums
