"""Brokers as streams of batches whose timestamps are the broker's append times."""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions, TestOptions

from hushtally.base.extras import needs_extra
from hushtally.errors import UsageError
from hushtally.runners import dataflow_jobs
from hushtally.storage import pubsub
from hushtally.storage.kafka import Topic
from hushtally.transforms.check_partitions import CheckPartitions
from hushtally.wire import ReportBatch
from hushtally.wire.batches import id_of, is_batch

_SEEK_SETTLES_SECONDS = 60
# A setting, or a part of sasl.jaas.config, unless it refers to one of Kafka's config providers.
_JAVA_SECRET = re.compile(r"""(?i)(password|secret|token|keystore\.key)\s*=(?!\s*["']?\$\{)""")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """A broker's batches, and what the job must do so that no window is released without some."""

    batches: Any
    check_tallies: Callable[[Any], Any] = lambda tallies: tallies  # on the way to their release
    before_submitting: Callable[[], None] = lambda: None  # once the whole graph is built


class Source(Protocol):
    """A broker from which a streaming job reads serialized batches."""

    def read(self, pipeline: beam.Pipeline, since: int) -> Reading:
        """Reads all that arrived from `since` on. This call disturbs no job that is running."""

    def may_have_messages(self, since: int, before: int) -> bool: ...


def with_id(payload: bytes | None, position: str | None) -> bytes:
    """Gives a batch without an id one from its place in the broker, so a re-read counts once."""
    payload = payload or b""
    if not position or id_of(payload) or not is_batch(payload):
        return payload
    batch_id = hashlib.sha256(position.encode()).digest()[:16]
    return payload + ReportBatch(id=batch_id).SerializeToString()


@dataclass(frozen=True)
class KafkaSource:
    """Reads a Kafka topic, and fails rather than skip messages that retention has removed."""

    topic: Topic
    java_options: Mapping[str, str]
    expansion_service: str

    def __post_init__(self) -> None:
        """Refuses a secret that the job would carry, before anything connects."""
        self.topic.for_workers()
        for key, value in self.java_options.items():
            if _JAVA_SECRET.search(f"{key}={value}"):
                raise UsageError(
                    f"--kafka-java-option {key} holds a secret, and whoever can read the job could "
                    "read it. Put it in a file on the Java workers, and write ${file:PATH:KEY} in "
                    "its place; see docs/deployment.md"
                )

    def read(self, pipeline: beam.Pipeline, since: int) -> Reading:
        from apache_beam.io.kafka import ReadFromKafka

        # The partitions are counted first, so the job reads at least that many.
        check = CheckPartitions(self.topic, self.topic.partition_count())
        settings = {
            **self.java_options,
            "bootstrap.servers": self.topic.servers,
            "group.id": self.topic.group_at(since),
            "enable.auto.commit": "false",
            "auto.offset.reset": "none",  # to fail, rather than skip what retention has removed
        }
        read = ReadFromKafka(
            settings,
            [self.topic.name],
            timestamp_policy=ReadFromKafka.log_append_time,
            with_metadata=True,
            expansion_service=self.expansion_service,
        )
        return Reading(pipeline | read | beam.Map(_from_kafka), lambda tallies: tallies | check)

    def may_have_messages(self, since: int, before: int) -> bool:
        return self.topic.has_messages(since, before)


def _from_kafka(record: Any) -> bytes:
    return with_id(record.value, f"{record.topic}/{record.partition}/{record.offset}")


@dataclass(frozen=True)
class PubSubSource:
    """Reads a Pub/Sub subscription, which must retain acknowledged messages."""

    subscription: str

    @classmethod
    def parse(cls, url: str) -> "PubSubSource":
        if not (match := re.fullmatch(r"pubsub://([^/]+)/([^/]+)", url)):
            raise UsageError("write a subscription as pubsub://PROJECT/SUBSCRIPTION")
        needs_extra("google.cloud.pubsub_v1", "gcp")
        return cls(f"projects/{match[1]}/subscriptions/{match[2]}")

    def read(self, pipeline: beam.Pipeline, since: int) -> Reading:
        from apache_beam.io.gcp.pubsub import ReadFromPubSub

        dataflow_jobs.mark_as_reader(pipeline.options, self.subscription)
        read = ReadFromPubSub(subscription=self.subscription, with_attributes=True)
        return Reading(
            pipeline | read | beam.Map(_from_pubsub),
            before_submitting=partial(self._take_over, pipeline.options, since),
        )

    def may_have_messages(self, since: int, before: int) -> bool:
        return True

    def _take_over(self, options: PipelineOptions, since: int) -> None:
        """Rewinds, since an earlier job acknowledged the messages of windows that it left open.

        The seek cannot follow the submission: a Flex Template's launcher has ended by then, and
        any other launcher could die in between and leave a job that lacks those messages. So it
        comes last before it, and only while no job reads the subscription.
        """
        if options.view_as(TestOptions).dry_run:
            return
        settings = pubsub.checked_settings(self.subscription)
        dataflow_jobs.check_sole_reader(options, self.subscription)
        if options.view_as(GoogleCloudOptions).update:
            return  # the job inherits the open windows, and with them the position
        pubsub.check_replayable(settings, since)
        pubsub.seek(self.subscription, since)
        _log.info("waiting %d s for the subscription to rewind", _SEEK_SETTLES_SECONDS)
        time.sleep(_SEEK_SETTLES_SECONDS)
        dataflow_jobs.check_sole_reader(options, self.subscription)  # one may have come meanwhile


def _from_pubsub(message: Any) -> bytes:
    return with_id(message.data, message.message_id)
