"""Keeps a stream's batches as files, for revisions."""

import hashlib
import random
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from hushtally import storage
from hushtally.base.times import compact_time
from hushtally.ingest.report_files import write_batches
from hushtally.wire import ReportBatch
from hushtally.wire.batches import is_batch

_SHARDS = 2
_BATCHES_PER_FILE = 5000
_SECONDS_PER_FILE = 30


class ArchiveBatches(beam.PTransform[PCollection[bytes], PCollection[None]]):
    """Writes batches to FOLDER/DAY/*.tfrecord, with their timestamps as `received`.

    A retry may write a batch twice, so each needs an id for `run` to count it once.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder

    def expand(self, batches: PCollection[bytes]) -> PCollection[None]:
        written: PCollection[None] = (
            batches
            | beam.Map(_stamped).with_output_types(tuple[int, tuple[int, bytes]])
            | beam.GroupIntoBatches(_BATCHES_PER_FILE, _SECONDS_PER_FILE)
            | beam.Map(_write, self._folder)
        )
        return written


def _stamped(payload: bytes, timestamp: Any = beam.DoFn.TimestampParam) -> Any:
    received = timestamp.micros // 10**6
    if is_batch(payload):
        payload += ReportBatch(received=received).SerializeToString()  # the last value wins
    return random.randrange(_SHARDS), (received, payload)


def _write(element: tuple[int, Iterable[tuple[int, bytes]]], folder: str) -> None:
    times, payloads = zip(*sorted(element[1]), strict=True)
    first, digest = compact_time(times[0]), hashlib.sha256(b"".join(payloads)).hexdigest()[:16]
    write_batches(storage.join(folder, first[:8], f"{first}-{digest}.tfrecord"), payloads)
