"""Stored reports show neither the order of their arrival nor which of them came together."""

import random
from contextlib import closing
from pathlib import Path

import pytest

from hushtally.collect.inbox import Arrival, Inbox
from hushtally.collect.merging import merge
from hushtally.ingest.duplicates import digest_of
from hushtally.ingest.report_files import read_batches
from hushtally.ingest.screening import screen
from hushtally.rejections.keeping import keep_rejected
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.support.deployment import day, deploy

NOON = day(0) + 43_200
UNKNOWN_FIELD = b"\x78\x01"
SECOND = """
[metrics.other]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
budget = "app"
release_epsilon = 0.1
"""


def deliveries(seed):
    """The same reports in another order, in other batches and encodings, and at other times."""
    chance = random.Random(seed)
    reports = [
        Report(
            metric=metric, index=index % 12, time=day(0) + (metric != "new") * chance.randrange(99)
        )
        for metric in ("crashed", "other", "new")
        for index in range(360)
    ]
    chance.shuffle(reports)
    while reports:
        size = chance.choice([1, 3, 150])
        batch = ReportBatch(id=chance.randbytes(16), received=NOON + chance.randrange(600))
        for report in reports[:size]:
            batch.reports.add().MergeFromString(
                report.SerializeToString() + UNKNOWN_FIELD * (seed % 2)
            )
        del reports[:size]
        yield batch.SerializeToString()


@pytest.fixture
def config(tmp_path):
    return deploy(tmp_path, more=SECOND)


def reports_in(paths):
    payloads = (each for path in sorted(paths) for each in read_batches(str(path)))
    return [report for each in payloads for report in ReportBatch.FromString(each).reports]


def test_a_seal_gives_the_same_bytes_however_the_reports_came(config, monkeypatch):
    monkeypatch.setattr("hushtally.wire.batches._PIECE_BYTES", 3000)
    seals = []
    for seed in range(4):
        sealed = list(merge(config, deliveries(seed), "name", (NOON, NOON + 600), aside := []))
        seals.append((sealed, aside))
    assert [len(ReportBatch.FromString(each).reports) for each in sealed] == [60, 60]
    assert len(aside) == 1
    assert seals == [seals[0]] * 4


@pytest.mark.parametrize("batches_per_call", [1, 1000], ids=["stream", "run"])
def test_a_job_keeps_the_same_rejected_reports_however_they_came(
    config, tmp_path, batches_per_call
):
    for seed in range(3):
        payloads, rejections = list(deliveries(seed)), []
        for first in range(0, len(payloads), batches_per_call):
            some = payloads[first : first + batches_per_call]
            rejections += screen(config, Batches(some, [Origin()] * len(some))).rejections
        keep_rejected(str(tmp_path / "kept"), rejections)
    files = list((tmp_path / "kept").glob("*.rejected"))
    kept = {each.read_bytes() for each in files}
    assert (len(files), len(kept), len(reports_in(files[:1]))) == (3, 1, 960)


def test_rows_link_no_devices_and_the_inbox_keeps_no_batch(config, tmp_path):
    chance, folder = random.Random(1), tmp_path / "incoming"
    answers = [chance.randrange(2) for _ in range(200)]
    marks = chance.sample(range(200), 200)  # shows whose row it is; an unknown metric's is kept
    batches = [
        ReportBatch(
            reports=[
                Report(metric="crashed", time=day(0), index=answer),
                Report(metric="new", time=day(0), index=mark),
            ],
            id=chance.randbytes(16),
            received=NOON + number,
        )
        for number, (answer, mark) in enumerate(zip(answers, marks, strict=True))
    ]
    with closing(Inbox(folder)) as inbox:
        for each in batches:
            inbox.add([Arrival(digest_of(each), each.received, each.SerializeToString())])
        inbox.seal(config)
        remains = b"".join(each.read_bytes() for each in folder.glob(".collector/inbox.db*"))
    assert b"crashed" not in remains
    assert not any(each.id in remains for each in batches)
    sealed = reports_in(folder.glob("*.tfrecord"))
    rejected = reports_in(Path(config.rejected).glob("*.rejected"))
    truth = dict(zip(marks, answers, strict=True))
    right = sum(truth[b.index] == a.index for a, b in zip(sealed, rejected, strict=True))
    assert 75 < right < 125  # guessing gets 100, with a standard deviation of 7
