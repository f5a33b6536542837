"""What devices and collectors hold on the day of an upgrade."""

import time
from collections import Counter
from contextlib import closing

import pytest

from hushtally.client.client import Client
from hushtally.client.sender import Sender
from hushtally.collect.inbox import Arrival, Inbox
from hushtally.config.history import RecordedConfig
from hushtally.errors import CapReachedError
from hushtally.ingest.duplicates import digest_of
from hushtally.ingest.report_files import read_batches
from hushtally.wire import ReportBatch
from tests.support.deployment import day


def test_a_client_keeps_its_noise_and_its_cap(old, config):
    client = Client(config, (old / "client.json").read_text())
    # With p = 0 and q = 1, a report is the remembered noise itself.
    for value, bits in {"a.example": "9081", "b.example": "6024"}.items():
        report = client.randomize("home_page", value)
        assert (report.cohort, report.bits.hex(), report.fingerprint) == (0, bits, 1614438445)
    for full in (day(-8), day(3)):  # one is counted, the other forgotten
        with pytest.raises(CapReachedError):
            client.stamp(report, now=full)
    assert client.stamp(report, now=day(4)).time == day(4)


def test_a_sender_retries_the_same_bytes_then_sends_what_waited(old, config, server, monkeypatch):
    sender = Sender(config, server.url, old / "queue.db")
    monkeypatch.setattr(time, "time", lambda: day(3) + 500)
    assert sender.flush() == 1
    monkeypatch.setattr(time, "time", lambda: day(4))
    assert sender.flush() == 1
    retry, waited = server.bodies
    assert retry.hex() == (
        "0a1a0a09686f6d655f706167651080dbe6ca062a020820352d603a60"
        "1210ec3fb53afee1d2c8a1778e77ab9f6773"
    )
    (report,) = ReportBatch.FromString(waited).reports
    assert (report.metric, report.time, report.bits.hex()) == ("home_page", day(4), "2109")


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
