"""The check of a topic's partitions, without a broker. tests/engines runs it on Flink and Kafka."""

import pickle
from types import SimpleNamespace

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.internal import pickler
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.testing.util import assert_that, equal_to

from hushtally.errors import InputError, UsageError
from hushtally.pipelines.sources import KafkaSource
from hushtally.privacy.tally import Tally
from hushtally.storage.kafka import BrokerUnavailableError, Topic
from hushtally.transforms import check_partitions, new_pipeline, run_to_end
from hushtally.transforms.check_partitions import CheckPartitions, _Check

PUBLIC = {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "ssl.ca.location": "/ca.pem"}
TOPIC = Topic("broker.invalid:9092", "reports")
TALLY = Tally("crashed", 86400, np.array([[1, 2]]))


def check(expected):
    pipeline = new_pipeline()
    checked = pipeline | beam.Create([TALLY]) | CheckPartitions(TOPIC, 2)
    assert_that(checked | beam.Map(lambda tally: tally.cells.tolist()), equal_to(expected))
    run_to_end(pipeline)


def test_a_tally_passes_while_the_partitions_are_the_same(monkeypatch):
    monkeypatch.setattr(Topic, "partition_count", lambda _: 2)
    check([[[1, 2]]])


def test_no_tally_passes_without_an_answer(monkeypatch):
    def silent(_):
        raise BrokerUnavailableError("no answer")

    monkeypatch.setattr(Topic, "partition_count", silent)
    monkeypatch.setattr(check_partitions, "STREAM_RETRY_SECONDS", 0)
    with pytest.raises(BrokerUnavailableError):
        check([])


def test_a_restored_job_goes_by_the_count_in_its_savepoint(monkeypatch):
    monkeypatch.setattr(Topic, "partition_count", lambda _: 3)
    saved = []
    state = SimpleNamespace(read=lambda: saved[-1] if saved else None, write=saved.append)
    assert list(_Check(TOPIC, 2).process(("", None), state)) == []
    with pytest.raises(InputError, match="has 3 partitions, but this job reads 2"):
        next(_Check(TOPIC, 3).process(("", TALLY), state))


def carried_by_job(topic):
    pipeline = new_pipeline()
    pipeline | beam.Create([]) | CheckPartitions(topic, 2)
    packed = [
        beam_runner_api_pb2.ParDoPayload.FromString(each.spec.payload).do_fn.payload
        for each in pipeline.to_runner_api().components.transforms.values()
        if each.unique_name == "CheckPartitions/ParDo(_Check)"
    ]
    return pickler.loads(packed[0])[0]._topic


@pytest.mark.parametrize("key", ["sasl.password", "ssl.key.pem", "a.later.setting"])
def test_a_secret_that_has_a_variable_stays_out_of_the_job(monkeypatch, caplog, key):
    variable = "HUSHTALLY_KAFKA_" + key.upper().replace(".", "_")
    topic = Topic("broker.invalid:9092", "reports", PUBLIC | {key: "hunter2"})
    monkeypatch.setenv(variable, "hunter2")
    carried = carried_by_job(topic)
    assert b"hunter2" not in pickle.dumps(carried)
    assert f"every Python worker needs {variable}" in caplog.text
    assert carried.client_settings == topic.client_settings

    monkeypatch.delenv(variable)
    with pytest.raises(UsageError, match=f"set {variable}"):
        _ = carried.client_settings


def test_a_secret_without_its_variable_is_refused_before_anything_connects():
    topic = Topic("127.0.0.1:1", "reports", PUBLIC | {"sasl.password": "hunter2"})
    for launch in (carried_by_job, lambda topic: KafkaSource(topic, {}, "")):
        with pytest.raises(UsageError, match="set HUSHTALLY_KAFKA_SASL_PASSWORD") as refusal:
            launch(topic)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "value"),
    [("ssl.key.password", "%s"), ("sasl.jaas.config", 'Module required password = "%s";')],
)
def test_a_secret_for_java_must_be_a_reference(key, value):
    KafkaSource(TOPIC, {key: value % "${file:/etc/kafka.properties:password}"}, "")
    with pytest.raises(UsageError, match=f"{key} holds a secret"):
        KafkaSource(TOPIC, {key: value % "hunter2"}, "")
