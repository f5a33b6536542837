"""The streaming transforms on Prism, an engine with real state, timers and watermarks."""

import time

import pytest

from hushtally.errors import OutputError
from hushtally.ingest.report_files import read_batches, write_batches
from hushtally.runners.launch import run_to_end
from hushtally.transforms import ArchiveBatches, archive
from hushtally.transforms.gather import MAX_BYTES, PERIOD_SECONDS, SHARDS
from hushtally.wire import ReportBatch
from tests.support.deployment import answers, day, deploy
from tests.support.servers import ENGINES, Process, free_port
from tests.support.streams import HOUR, batches_of, close, play, rejected, released

pytestmark = pytest.mark.cloud


@pytest.fixture(scope="module")
def prism(tmp_path_factory):
    port = free_port()
    command = [ENGINES / "bin/prism", f"--job_port={port}", "--serve_http=false"]
    server = Process(tmp_path_factory.mktemp("prism"), "prism", command)
    try:
        server.wait_for_port(port)
        endpoint = f"--job_endpoint=127.0.0.1:{port}"
        # When Prism splits a slow bundle, both halves can use one key's state, and one is lost.
        whole_bundles = "--experiments=prism_disable_sdf_split"
        yield ("--runner=PortableRunner", endpoint, "--environment_type=LOOPBACK", whole_bundles)
    finally:
        server.kill()


@pytest.fixture
def top(ledger_lines):
    return f'{ledger_lines}archive = "archive"'


def archive_files(folder):
    return sorted((folder / "archive").glob("*/*.tfrecord"))


def arrivals_in_archive(folder):
    payloads = (each for path in archive_files(folder) for each in read_batches(str(path)))
    return sorted(ReportBatch.FromString(each).received for each in payloads)


def test_duplicates_late_reports_empty_windows_and_the_archive(tmp_path, top, prism):
    twice = answers(day(0), 1)
    events = [
        (day(0), twice),
        (day(0) + 1, twice),
        day(1),
        (day(1) + 1, twice),
        (day(1) + 2, answers(day(1), 0)),
        (close(0), answers(day(0), 0)),  # late
        close(0) + 1,
        (day(0) + 5, answers(day(0), 0, 0, batch_id=b"")),  # behind the watermark
        close(2) + 1,
    ]
    cells = play(deploy(tmp_path, top=top), *events, engine=prism)
    assert cells == {day(0): [0, 1], day(1): [1, 0], day(2): [0, 0]}
    assert rejected(tmp_path) == {"late": 3}
    sent = sorted(event[0] for event in events if isinstance(event, tuple))
    assert arrivals_in_archive(tmp_path) == sent


def test_a_batch_that_is_gathered_when_its_window_closes_is_counted(tmp_path, top, prism):
    # The close is in the middle of a period, and no traffic follows it.
    config = deploy(tmp_path, top=top, more='lateness = "7s"')
    closes = day(1) + 7
    after = [(closes + 1, answers(day(1), 0)) for _ in range(10)]
    before = [(closes - 0.001, answers(day(0), 1)) for _ in range(10)]
    assert play(config, *after, *before, closes + 1, engine=prism) == {day(0): [0, 10]}
    assert not rejected(tmp_path)


def test_files_grow_with_time_and_not_with_traffic(tmp_path, top, prism):
    periods, each_period = 2, 28
    events, late = [close(0) + 1], 0
    for period in range(periods):
        now = close(0) + HOUR + period * PERIOD_SECONDS
        for second in range(each_period):
            events.append((now + second, answers(day(1), 1, len(events) + 2)))
            # Behind the watermark.
            late += len(events)
            events.append((day(0), answers(day(0), *[0] * len(events), batch_id=b"")))
            events.append(now + second + 1)  # Prism starts a bundle whenever the watermark moves
        events.append(now + PERIOD_SECONDS)
    cells = play(deploy(tmp_path, top=top), *events, close(1) + 1, engine=prism)
    total = periods * each_period
    assert cells == {day(0): [0, 0], day(1): [0, total]}
    assert rejected(tmp_path) == {"index_out_of_range": total, "late": late}
    # Each shard writes once a period, and first catches up with the closes, in as many steps as
    # the engine's scheduling gives. A file for each bundle would make `total` files or more.
    assert len(list((tmp_path / "rejected").glob("*.json"))) <= total / 2
    assert len(archive_files(tmp_path)) <= SHARDS * (periods + 7) < total


def test_a_full_list_does_not_wait_for_its_period(tmp_path, top, prism):
    size, batches = 2**19, 25
    padding = b"\x7a\x80\x80\x20" + bytes(size)  # a field that the format does not have
    events = [(day(0), answers(day(0), 1) + padding) for _ in range(batches)]
    assert batches * size > 1.5 * SHARDS * MAX_BYTES
    cells = play(deploy(tmp_path, top=top), *events, close(0) + 1, engine=prism)
    assert cells == {day(0): [0, batches]}
    assert max(path.stat().st_size for path in archive_files(tmp_path)) < MAX_BYTES + 2 * size


def test_the_end_of_a_stream_releases_no_half_read_window(tmp_path, top, prism):
    # One partition has been read past the close of window 1, and the watermark has not.
    first = [(day(0), answers(day(0), 1, batch_id=b"")) for _ in range(70)]
    ahead = [(close(1) + HOUR, answers(day(2), 1)), (close(0) + 2, answers(day(1), 1))]
    cells = play(deploy(tmp_path, top=top), *first, close(0) + 1, *ahead, engine=prism)
    assert cells == {day(0): [0, 70]}


def test_the_end_of_a_stream_during_the_first_period_releases_nothing(tmp_path, top, prism):
    ahead = (close(1) + HOUR, answers(day(2), 1))
    assert play(deploy(tmp_path, top=top), day(0), ahead, engine=prism) == {}


def test_a_window_is_not_released_if_the_archive_fails(tmp_path, top, prism):
    config = deploy(tmp_path, top=top)
    (tmp_path / "archive").mkdir()
    (tmp_path / "archive/20260102").write_text("a file where the day's folder belongs")
    events = [(day(0), answers(day(0), 1)), close(0) + 1, (close(0) + 2, answers(day(1), 1))]
    with pytest.raises((OutputError, RuntimeError)):  # Prism does not always report the cause
        play(config, *events, close(1) + 1, engine=prism)
    assert released(config) == {day(0): [0, 1]}


def test_a_release_waits_for_a_slow_archive(tmp_path, top, prism, monkeypatch):
    config, released_before_writing = deploy(tmp_path, top=top), []

    def write_slowly(path, payloads):  # the workers are threads of this process
        time.sleep(2)
        released_before_writing.append(released(config))
        write_batches(path, payloads)

    monkeypatch.setattr(archive, "write_batches", write_slowly)
    cells = play(config, (close(0) - 1, answers(day(0), 1)), close(0) + 1, engine=prism)
    assert cells == {day(0): [0, 1]}
    assert released_before_writing == [{}]


def test_archive_batches_works_alone(tmp_path, prism):
    batches = batches_of([(day(0) + second, answers(day(0), 1)) for second in range(3)], prism)
    batches | ArchiveBatches(str(tmp_path / "archive"))
    run_to_end(batches.pipeline)
    assert arrivals_in_archive(tmp_path) == [day(0), day(0) + 1, day(0) + 2]
