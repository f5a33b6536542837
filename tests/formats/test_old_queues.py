"""What devices and collectors hold on the day of an upgrade."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from hushtally.collect.inbox import Arrival, Inbox
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.ingest.duplicates import digest_of
from hushtally.ingest.report_files import read_batches
from hushtally.wire import Report, ReportBatch
from tests.support.deployment import day
from tests.support.devices import device
from tests.support.running import Command, batches_in

UNSENT = bytes.fromhex(
    "0a1a0a09686f6d655f706167651080dbe6ca062a020820352d603a601210ec3fb53afee1d2c8a1778e77ab9f6773"
)


def flush_at(now, config, url, old, value=None, **carried):
    telemetry = device(config, url, old / "device", begun=False, clock=lambda: now, **carried)
    if value:
        telemetry.set("home_page", value)
    return telemetry.flush()


def test_a_clients_state_keeps_its_noise_and_its_cap(old, config, server):
    state = (old / "client.json").read_text()
    # The count of day 3 was forgotten, which leaves that window full.
    for number, value, sent in [(3, "a.example", 0), (4, "a.example", 1), (5, "b.example", 1)]:
        assert flush_at(day(number), config, server.url, old, value, client_state=state) == sent
    reports = [each for body in server.bodies for each in ReportBatch.FromString(body).reports]
    # With p = 0 and q = 1, a report is the remembered noise itself.
    assert [(each.cohort, each.bits.hex(), each.fingerprint) for each in reports] == [
        (0, "9081", 1614438445),
        (0, "6024", 1614438445),
    ]


def test_a_senders_batch_is_retried_as_it_is_and_what_waited_keeps_the_cap(old, config, server):
    queue = old / "queue.db"
    stored = queue.read_bytes()
    for now, sent in [(day(3) + 500, 1), (day(3) + 600, 0), (day(4), 1), (day(4), 0), (day(5), 0)]:
        assert flush_at(now, config, server.url, old, sender_file=queue) == sent
    assert flush_at(day(6), config, server.url, old, "a.example") == 1
    assert server.bodies[0] == UNSENT
    reports = [each for body in server.bodies for each in ReportBatch.FromString(body).reports]
    assert [(each.time, each.bits.hex()) for each in reports] == [
        (day(3), "0820"),
        (day(4), "2109"),
        (day(6), "0820"),  # the same value and secret as in the Sender's batch
    ]
    assert queue.read_bytes() == stored


@pytest.mark.parametrize(("folder", "reports"), [(".", 2), ("every_mechanism", 12)])
def test_a_senders_queue_reaches_a_collector(old, folder, reports):
    path, queue = old / folder / "hushtally.toml", old / folder / "queue.db"
    with closing(sqlite3.connect(queue)) as db:
        expected = [Report.FromString(each) for (each,) in db.execute("SELECT report FROM waiting")]
        unsent = [
            ReportBatch.FromString(each) for (each,) in db.execute("SELECT batch FROM stamped")
        ]
    for each in expected:
        each.time = day(4)
    expected += [each for batch in unsent for each in batch.reports]
    collector = Command(old, "collect", path, "--to", old / "collected", "--port", 0)
    try:
        url = collector.wait_to_say(r"listening on (\S+)\n")[1]
        # The first flush only begins the periods, and so sends just the unsent batches.
        sent = [flush_at(day(n), load_config(path), url, old, sender_file=queue) for n in (3, 4)]
        assert sum(sent) == reports
        collector.stop()
    finally:
        collector.kill()
    collected = [each for batch in batches_in(old / "collected") for each in batch.reports]
    assert sorted(collected, key=str) == sorted(expected, key=str)
    assert "rejected a report" not in collector.log


def test_an_inbox_is_sealed_and_still_knows_its_batches(old, config):
    folder = old / "incoming"
    (folder / ".collector").mkdir(parents=True)
    (old / "inbox.db").rename(folder / ".collector/inbox.db")
    retry = ReportBatch.FromString((old / "batch.pb").read_bytes())
    with closing(Inbox(folder)) as inbox:
        inbox.add([Arrival(digest_of(retry), day(4), retry.SerializeToString())])
        inbox.seal(RecordedConfig.assumed(config))
    (sealed,) = folder.glob("*.tfrecord")
    batches = list(map(ReportBatch.FromString, read_batches(str(sealed))))
    assert sealed.name == "20260104T000320Z-a6aeaf5e.tfrecord"
    assert {batch.received for batch in batches} == {day(3) + 200}
    reports = Counter((each.metric, each.time) for batch in batches for each in batch.reports)
    assert reports == {("crashed", day(3)): 40, ("theme", day(3)): 10}
