"""Stops a job whose Kafka topic has gained partitions, since the job does not read them."""

import logging
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.coders import VarIntCoder
from apache_beam.pvalue import PCollection
from apache_beam.transforms.userstate import ReadModifyWriteStateSpec

from hushtally.errors import InputError
from hushtally.privacy.tally import Tally
from hushtally.storage.kafka import Topic
from hushtally.transforms.ledger_retry import STREAM_RETRY_SECONDS, retry_if_unavailable

_log = logging.getLogger(__name__)


class CheckPartitions(beam.PTransform[PCollection[Tally], PCollection[Tally]]):
    """Passes a tally on only once a broker has confirmed that the job reads every partition.

    The question is asked after the window has closed, so the answer covers every partition that
    can hold its reports. While no broker answers, the tally waits.

    Beam can discover partitions itself, but only by polling, and windows close between polls.
    """

    def __init__(self, topic: Topic, partitions: int) -> None:
        super().__init__()
        self._topic, self._partitions = topic.for_workers(), partitions

    def expand(self, tallies: PCollection[Tally]) -> PCollection[Tally]:
        if variables := self._topic.variables.values():
            _log.warning("every Python worker needs %s in its environment", ", ".join(variables))
        keyed_type = tuple[str, Any]
        # This records the count at once, for a savepoint that is taken before the first tally.
        starter = beam.Create([("", None)], reshuffle=False).with_output_types(keyed_type)
        checked: PCollection[Tally] = (
            (tallies | beam.Map(_keyed).with_output_types(keyed_type), tallies.pipeline | starter)
            | beam.Flatten()
            | beam.ParDo(_Check(self._topic, self._partitions)).with_output_types(Tally)
        )
        return checked


def _keyed(tally: Tally) -> Any:
    return "", tally


class _Check(beam.DoFn):
    # A job restored from a savepoint reads the partitions of the job that wrote the savepoint.
    PARTITIONS_READ = ReadModifyWriteStateSpec("partitions_read", VarIntCoder())

    def __init__(self, topic: Topic, partitions: int) -> None:
        self._topic, self._partitions = topic, partitions

    def process(
        self,
        element: tuple[str, Any],
        partitions_read: Any = beam.DoFn.StateParam(PARTITIONS_READ),
    ) -> Iterator[Tally]:
        read, tally = partitions_read.read() or self._partitions, element[1]
        partitions_read.write(read)
        if tally is None:
            return
        found = retry_if_unavailable(STREAM_RETRY_SECONDS, Topic.partition_count, self._topic)
        if found != read:
            raise InputError(
                f"the topic {self._topic.name} has {found} partitions, but this job reads {read}, "
                "so it releases nothing more. Cancel the job, and run `stream` again without a "
                "savepoint"
            )
        yield tally
