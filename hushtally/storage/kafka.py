"""A Kafka topic, as the launcher and the collector talk to it."""

import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from hushtally.base.extras import needs_extra
from hushtally.base.times import format_time
from hushtally.errors import InputError, UsageError

_URL = re.compile(r"kafka://([^/@]+)/([\w.-]+)")
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Topic:
    servers: str
    name: str
    options: Mapping[str, str] = field(default_factory=dict)  # librdkafka's

    @classmethod
    def parse(cls, url: str, options: Mapping[str, str]) -> "Topic":
        if not (match := _URL.fullmatch(url)):
            raise UsageError("write a Kafka topic as kafka://HOST:PORT/TOPIC")
        needs_extra("confluent_kafka", "kafka")
        return cls(match[1], match[2], options)

    @property
    def client_settings(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.servers, "log_level": 2, **self.options}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from confluent_kafka import KafkaException

        try:
            yield
        except KafkaException as error:
            raise InputError(
                f"cannot use the topic {self.name} at {self.servers}: {error.args[0].str()}"
            ) from None

    def checked_settings(self) -> dict[str, str]:
        """The topic's settings. Its timestamps must be the broker's, which no client can move."""
        from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]

        with self._errors():
            admin, resource = AdminClient(self.client_settings), ConfigResource("topic", self.name)
            asked = admin.describe_configs([resource], request_timeout=_TIMEOUT_SECONDS)
            settings = {key: entry.value for key, entry in asked[resource].result().items()}
        if settings["message.timestamp.type"] != "LogAppendTime":
            raise UsageError(
                f"the topic {self.name} needs message.timestamp.type=LogAppendTime, or a sender's "
                "clock could close windows"
            )
        return settings

    @contextmanager
    def _consumer(self, group: str) -> Iterator[Any]:
        from confluent_kafka import Consumer

        with self._errors():
            consumer = Consumer({**self.client_settings, "group.id": group})
            try:
                yield consumer
            finally:
                consumer.close()

    def _offsets_at(self, consumer: Any, moment: int) -> dict[int, tuple[int, int]]:
        """For each partition: the oldest offset that is left, and the first from that time on."""
        from confluent_kafka import TopicPartition

        partitions = consumer.list_topics(self.name, _TIMEOUT_SECONDS).topics[self.name].partitions
        # The ends are read first, so that a message that comes meanwhile is not passed over.
        ends = {
            each: consumer.get_watermark_offsets(TopicPartition(self.name, each), _TIMEOUT_SECONDS)
            for each in partitions
        }
        asked = [TopicPartition(self.name, each, max(moment, 0) * 1000) for each in partitions]
        return {
            each.partition: (
                ends[each.partition][0],
                each.offset if each.offset >= 0 else ends[each.partition][1],
            )
            for each in consumer.offsets_for_times(asked, _TIMEOUT_SECONDS)
        }

    def group_at(self, moment: int) -> str:
        """A new consumer group that stands at this time.

        A job's own committed offsets would not do: they lie inside windows that are still open.
        """
        from confluent_kafka import TopicPartition

        settings, group = self.checked_settings(), f"hushtally-{secrets.token_hex(8)}"
        kept_ms = int(settings["retention.ms"])
        is_retained = int(settings["retention.bytes"]) < 0 and (
            kept_ms < 0 or moment > time.time() - kept_ms / 1000
        )
        with self._consumer(group) as consumer:
            offsets = self._offsets_at(consumer, moment)
            if not is_retained and any(0 < oldest == first for oldest, first in offsets.values()):
                raise history_lost(f"the topic {self.name}", moment)
            stands = [
                TopicPartition(self.name, each, first) for each, (_, first) in offsets.items()
            ]
            consumer.commit(offsets=stands, asynchronous=False)
        return group

    def has_messages(self, since: int, before: int) -> bool:
        with self._consumer("hushtally-probe") as consumer:
            return self._offsets_at(consumer, since) != self._offsets_at(consumer, before)


def history_lost(source: str, moment: int) -> InputError:
    return InputError(
        f"{source} may no longer hold all that arrived from {format_time(moment)} on, so windows "
        "could come out half-read. Pass over them with --from: a longer retention brings nothing "
        "back, and the archive stops where the last job did"
    )
