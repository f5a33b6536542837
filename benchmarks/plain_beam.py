"""The baseline: a Beam pipeline with one element for each 128-bit RAPPOR report.

python -m benchmarks.plain_beam FILE.tfrecord
"""

import sys
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from hushtally.runners.launch import new_pipeline
from hushtally.wire import Report


def keyed(record: bytes) -> Any:
    report = Report.FromString(record)
    bits = np.unpackbits(np.frombuffer(report.bits, np.uint8), bitorder="little")
    return TimestampedValue(((report.metric, report.cohort), bits), report.time)


class SumBits(beam.CombineFn):
    def create_accumulator(self) -> Any:
        return np.zeros(128, np.int64)

    def add_input(self, total: Any, bits: Any) -> Any:
        total += bits
        return total

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        return sum(totals)

    def extract_output(self, total: Any) -> Any:
        return total


if __name__ == "__main__":
    with new_pipeline() as pipeline:
        (
            pipeline
            | beam.io.ReadFromTFRecord(sys.argv[1])
            | beam.Map(keyed)
            | beam.WindowInto(FixedWindows(3600))
            | beam.CombinePerKey(SumBits())
        )
