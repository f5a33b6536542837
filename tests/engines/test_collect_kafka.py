import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hushtally.config.history import RecordedConfig
from hushtally.ingest.duplicates import identify
from hushtally.ingest.screening import screen
from hushtally.wire import ReportBatch
from hushtally.wire.batches import in_pieces
from tests.support.deployment import answers
from tests.support.running import METRIC, Site
from tests.support.scraping import operator_url, report_counts, scrape
from tests.support.waiting import wait_for

pytestmark = pytest.mark.engines


def messages_in(kafka, topic):
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    with closing(Consumer({"bootstrap.servers": kafka.address, "group.id": topic})) as consumer:
        partitions = [TopicPartition(topic, each, OFFSET_BEGINNING) for each in range(2)]
        count = sum(consumer.get_watermark_offsets(each, 60)[1] for each in partitions)
        consumer.assign(partitions)
        return consumer.consume(count, 60)


def contents(payloads):
    return {batch.id: list(batch.reports) for batch in map(ReportBatch.FromString, payloads)}


def test_batches_are_forwarded_whole_with_received_set(kafka, tmp_path):
    topic = kafka.new_topic()
    with Site(tmp_path) as site:
        collector = site.collect("--max-body", 2 << 20, to=f"kafka://{kafka.address}/{topic}")
        sent = [answers(site.start, 0, 1, 7, received=5), answers(site.start, 1, metric="other")]
        assert [site.post(batch) for batch in sent] == [200, 200]
        assert site.post(b"\xff") == 400
        # A 503 would have the device hold back its later reports for ever.
        assert site.post(answers(site.start, 1, metric="x" * 1_100_000)) == 413
        assert site.ask("GET", "/health") == (200, "ok")
        collector.wait_to_say("received the first valid report of crashed")
        collector.wait_to_say("rejected a report as unknown_metric")
        collector.stop()

        messages = messages_in(kafka, topic)
        assert [(each.key(), each.headers()) for each in messages] == [(None, None)] * 2
        got = [each.value() for each in messages]
        assert all(
            site.start <= ReportBatch.FromString(each).received <= time.time() for each in got
        )
        assert contents(got) == contents(sent)


def test_ended_metrics_are_listed(kafka, tmp_path):
    with Site(tmp_path) as site:
        site.collect(to=f"kafka://{kafka.address}/{kafka.new_topic()}")
        assert site.ask("GET", "/v1/ended") == (200, '{"ended": {}}')
        with site.path.open("a") as file:
            file.write(METRIC.format(name="old") + "start = 2020-01-01\nend = 2020-02-01\n")
        wait_for(lambda: site.ask("GET", "/v1/ended") == (200, '{"ended": {"old": [3049017788]}}'))


def test_nothing_is_acknowledged_during_an_outage_and_the_collector_recovers(kafka, tmp_path):
    topic = kafka.new_topic()
    with Site(tmp_path) as site:
        collector = site.collect(to=f"kafka://{kafka.address}/{topic}")
        before, *during = (answers(site.start, 0, 1) for _ in range(4))
        assert site.post(before) == 200

        kafka.pause()
        try:
            with ThreadPoolExecutor() as pool:
                assert list(pool.map(site.post, during)) == [503] * 3
            wait_for(lambda: site.ask("GET", "/health") == (503, "Kafka cannot be reached"))
            assert 0 < collector.log.count("did not take a batch") < len(during)
        finally:
            kafka.resume()

        wait_for(lambda: site.ask("GET", "/health") == (200, "ok"))
        wait_for(lambda: all(site.post(batch) == 200 for batch in during))
        collector.stop()
        assert "Kafka is back" in collector.log
        # A try that was answered with 503 may be there too, as a copy that counts once.
        got = [each.value() for each in messages_in(kafka, topic)]
        assert {identify(each)[0] for each in got} == {
            identify(each)[0] for each in [before, *during]
        }


def test_excess_is_marked_in_the_topic_and_a_retry_uses_no_allowance(kafka, tmp_path):
    topic, sender = kafka.new_topic(), {"X-Forwarded-For": "198.51.100.7"}
    with Site(tmp_path, top="max_reports_per_address = 2") as site:
        collector = site.collect(to=f"kafka://{kafka.address}/{topic}")
        first, second, third = (answers(site.start, 1) for _ in range(3))
        crowd, without_id = answers(site.start, *[1] * 1001), answers(site.start, 1, batch_id=b"")
        for batch in (first, first, first, second, third, third, crowd, without_id):
            assert site.post(batch, sender) == 200
        collector.stop()
    payloads = [each.value() for each in messages_in(kafka, topic)]
    counts = screen(RecordedConfig.assumed(site.config), next(in_pieces(payloads))).read_counts
    assert counts.accepted.total() == 2
    assert counts.rejected == {"over_address_limit": 1, "over_client_cap": 1001, "no_batch_id": 1}


def test_health_tells_of_a_deleted_topic(kafka, tmp_path):
    from confluent_kafka.admin import AdminClient

    topic, admin = kafka.new_topic(), AdminClient({"bootstrap.servers": kafka.address})
    with Site(tmp_path) as site:
        collector = site.collect(to=f"kafka://{kafka.address}/{topic}")
        admin.delete_topics([topic])[topic].result()
        wait_for(lambda: "Unknown topic" in site.ask("GET", "/health")[1])
        assert site.ask("GET", "/health")[0] == 503
        collector.stop()


def test_the_operator_port_counts_reports_and_a_retry_once(kafka, tmp_path):
    with Site(tmp_path) as site:
        topic = f"kafka://{kafka.address}/{kafka.new_topic()}"
        url = operator_url(site.collect("--operator-port", 0, to=topic))
        mixed, unknown = answers(site.start, 0, 1, 7), answers(site.start, 1, metric="other")
        assert [site.post(batch) for batch in (mixed, mixed, unknown)] == [200] * 3
        assert report_counts(url) == {
            ("crashed",): 2,
            ("crashed", "index_out_of_range"): 1,
            ("", "unknown_metric"): 1,
        }
        assert ("complete_through_lag_seconds",) not in scrape(url)
