"""Scheduled runs, retention, and following a folder."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest

from hushtally import storage
from hushtally.base.times import DAY, LATEST, compact_time, format_time
from hushtally.config.load import load_config
from hushtally.errors import InputError
from hushtally.ingest.records import to_record
from hushtally.pipelines import batch
from hushtally.pipelines.follow import follow
from hushtally.privacy.ledger import Ledger
from hushtally.runners.arguments import split_arguments
from hushtally.runs.prepare import Request
from tests.support.batch_site import Site
from tests.support.deployment import answers, day, deploy, hushtally, no_noise, write_config
from tests.support.invoking import invoke
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def put(folder, name, payload):
    path = folder / "in" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(payload)
    return path


def run(config, folder, days, **more):
    request = Request(inputs=[str(folder / "in")], until=day(days), **more)
    return batch.run(config, request, sampler=no_noise)


def cells(config, window, revision=0):
    with Ledger(config) as ledger:
        return ledger.release(("crashed", window, revision)).cells[0].tolist()


def read(outcome):
    return sorted(os.path.split(path)[1] for path in outcome.read_counts.windows_in_file)


def test_a_run_reads_only_what_it_needs_and_tells_late_from_counted(tmp_path):
    config = deploy(tmp_path)
    put(tmp_path, "a.pb", answers(day(0), 1))
    put(tmp_path, "b.tfrecord", to_record(answers(day(0), 1)) + to_record(answers(day(1), 0)))
    assert read(run(config, tmp_path, 1)) == ["a.pb", "b.tfrecord"]
    assert read(run(config, tmp_path, 1)) == []

    late = put(tmp_path, "c.pb", answers(day(0), 0, 0, 0))
    os.utime(late, (0, 0))  # as after `cp -p`
    second = run(config, tmp_path, 2)
    assert read(second) == ["b.tfrecord", "c.pb"]
    assert second.read_counts.rejected == {"late": 3}
    assert (cells(config, day(0)), cells(config, day(1))) == ([0, 2], [1, 0])


@pytest.mark.parametrize(
    "damage", [shutil.rmtree, lambda state: next(state.iterdir()).write_text("{")]
)
def test_losing_the_state_costs_only_time(tmp_path, damage):
    config = deploy(tmp_path)
    put(tmp_path, "a.pb", answers(day(0), 1))
    run(config, tmp_path, 1)
    damage(tmp_path / "state")
    put(tmp_path, "b.pb", answers(day(1), 0))
    late = put(tmp_path, "c.pb", answers(day(0), 0, 0))
    os.utime(late, (time.time() + 1,) * 2)
    outcome = run(config, tmp_path, 2)
    assert read(outcome) == ["a.pb", "b.pb", "c.pb"]
    assert (outcome.released, outcome.read_counts.rejected) == ([("crashed", day(1))], {"late": 2})


def test_retention_removes_only_settled_old_reports_and_then_refuses_a_revision(tmp_path):
    config = replace(deploy(tmp_path), retention=int(time.time()) - day(2) - DAY // 2)
    for number in range(4):
        put(tmp_path, f"{number}.pb", answers(day(number), 1, 9))
    put(tmp_path, "notes.txt", b"not ours")

    def left():
        return sorted(path.name for path in (tmp_path / "in").iterdir())

    run(config, tmp_path, 1)
    assert left() == ["1.pb", "2.pb", "3.pb", "notes.txt"]  # 1 is old, but not released
    kept = list((tmp_path / "rejected").iterdir())
    assert kept
    for path in kept:
        os.utime(path, (day(0), day(0)))
    run(config, tmp_path, 4)
    assert left() == ["2.pb", "3.pb", "notes.txt"]  # 2 is released, but not old
    assert not list((tmp_path / "rejected").iterdir())
    with pytest.raises(InputError, match="lost reports to retention"):
        run(config, tmp_path, 4, since=day(1), revision=1)
    run(config, tmp_path, 4, since=day(2), revision=1)
    assert cells(config, day(2), revision=1) == [0, 1]


def test_prune_clears_an_archive_and_releases_nothing(tmp_path):
    config = deploy(tmp_path, top='archive = "in"')
    put(tmp_path, "0.pb", answers(day(0), 1))
    run(config, tmp_path, 1)
    put(tmp_path, "1.pb", answers(day(1), 1))
    invoke("prune", write_config(tmp_path, top='archive = "in"\nretention = "1d"'))
    assert [path.name for path in (tmp_path / "in").iterdir()] == ["1.pb"]
    assert len(list((tmp_path / "releases/crashed").iterdir())) == 2


def test_stream_stops_at_an_empty_window_from_before_init(tmp_path):
    deploy(tmp_path)
    put(tmp_path, "a.pb", answers(day(0), 1))
    done = hushtally("stream", tmp_path / "hushtally.toml", tmp_path / "in", timeout=120)
    assert (done.returncode, "--allow-empty" in done.stderr) == (1, True)
    assert not (tmp_path / "releases").exists()


def test_stream_follows_a_folder_past_unfinished_files_and_empty_windows(tmp_path):
    start = int(time.time()) + 1
    path = write_config(tmp_path, budget="epsilon = 1_000_000_000")
    text = path.read_text().replace("2026-01-01T00:00:00Z", format_time(start))
    path.write_text(
        text.replace('"1d"', '"1s"').replace('"6h"', '"0s"').replace("0.1", "1_000_000")
    )
    config = load_config(path)
    Ledger.create(config)
    put(tmp_path, "whole.pb", answers(start, 1, 1))
    put(tmp_path, "cut.tfrecord", to_record(answers(start, 0))[:-3])
    put(tmp_path, "copying.pb.part", answers(start, 0))
    command = [sys.executable, "-m", "hushtally", "stream", path, tmp_path / "in"]
    with subprocess.Popen(command) as process:
        try:
            third = tmp_path / "releases/crashed" / f"{compact_time(start + 2)}.json"
            wait_for(lambda: process.poll() is not None or third.exists(), "three windows")
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert [cells(config, start + n) for n in range(3)] == [[0, 2], [0, 0], [0, 0]]


def test_stream_takes_up_a_changed_configuration_and_outlasts_a_broken_one(
    tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr("hushtally.pipelines.follow._RETRY_SECONDS", 0.1)
    site = Site(tmp_path, days=2, top='complete_through = "COMPLETE"', budget="epsilon = 0.1")
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.pb").write_bytes(answers(day(1), 1))
    request = Request(inputs=[str(site.incoming), str(tmp_path / "more")], until=LATEST, live=True)
    stopping, complete = threading.Event(), str(tmp_path / "COMPLETE")
    storage.write(complete, b"2026-01-02T06:00:00Z")
    load = partial(load_config, site.config_path)
    changed = site.config_path.read_text().replace("0.1", "10", 1).replace("0.1", "0.05")
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(stopping.set)
        stream = pool.submit(follow, load, request, split_arguments([])[1], stopping)
        wait_for(lambda: stream.done() or list(tmp_path.glob("state/*.json")), "the first run")
        site.config_path.write_text("half = ")
        storage.write(complete, b"2026-01-03T06:00:00Z")
        wait_for(lambda: stream.done() or "not valid TOML" in caplog.text, "the complaint")
        storage.write(str(site.config_path), changed.encode())
        with Ledger(load()) as ledger:
            ledger.enroll(apply=True)
        second = tmp_path / "releases/crashed/20260102T000000Z.json"
        wait_for(lambda: stream.done() or second.exists(), "the second window")
    stream.result()
    assert site.spent() == 0.15


def test_stream_keeps_pace_with_a_collector_below_its_folder(tmp_path):
    site = Site(tmp_path, days=2)
    below = site.incoming.rename(tmp_path / "below")
    site.incoming.mkdir()
    below = below.rename(site.incoming / "below")
    (below / ".collector").mkdir()
    request, stopping = Request(inputs=[str(site.incoming)], until=LATEST), threading.Event()
    storage.write(str(below / "COMPLETE"), b"2026-01-02T06:00:00Z")
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(stopping.set)
        options = split_arguments([])[1]
        stream = pool.submit(follow, lambda: site.config, request, options, stopping)
        wait_for(lambda: stream.done() or list(tmp_path.glob("state/*.json")), "the first run")
        assert site.spent() == 0.1
        storage.write(str(below / "COMPLETE"), b"2026-01-03T06:00:00Z")
        wait_for(lambda: stream.done() or site.spent() == 0.2, "the second window")
        assert not stream.done(), stream.result()
    stream.result()
    assert site.spent() == 0.2
