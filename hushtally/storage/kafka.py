"""Checks a Kafka topic and finds offsets in it, for `stream` and `collect`."""

import os
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from hushtally.base.extras import needs_extra
from hushtally.base.times import format_time
from hushtally.errors import InputError, UsageError

_URL = re.compile(r"kafka://([^/@]+)/([\w.-]+)")
_TIMEOUT_SECONDS = 30
# Any other setting is treated as a secret.
_PUBLIC_SETTING = re.compile(
    r".*\.(location|ms)|client\.id|security\.protocol|broker\.address\.family|sasl\.mechanisms?"
    r"|sasl\.kerberos\.(service\.name|principal|keytab)|ssl\.endpoint\.identification\.algorithm"
    r"|enable\.ssl\.certificate\.verification"
)


class BrokerUnavailableError(InputError):
    """A broker did not answer, or refused a request. Trying again later may succeed."""


@dataclass(frozen=True)
class Topic:
    """A Kafka topic and the settings needed to connect to it."""

    servers: str
    name: str
    options: Mapping[str, str] = field(default_factory=dict)  # librdkafka's
    variables: Mapping[str, str] = field(default_factory=dict)  # where to find further options

    @classmethod
    def parse(cls, url: str, options: Mapping[str, str]) -> "Topic":
        """Reads kafka://HOST:PORT/TOPIC, without connecting. Raises UsageError if it is invalid."""
        if not (match := _URL.fullmatch(url)):
            raise UsageError("write a Kafka topic as kafka://HOST:PORT/TOPIC")
        needs_extra("confluent_kafka", "kafka")
        return cls(match[1], match[2], options)

    @property
    def client_settings(self) -> dict[str, Any]:
        """The settings to pass to a librdkafka client."""
        if missing := sorted(set(self.variables.values()) - set(os.environ)):
            raise UsageError(
                f"set {', '.join(missing)} in the environment of every Python worker, as it "
                "was where the job was launched"
            )
        private = {key: os.environ[variable] for key, variable in self.variables.items()}
        return {"bootstrap.servers": self.servers, "log_level": 2, **self.options, **private}

    def for_workers(self) -> "Topic":
        """A copy for a job to carry. Raises UsageError unless each secret has its variable here."""
        named = {
            key: "HUSHTALLY_KAFKA_" + key.upper().replace(".", "_")
            for key in self.options
            if not _PUBLIC_SETTING.fullmatch(key)
        }
        if exposed := {key: name for key, name in named.items() if name not in os.environ}:
            raise UsageError(
                f"--kafka-option {', '.join(exposed)} may be secret, and whoever can read the job "
                f"could read it. Also set {', '.join(exposed.values())} to the same value, here "
                "and on every Python worker, and it stays out of the job"
            )
        carried = {key: each for key, each in self.options.items() if key not in named}
        return replace(self, options=carried, variables={**self.variables, **named})

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from confluent_kafka import KafkaException

        try:
            yield
        except KafkaException as error:
            raise BrokerUnavailableError(
                f"cannot use the topic {self.name} at {self.servers}: {error.args[0].str()}"
            ) from None

    def checked_settings(self) -> dict[str, str]:
        """Fetches the topic's settings. Raises UsageError unless the broker sets the timestamps."""
        from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]

        with self._errors():
            admin, resource = AdminClient(self.client_settings), ConfigResource("topic", self.name)
            asked = admin.describe_configs([resource], request_timeout=_TIMEOUT_SECONDS)
            settings = {key: entry.value for key, entry in asked[resource].result().items()}
        if settings["message.timestamp.type"] != "LogAppendTime":
            raise UsageError(
                f"the topic {self.name} needs message.timestamp.type=LogAppendTime; set it on the "
                "topic. Otherwise a sender with a wrong clock could close windows early"
            )
        return settings

    def partition_count(self) -> int:
        """Asks a broker. Raises BrokerUnavailableError unless one describes the topic."""
        from confluent_kafka import KafkaException
        from confluent_kafka.admin import AdminClient

        with self._errors():
            admin = AdminClient({**self.client_settings, "allow.auto.create.topics": False})
            topic = admin.list_topics(self.name, _TIMEOUT_SECONDS).topics[self.name]
            if topic.error:
                raise KafkaException(topic.error)
        return len(topic.partitions)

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
        """Creates a consumer group that starts reading at this time, and returns its name.

        An earlier job's committed offsets cannot be used, because they lie inside windows that
        are still open. Raises InputError if the topic may have deleted messages from that time
        on.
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
            positions = [
                TopicPartition(self.name, each, first) for each, (_, first) in offsets.items()
            ]
            consumer.commit(offsets=positions, asynchronous=False)
        return group

    def has_messages(self, since: int, before: int) -> bool:
        """Whether the topic holds a message that arrived from `since` up to `before`."""
        with self._consumer("hushtally-probe") as consumer:
            return self._offsets_at(consumer, since) != self._offsets_at(consumer, before)


def history_lost(source: str, moment: int) -> InputError:
    """The error for a broker that may have deleted messages that a due window needs."""
    return InputError(
        f"{source} may no longer hold all messages that arrived from {format_time(moment)} on, so "
        "windows could be released with reports missing. Skip those windows with --from. A "
        "longer retention does not restore deleted messages, and the archive ends where the last "
        "job stopped"
    )
