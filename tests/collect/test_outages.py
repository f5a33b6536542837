"""From the collector's record of uptime to the mark on a result."""

import json
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from hushtally.base.times import DAY, format_time, parse_time
from hushtally.collect import heartbeat
from hushtally.collect.heartbeat import MOST_SPANS, Heartbeat
from hushtally.errors import InputError
from hushtally.inputs.uptime import read_outages, read_uptime
from hushtally.intake import capacity, overload
from hushtally.privacy.ledger import Ledger
from tests.collect.test_server import connect, sized
from tests.support.deployment import answers, day, deploy
from tests.support.exports import SQLite, export
from tests.support.running import Site
from tests.support.waiting import wait_for


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=day(0), error=0)
    clock.time, clock.monotonic = lambda: clock.now + clock.error, lambda: clock.now
    for module in (heartbeat, overload):
        monkeypatch.setattr(module, "time", clock)
    return clock


def collector(folder, *spans):
    (folder / ".collector").mkdir(parents=True)
    if spans:
        (folder / ".collector/uptime.json").write_text(json.dumps(spans))
    return str(folder)


def live(beats, config, clock, seconds, *, is_failing=False):
    for _ in range(seconds):
        clock.now += 1
        beats.beat(config, is_failing=is_failing)


def test_each_kind_of_outage_leaves_a_gap(tmp_path, clock):
    config, folder = deploy(tmp_path), collector(tmp_path / "in")
    beats = Heartbeat(folder, f"{folder}/COMPLETE")
    live(beats, config, clock, 21)
    clock.now += 79  # killed
    beats = Heartbeat(folder, f"{folder}/COMPLETE")
    live(beats, config, clock, 10)
    clock.now += 89  # stalled
    live(beats, config, clock, 11)
    live(beats, config, clock, 30, is_failing=True)
    live(beats, config, clock, 10)
    beats.note_failure()
    live(beats, config, clock, 14)
    spans = [(start - day(0), end - day(0)) for start, end in read_uptime(folder)]
    assert spans == [(0, 21), (100, 110), (200, 210), (240, 250), (254, 264)]


@pytest.mark.parametrize("error", [-DAY, DAY])
def test_a_wrong_clock_marks_only_the_time_for_which_it_was_wrong(tmp_path, clock, error):
    config, folder = deploy(tmp_path), collector(tmp_path / "in", (0, day(0)))
    beats = Heartbeat(folder, f"{folder}/COMPLETE")
    for clock.error in (0, error, 0):
        live(beats, config, clock, 100)
    outages = read_outages([folder], 0)
    assert [outages.seconds_in(day(0) + at, 100) for at in (-100, 0, 100)] == [0, 0, 100]


def test_a_folder_without_a_record_was_served_up_to_its_complete_file(tmp_path, clock):
    folder = collector(tmp_path)
    assert read_outages([folder], 0).seconds_in(day(-1), DAY) == 0
    (tmp_path / "COMPLETE").write_text(format_time(day(0) - 600))
    Heartbeat(folder, f"{folder}/COMPLETE")
    outages = read_outages([folder], 0)
    assert [outages.seconds_in(day(each), DAY) for each in (-2, -1)] == [0, 600]


def test_the_record_stays_small_and_obeys_retention(tmp_path, clock):
    config = deploy(tmp_path, top='retention = "30d"')
    spans = [(day(0) + 200 * each, day(0) + 200 * each + 100) for each in range(2 * MOST_SPANS)]
    folder, clock.now = collector(tmp_path / "in", *spans), day(40)
    beats = Heartbeat(folder, f"{folder}/COMPLETE")
    assert len(read_uptime(folder)) == MOST_SPANS
    assert set(read_uptime(folder)[:-1]) < set(spans)
    with Ledger(config) as ledger:
        ledger.mark_pruned({"crashed": day(10)})
    live(beats, config, clock, 1)
    assert read_uptime(folder) == [(0, day(10)), (day(40), day(40) + 1)]


def test_a_window_gets_the_union_of_its_collectors_outages_rounded_up(tmp_path):
    first = collector(tmp_path / "a", (day(1) + 600, day(2)), (day(2) + 100, day(4)))
    later = collector(tmp_path / "b", (day(2) - 9, day(2) + 50), (day(2) + 121, day(5)))
    outages = read_outages([first, later], vouched_after=day(0))
    marks = [outages.seconds_in(day(each), DAY) for each in range(-1, 7)]
    assert marks == [0, DAY, 600, 180, 0, 0, DAY, DAY]


def test_a_damaged_record_stops_a_run_and_not_the_collector(tmp_path, clock):
    folder = collector(tmp_path, "damaged")
    with pytest.raises(InputError, match="is damaged"):
        read_outages([folder], 0)
    Heartbeat(folder, f"{folder}/COMPLETE")
    assert read_outages([folder], 0).seconds_in(day(-1), DAY) == DAY


def test_an_overload_is_recorded_only_if_it_lasts(clock):
    spell = overload.Overload()
    for _ in range(9):
        spell.note_dropped(waited=5)
        clock.now += 1
    assert spell.problem is None
    for _ in range(1000):
        spell.note_refusal()
    assert ("overloaded" in spell.problem, spell.is_lasting) == (True, False)
    clock.now += 2
    spell.note_dropped(waited=0.1)
    assert spell.is_lasting
    clock.now += 5
    assert (spell.problem, spell.is_lasting) == (None, False)


def marks_of(site):
    results = (json.loads(each.read_text()) for each in site.folder.glob("*/crashed/*.json"))
    return {parse_time(each["window_start"]): each["outage_seconds"] for each in results}


@pytest.mark.slow
def test_a_kill_and_an_overload_mark_their_windows_in_the_result_and_the_export(tmp_path):
    with Site(tmp_path, window="2s", lateness="1s", top="enforce_cap = false") as site:
        site.collect().kill()
        killed = time.time()
        time.sleep(8)
        restarted = time.time()
        running = site.collect("--timeout", 1)
        assert site.post(answers(int(time.time()), 1)) == 200
        wait_for(lambda: site.complete_through() > restarted + 8)

        def refuses():
            large = answers(int(time.time()), *[1] * (capacity.MAX_PARSED_BYTES // 30))
            for _ in range(12):
                connect(site, sized(len(large), large))
            return "overloaded" in running.log

        with closing(sqlite3.connect(site.incoming / ".collector/inbox.db")) as rival:
            rival.execute("BEGIN IMMEDIATE")
            wait_for(lambda: refuses() or time.sleep(1))
        overloaded = time.time()
        wait_for(lambda: "overloaded" in site.ask("GET", "/health")[1])
        wait_for(lambda: site.complete_through() > overloaded + 4)
        running.stop()
        run = site.launch("run", site.incoming, "--to", format_time(int(time.time())))
        assert run.child.wait(120) == 0, run.log
    marks = marks_of(site)
    down = [seconds for at, seconds in marks.items() if killed < at <= restarted - 3]
    assert (len(down) >= 2, set(down)) == (True, {2})
    assert 0 in [seconds for at, seconds in marks.items() if restarted < at < overloaded]
    assert marks[site.config.metrics["crashed"].windows.containing(int(overloaded) + 1)] == 2
    export(tmp_path, (target := SQLite(tmp_path / "out.db")).to)
    rows = target.everything()["windows"]
    assert {parse_time(each["window_start"]): each["outage_seconds"] for each in rows} == marks
