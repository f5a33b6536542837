"""Brokers as streams of batches whose timestamps are the broker's append times."""

import hashlib
import logging
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

import apache_beam as beam

from hushtally.base.extras import needs_extra
from hushtally.errors import InputError, UsageError
from hushtally.storage.kafka import Topic, history_lost
from hushtally.wire import ReportBatch
from hushtally.wire.batches import id_of, is_batch

_SEEK_SETTLES_SECONDS = 60
_log = logging.getLogger(__name__)


class Source(Protocol):
    """A broker from which a streaming job reads serialized batches."""

    def read(self, pipeline: beam.Pipeline, since: int, rewind: bool) -> Any:
        """Reads all that arrived from `since` on. Without `rewind`, the job keeps its position."""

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

    def read(self, pipeline: beam.Pipeline, since: int, rewind: bool) -> Any:
        from apache_beam.io.kafka import ReadFromKafka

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
        return pipeline | read | beam.Map(_from_kafka)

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

    def read(self, pipeline: beam.Pipeline, since: int, rewind: bool) -> Any:
        from apache_beam.io.gcp.pubsub import ReadFromPubSub

        if rewind:
            self._seek(since)
        read = ReadFromPubSub(subscription=self.subscription, with_attributes=True)
        return pipeline | read | beam.Map(_from_pubsub)

    def may_have_messages(self, since: int, before: int) -> bool:
        return True

    def _seek(self, since: int) -> None:
        """Rewinds, since an earlier job acknowledged the messages of windows that it left open."""
        from google.api_core.exceptions import GoogleAPIError
        from google.cloud import pubsub_v1

        try:
            with pubsub_v1.SubscriberClient() as client:
                check_replayable(client.get_subscription(subscription=self.subscription), since)
                moment = datetime.fromtimestamp(min(since, time.time()), UTC)
                client.seek(request={"subscription": self.subscription, "time": moment})
        except GoogleAPIError as error:
            raise InputError(f"cannot rewind {self.subscription}: {error}") from None
        _log.info("waiting %d s for the subscription to rewind", _SEEK_SETTLES_SECONDS)
        time.sleep(_SEEK_SETTLES_SECONDS)


def check_replayable(subscription: Any, since: int) -> None:
    """Raises an error unless the subscription still has every message from `since` on."""
    spans = [subscription.topic_message_retention_duration]
    if subscription.retain_acked_messages:
        spans.append(subscription.message_retention_duration)
    kept = max((span.total_seconds() for span in spans if span), default=0)
    if not kept:
        raise UsageError(
            f"{subscription.name} must retain acknowledged messages, or a restart would lose the "
            "reports of open windows; update it with --retain-acked-messages"
        )
    if since < time.time() - kept:
        raise history_lost(subscription.name, since)


def _from_pubsub(message: Any) -> bytes:
    return with_id(message.data, message.message_id)
