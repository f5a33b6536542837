"""Forwards the collector's batches to Kafka. The streaming job validates and de-duplicates them."""

import asyncio
import logging
import time
from typing import Any

from cachetools import FIFOCache
from confluent_kafka import KafkaError, KafkaException, Producer

from hushtally.collect.sink import TooLargeError
from hushtally.errors import OutputError
from hushtally.ingest.duplicates import digest_of
from hushtally.intake.overload import Overload
from hushtally.storage.kafka import Topic
from hushtally.wire import ReportBatch

_REMEMBERED_BATCHES = 100_000
_REPEAT_SECONDS = 60
_log = logging.getLogger(__name__)


class KafkaSink:
    """Acknowledges a batch once all of the topic's in-sync replicas have it."""

    complete_file = None

    def __init__(self, topic: Topic) -> None:
        largest = int(topic.checked_settings()["max.message.bytes"])
        self._topic = topic.name
        self.problem: str | None = None
        self.overload = Overload()
        self._recent: FIFOCache[bytes, None] = FIFOCache(_REMEMBERED_BATCHES)
        self._quiet_until: dict[str, float] = {}
        self._undelivered: dict[object, float] = {}  # since when; the oldest comes first
        durable = {"acks": "all", "enable.idempotence": True}
        # Or the producer could bundle small batches into one that the broker finds too large.
        limits = {"message.max.bytes": min(max(largest, 1000), 10**9), "message.timeout.ms": 10_000}
        self._producer = Producer({**limits, **topic.client_settings, **durable})

    @property
    def busy_since(self) -> float | None:
        return next(iter(self._undelivered.values()), None)

    async def store(self, batch: ReportBatch) -> bool:
        """It knows the copies of recent batches, so that a retry uses up no allowance."""
        if (digest := digest_of(batch)) not in self._recent:
            await self._produce(batch)
        is_new = digest not in self._recent  # a copy may have been delivered meanwhile
        if digest:
            self._recent[digest] = None
        return is_new

    async def _produce(self, batch: ReportBatch) -> None:
        batch.received = int(time.time())
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[KafkaError | None] = loop.create_future()

        def settle(error: KafkaError | None) -> None:
            if not outcome.done():
                outcome.set_result(error)

        def delivered(error: Any, message: Any) -> None:
            loop.call_soon_threadsafe(settle, error)

        try:
            self._producer.produce(self._topic, batch.SerializeToString(), on_delivery=delivered)
        except BufferError:
            settle(KafkaError(KafkaError._QUEUE_FULL))
        except KafkaException as error:
            settle(error.args[0])
        self._undelivered[outcome] = time.monotonic()
        outcome.add_done_callback(self._undelivered.pop)
        if failure := await outcome:
            self._log_refusal(failure)
            if failure.code() == KafkaError.MSG_SIZE_TOO_LARGE:
                raise TooLargeError("the body is too large for the Kafka topic")
            raise OutputError(failure.str())

    def _log_refusal(self, failure: KafkaError) -> None:
        """Logs each kind of failure once a minute at most, since an outage fails every batch."""
        if (now := time.monotonic()) >= self._quiet_until.get(failure.name(), now):
            self._quiet_until[failure.name()] = now + _REPEAT_SECONDS
            _log.error("Kafka did not take a batch: %s", failure.str())

    async def run_in_background(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._monitor_topic())
            while True:
                await asyncio.to_thread(self._producer.poll, 0.2)

    async def _monitor_topic(self) -> None:
        while True:
            problem = await asyncio.to_thread(self._probe)
            if problem != self.problem:
                _log.log(logging.ERROR if problem else logging.INFO, problem or "Kafka is back")
            self.problem = problem
            await asyncio.sleep(2)

    def _probe(self) -> str | None:
        try:
            error = self._producer.list_topics(self._topic, 3).topics[self._topic].error
        except KafkaException:
            return "Kafka cannot be reached"
        return f"the Kafka topic cannot be used: {error.str()}" if error else None

    def close(self) -> None:
        self._producer.purge()  # nothing that is left was acknowledged
