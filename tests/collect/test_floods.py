import asyncio
import http.client
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, closing
from unittest.mock import Mock
from urllib.parse import urlsplit

import pytest
from aiohttp import StreamReader

from hushtally.base.open_files import room_for_connections
from hushtally.collect import merging
from hushtally.inputs.completeness import COLLECTOR_FOLDER
from hushtally.intake import capacity
from hushtally.intake.capacity import BusyError, Capacity
from hushtally.intake.overload import Overload
from hushtally.wire import Report, ReportBatch
from tests.collect.test_server import POST, answer_on, connect, sized
from tests.support.deployment import answers, day, deploy
from tests.support.running import Command, Site, with_few_files
from tests.support.waiting import wait_for


def answer_to(site, method, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)) as connection:
        connection.request(method, path, body, {"Origin": "https://app.example"})
        return connection.getresponse()


@pytest.mark.slow
def test_a_full_or_stalled_collector_says_so_and_recovers(tmp_path):
    with Site(tmp_path, top="enforce_cap = false") as site:
        collector = site.collect("--max-body", 4 << 20, "--timeout", 60)
        relayed = answers(site.start, *[1] * 70_000)
        assert answer_to(site, "GET", "/v1/reports").headers["Allow"] == "POST, OPTIONS"
        assert answer_to(site, "POST", "/health").headers["Allow"] == "GET, HEAD, OPTIONS"

        unfinished = sized(4 << 20, bytes((4 << 20) - 1))
        hogs = [connect(site, unfinished) for _ in range(capacity.MAX_HELD_BYTES >> 22)]
        hogs.append(connect(site, unfinished))
        assert answer_on(hogs[0])[0] == 408
        assert site.post(relayed) == site.post(answers(site.start, 0)) == 200
        for each in hogs:
            each.close()

        inbox = site.incoming / COLLECTOR_FOLDER / "inbox.db"
        with closing(sqlite3.connect(inbox)) as rival, ThreadPoolExecutor() as pool:
            rival.execute("BEGIN IMMEDIATE")
            held = pool.submit(site.post, last := answers(site.start, 0))
            wait_for(lambda: "stalled" in site.ask("GET", "/health")[1])
            health = answer_to(site, "GET", "/health")
            assert (health.status, health.headers["Retry-After"]) == (503, "5")
            assert health.headers["Access-Control-Expose-Headers"] == "Retry-After"
            rival.rollback()
            assert held.result() == 200 or site.post(last) == 200
        wait_for(lambda: site.ask("GET", "/health") == (200, "ok"))
        collector.stop()
        assert len(site.reports()) == 70_002


@pytest.mark.slow
@pytest.mark.parametrize("hard", [1024, 4096])
def test_devices_get_through_idle_trickling_and_stalled_connections(tmp_path, hard):
    assert room_for_connections() > 3000
    program = with_few_files(hard)
    with Site(tmp_path) as site:
        options = "--to", site.incoming, "--port", 0, "--timeout", 600
        collector = Command(tmp_path, "collect", site.path, *options, program=program)
        site.callback(collector.kill)
        site.port = urlsplit(collector.wait_to_say(r"listening on (\S+)\n")[1]).port
        for request in (b"", POST, sized(100, b"x")):
            for _ in range(1200):
                connect(site, request)
            assert site.post(answers(site.start, 1)) == 200
        site.path.write_text(site.path.read_text() + "\n")
        assert site.post(answers(site.start, 1)) == 200
        assert ("ulimit -n" in collector.log) == (hard == 1024)
        collector.stop()
        assert len(site.reports()) == 4
        assert "configuration" not in collector.log
        assert "Too many open files" not in collector.log


def body(*, is_whole=False):
    reader = StreamReader(Mock(), 1 << 16, loop=asyncio.get_running_loop())
    if is_whole:
        reader.feed_eof()
    return reader


def test_the_oldest_unfinished_upload_gives_way_and_a_whole_one_never_does():
    async def scenario():
        room, bodies = Capacity(Overload()), [body(is_whole=True), body(), body(), body()]
        with ExitStack() as stack:
            for each in bodies:
                stack.enter_context(room.holding(each))(capacity.MAX_HELD_BYTES // 3)
        return [each.exception() is not None for each in bodies]

    assert asyncio.run(scenario()) == [False, True, False, False]


def test_large_bodies_take_turns_and_small_ones_pass_them():
    async def scenario():
        room, large = Capacity(Overload()), capacity.MAX_PARSED_BYTES + 1
        for _ in range(2):  # the second round finds all the room given back
            async with AsyncExitStack() as stack:
                await stack.enter_async_context(room.parsing(large, 1))
                with pytest.raises(BusyError):
                    await stack.enter_async_context(room.parsing(capacity.SMALL_BYTES + 1, 0.01))
                for _ in range(capacity.MAX_SMALL_BATCHES):
                    stack.enter_context(room.small_batch())
                with pytest.raises(BusyError):
                    stack.enter_context(room.small_batch())
            with ExitStack() as stack:
                stack.enter_context(room.holding(body(is_whole=True)))(capacity.MAX_HELD_BYTES)
                with pytest.raises(BusyError):
                    stack.enter_context(room.holding(body()))(large)

    asyncio.run(scenario())


def test_merging_works_in_pieces_and_not_window_by_window(tmp_path, monkeypatch):
    monkeypatch.setattr("hushtally.wire.batches._PIECE_BYTES", 100_000)
    config, days = deploy(tmp_path), range(5000)
    reports = [Report(metric="crashed", time=day(each) + 7, index=each % 2) for each in days]
    payload = ReportBatch(reports=[*reports[::-1], Report()], received=day(5000))
    payloads = iter([payload.SerializeToString()] * 3)
    (merged,) = merging.merge(config, payloads, "name", (day(5000), day(5000)), [])
    assert sorted((each.time, each.index) for each in ReportBatch.FromString(merged).reports) == [
        (day(each), each % 2) for each in days for _ in range(3)
    ]
