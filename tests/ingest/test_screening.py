import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.ingest.screening import screen
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.support.deployment import START, answers, day, write_config

RAPPOR = """
[metrics.home]
mechanism = "rappor"
bits = 12
hashes = 2
cohorts = 4
f = 0.5
p = 0.25
q = 0.75
candidates = ["a", "b"]
segments = ["linux"]
end = 2026-02-01T00:00:00Z
budget = "app"
release_epsilon = 1
"""
GOOD = {"metric": "home", "time": START, "cohort": 3, "bits": b"\xff\x0f", "segment": "linux"}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return RecordedConfig.assumed(
        load_config(write_config(tmp_path_factory.mktemp("screening"), more=RAPPOR))
    )


def screened(config, *payloads, appended=0):
    batches = Batches()
    for payload in payloads:
        batches.add(payload, Origin(appended=appended))
    return screen(config, batches)


@pytest.mark.parametrize(
    ("fault", "reason", "expected", "got"),
    [
        ({"bits": b"\xff"}, "wrong_length", "2 bytes", "1"),
        ({"bits": b"\0\0\0"}, "wrong_length", "2 bytes", "3"),
        ({"bits": b"\0\x10"}, "stray_padding", "12 bits", "0b00010000"),
        ({"cohort": 4}, "cohort_out_of_range", "0 to 3", "4"),
        ({"cohort": 2**32 - 1}, "cohort_out_of_range", "0 to 3", "4294967295"),
        ({"indexes": [1]}, "wrong_index_count", "0 indexes", "1"),
        ({"metric": "Home"}, "unknown_metric", "crashed, home", "'Home'"),
        ({"fingerprint": 7}, "wrong_fingerprint", "fingerprint", "7"),
        ({"segment": "bsd"}, "unlisted_segment", "'linux'", "'bsd'"),
        ({"segment": ""}, "unlisted_segment", "'linux'", "''"),
        ({"time": START - 1}, "time_before_start", "2026-01-01", "2025-12-31T23:59:59Z"),
        ({"time": -(2**63)}, "time_before_start", "2026-01-01", str(-(2**63))),
        ({"time": day(40) + 3601}, "time_ahead_of_arrival", "1h", "2026-02-10T01:00:01Z"),
        ({"time": 2**63 - 1}, "time_ahead_of_arrival", "1h", str(2**63 - 1)),
        ({"time": day(31)}, "time_after_end", "2026-02-01", "2026-02-01"),
        (
            {"metric": "crashed", "cohort": 0, "bits": b"", "segment": "", "index": 2},
            *("index_out_of_range", "0 to 1", "2"),
        ),
    ],
)
def test_a_bad_report_is_kept_with_its_reason_and_its_neighbours_count(
    config, fault, reason, expected, got
):
    good, bad = Report(**GOOD), Report(**GOOD | fault)
    batch = ReportBatch(reports=[good, bad, good], received=day(40))
    result = screened(config, batch.SerializeToString())
    (accepted,), (rejection,) = result.accepted, result.rejections
    assert accepted.payloads.bits.tolist() == [[0xFF, 0x0F]] * 2
    assert result.read_counts.rejected == {reason: 1}
    assert expected in rejection.expected
    assert got in rejection.got[0]
    assert list(ReportBatch.FromString(rejection.batches[0]).reports) == [bad]


def test_arrival_is_the_brokers_time_then_received_then_the_clock(config):
    def counts(time, received=0, appended=0):
        return bool(
            screened(config, answers(time, 1, received=received), appended=appended).accepted
        )

    assert counts(day(1) + 3600, received=day(1))
    assert not counts(day(2), received=day(1))
    assert counts(day(2), received=day(1), appended=day(2))
    assert not counts(day(2), received=day(2), appended=day(1))
    assert counts(day(2))
    assert not counts(day(100_000))


def test_an_unparsable_batch_is_set_aside_whole(config):
    cut = answers(START, 1, 1, 1)[:-3]
    result = screened(config, answers(START, 0), cut, answers(START, 0))
    assert result.read_counts.accepted == {("crashed", START): 2}
    assert [(each.reason, each.batches) for each in result.rejections] == [
        ("unparsable_batch", [cut])
    ]


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=3))
def test_every_report_of_a_mangled_batch_is_accounted_for(config, changes):
    payload = bytearray(ReportBatch(reports=[Report(**GOOD)] * 4).SerializeToString())
    for position, byte in changes:
        payload[position % len(payload)] = byte
    read_counts = screened(config, bytes(payload)).read_counts
    whole = "unparsable_batch" in read_counts.rejected
    reports = 1 if whole else len(ReportBatch.FromString(bytes(payload)).reports)
    assert read_counts.accepted.total() + read_counts.rejected.total() == reports
