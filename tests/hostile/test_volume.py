"""Large honest input is read, and a flood leaves no more behind than it brought."""

from pathlib import Path

import numpy as np
import pytest

from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.ingest.records import to_record
from hushtally.ingest.report_files import read_batches, write_batches
from hushtally.ingest.screening import screen
from hushtally.privacy.validation import Deadlines
from hushtally.rejections.keeping import keep_rejected
from hushtally.simulation import Simulation
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin, is_batch
from tests.hostile.reference import CONFIG
from tests.support.deployment import day, write_config
from tests.support.metrics import RAPPOR


def screened(config, payloads):
    batches = Batches()
    for payload in payloads:
        batches.add(payload, Origin(appended=day(3), available=day(3)))
    return screen(config, batches, Deadlines(released={"d": (np.array([day(0)]), np.zeros(1))}))


@pytest.mark.parametrize(("metric", "name"), [("crashed", "a.pb"), ("page", "a.pb.gz")])
def test_a_million_real_reports_in_one_batch(tmp_path, metric, name):
    config = RecordedConfig.assumed(
        load_config(write_config(tmp_path, more=RAPPOR.format(128, 16, '["no", "yes"]')))
    )
    simulation = Simulation(config.metrics[metric], {"no": 9, "yes": 1}, seed=1)
    write_batches(str(tmp_path / name), list(simulation.batches(20_000, day(0))) * 50)
    read_counts = screened(config, read_batches(str(tmp_path / name))).read_counts
    assert read_counts.accepted == {(metric, day(0)): 1_000_000}


def test_bytes_that_only_look_like_the_start_of_a_report_are_not_counted():
    report = Report(metric="ten_bytes_", segment="ten_bytes_", cohort=10, index=10)
    assert is_batch(ReportBatch(reports=[report]).SerializeToString() * 1_000_000)


FLOODS = {
    "unknown_metric": {"metric": "", "time": 0},
    "wrong_fingerprint": {"fingerprint": 1},
    "unlisted_segment": {"segment": "\0" * 100},
    "time_before_start": {"time": -1},
    "time_ahead_of_arrival": {"time": day(9)},
    "time_after_end": {"metric": "a", "segment": "x", "time": day(2)},
    "cohort_out_of_range": {"cohort": 1},
    "index_out_of_range": {"index": 1},
    "wrong_length": {},
    "wrong_index_count": {"bits": b"\0", "indexes": [1]},
    "stray_padding": {"bits": b"\xff", "indexes": [1, 2]},
    "repeated_indexes": {"bits": b"\0", "indexes": [1, 1]},
    "late": {"metric": "d", "bits": b"\0"},
}


@pytest.mark.parametrize("reason", [*FLOODS, "unparsable_batch"])
def test_rejected_is_no_larger_than_the_flood(tmp_path, reason):
    payloads = [b"\xff"] * 10_000
    if reason in FLOODS:
        report = Report(**{"metric": "c", "time": day(0)} | FLOODS[reason])
        payloads = [ReportBatch(reports=[report]).SerializeToString() * 10_000]
    outcome = screened(CONFIG, payloads)
    assert outcome.read_counts.rejected == {reason: 10_000}
    keep_rejected(str(tmp_path), outcome.rejections)
    kept = sum(each.stat().st_size for each in Path(tmp_path).iterdir())
    assert 0 < kept < sum(len(to_record(each)) for each in payloads) + 1000
