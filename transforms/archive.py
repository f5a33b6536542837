"""Keeps a stream's batches as files, for revisions."""

import hashlib
import math
import random
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from hushtally import storage
from hushtally.base.times import compact_time
from hushtally.ingest.report_files import write_batches
from hushtally.transforms.arrivals import Arrival, with_arrival
from hushtally.wire import ReportBatch
from hushtally.wire.batches import is_batch

_SHARDS = 2
_BATCHES_PER_FILE = 5000
_SECONDS_PER_FILE = 30


class ArchiveBatches(beam.PTransform[PCollection[bytes], PCollection[None]]):
    """Writes batches to FOLDER/DAY/*.tfrecord, with their timestamps as `received`.

    A retry may write a batch twice, so each needs an id for `run` to count it once. Nothing
    waits for these files. To make releases wait for them, give ParseReports an `archive` instead.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder

    def expand(self, batches: PCollection[bytes]) -> PCollection[None]:
        written: PCollection[None] = (
            batches
            | beam.Map(with_arrival)
            | beam.Map(_to_any_shard).with_output_types(tuple[int, tuple[float, bytes]])
            | beam.GroupIntoBatches(_BATCHES_PER_FILE, _SECONDS_PER_FILE)
            | beam.Map(_write, self._folder)
        )
        return written


def _to_any_shard(arrival: Any) -> Any:
    return random.randrange(_SHARDS), arrival


def _write(element: tuple[int, Iterable[Arrival]], folder: str) -> None:
    archived(element[1], folder)


def archived(arrivals: Any, folder: str) -> Any:
    """Writes the arrivals as one file, and returns them unchanged only once it is written."""
    times, payloads = zip(*sorted(_stamped(*each) for each in arrivals), strict=True)
    first, digest = compact_time(times[0]), hashlib.sha256(b"".join(payloads)).hexdigest()[:16]
    storage.make_folder_of(day := storage.join(folder, first[:8]), private=True)
    write_batches(storage.join(day, f"{first}-{digest}.tfrecord"), payloads)
    return arrivals


def _stamped(arrival: float, payload: bytes) -> tuple[int, bytes]:
    received = math.floor(arrival)
    if is_batch(payload):
        payload += ReportBatch(received=received).SerializeToString()  # the last value wins
    return received, payload
