import asyncio
import http.client
import socket
import time
from urllib.parse import urlsplit

import pytest

from hushtally.collect import server
from hushtally.collect.live_config import LiveConfig
from hushtally.collect.routes import Rules
from hushtally.intake import aiohttp_internals
from hushtally.intake.cors import Origins
from hushtally.intake.overload import Overload
from tests.support.deployment import answers, write_config
from tests.support.running import Site

POST = b"POST /v1/reports HTTP/1.1\r\nHost: x\r\nUser-Agent: telltale\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


def sized(length, body=b""):
    return POST + b"Content-Length: %d\r\n\r\n" % length + body


def connect(site, request):
    connection = socket.create_connection(("127.0.0.1", site.port), timeout=60)
    connection.sendall(request)
    return site.enter_context(connection)


def answer_on(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    return answer.status, answer.read().decode()


def test_bad_requests_are_told_the_cause_harm_nobody_and_leave_no_trace(tmp_path):
    with Site(tmp_path) as site:
        collector = site.collect("--max-body", 1000, "--timeout", 1)
        assert site.url.startswith("http://127.0.0.1:")
        good = answers(site.start, 1, 1)
        whole = answers(site.start, 0)
        cases = [  # the request, whether the sender then hangs up, and the answer
            (sized(1001, b"x" * 1001), False, 413, "limit is 1000"),
            (sized(10**12), False, 413, "too large"),
            (CHUNKED + (b"200\r\n" + b"x" * 512 + b"\r\n") * 2, False, 413, "too large"),
            (sized(len(good) + 5, good), True, 400, "cut off"),
            (CHUNKED + b"%x\r\n%b\r\n" % (len(good), good), True, 400, "cut off"),
            (sized(len(good) - 3, good[:-3]), False, 400, "unparsable"),
            (sized(9, b'{"a": 12}'), False, 400, "unparsable"),
            (sized(0), False, 400, "no reports"),
            (sized(len(good), good[:5]), False, 408, "body was cut off or malformed, or took over"),
            (POST, False, 408, "headers took over 1 s"),
            (POST, True, 400, "headers were cut off"),
            (CHUNKED + b"zz\r\n", False, 400, "zz"),
            (POST + b"Content-Encoding: gzip\r\n\r\n", False, 415, "uncompressed"),
            (b"GET /v1/reports HTTP/1.1\r\nHost: x\r\n\r\n", False, 405, "POST"),
            (b"POST /other HTTP/1.1\r\nHost: x\r\n\r\n", False, 404, "/v1/reports"),
            (sized(len(whole), whole), True, 200, "stored"),
        ]
        kept = connect(site, HEALTH)
        assert answer_on(kept) == (200, "ok\n")
        idle, connections = connect(site, b""), []
        for request, hangs_up, _, _ in cases:
            connections.append(connect(site, request))
            if hangs_up:
                connections[-1].shutdown(socket.SHUT_WR)
            assert site.post(answers(site.start, 0), {"X-Forwarded-For": "telltale"}) == 200
        for connection, (request, _, status, cause) in zip(connections, cases, strict=True):
            got, text = answer_on(connection)
            assert (got, cause in text) == (status, True), (request, text)
            connection.close()
        assert idle.recv(1) == b""
        kept.sendall(HEALTH)  # it has been idle for longer than --timeout
        assert answer_on(kept) == (200, "ok\n")
        assert site.ask("GET", "/health") == (200, "ok")

        def traces():
            kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
            return kept.count(b"telltale"), kept.count(b"127.0.0.1")

        assert traces() == (0, 1)  # its own address, in "listening on"
        collector.stop()
        assert traces() == (0, 1)
        assert "unexpected" not in collector.log
        assert [report.index for report in site.reports()] == [0] * (len(cases) + 1)


class FaultySink:
    """Its background work is a device's, so the server stops when that is done."""

    problem = busy_since = complete_file = None

    def __init__(self, error):
        self.overload = Overload()
        self.error, self.answers = error, []

    def ready(self, url):
        self.port = urlsplit(url).port

    async def store(self, batch):
        if batch.reports[0].metric == "telltale":
            raise self.error(batch)

    async def run_in_background(self):
        for metric in ("telltale", "telltale", "crashed"):
            self.answers.append(await asyncio.to_thread(self.post, answers(0, 1, metric=metric)))

    def post(self, body):
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection:
            connection.sendall(sized(len(body), body))
            try:
                return answer_on(connection)
            except ConnectionError:
                return None

    def serve(self, folder):
        config = LiveConfig(write_config(folder), validates=False)
        rules = Rules(config=config, origins=Origins(), max_body=1000, timeout=60)
        asyncio.run(server.serve(self, "127.0.0.1", 0, rules, self.ready))


def assert_logged_once_without_the_request(caplog, *words):
    (logged,) = (each for each in caplog.records if each.levelname == "ERROR")
    assert logged.name.startswith("hushtally")  # the command line shows no others
    assert [word for word in words if word not in logged.message] == []
    assert "127.0.0.1" not in caplog.text
    assert "telltale" not in caplog.text


@pytest.mark.parametrize("error", [KeyError, TimeoutError, ConnectionError])
def test_a_bug_is_logged_without_the_request_and_answered_with_500(tmp_path, caplog, error):
    sink = FaultySink(error)
    sink.serve(tmp_path)
    failed = (500, "the collector failed; send the same bytes again later\n")
    assert sink.answers == [failed, failed, (200, "stored\n")]
    assert_logged_once_without_the_request(caplog, error.__name__, "in store")


@pytest.mark.parametrize("method", ["data_received", "set_request"])
def test_a_bug_outside_the_handler_is_logged_too(tmp_path, caplog, monkeypatch, method):
    def broken(connection, argument):
        raise KeyError(argument, connection.transport.get_extra_info("peername"))

    monkeypatch.setattr(aiohttp_internals.Connection, method, broken)
    sink = FaultySink(KeyError)
    sink.serve(tmp_path)
    assert {answer and answer[0] for answer in sink.answers} <= {None, 500}
    assert_logged_once_without_the_request(caplog, "KeyError", "in broken")


def test_a_body_is_invited_only_if_it_may_be_taken(tmp_path):
    with Site(tmp_path) as site:
        site.collect("--max-body", 1000)
        body, head = (
            answers(site.start, 1),
            POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n",
        )
        assert connect(site, head % 1001).recv(12) == b"HTTP/1.1 413"
        invited = connect(site, head % len(body))
        assert invited.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        invited.sendall(body)
        assert answer_on(invited) == (200, "stored\n")


def test_a_sender_that_trickles_its_headers_gains_no_time(tmp_path):
    with Site(tmp_path) as site:
        site.collect("--timeout", 0.3)
        connection = connect(site, POST + b"X-Slow: ")
        connection.settimeout(0.07)
        for _ in range(1000):
            try:
                connection.recv(1, socket.MSG_PEEK)
                break
            except TimeoutError:
                connection.sendall(b"x")
        else:
            pytest.fail("it was never cut off")
        assert answer_on(connection)[0] == 408


def test_batches_are_validated_deduplicated_merged_and_dated(tmp_path):
    with Site(tmp_path) as site:
        collector = site.collect()
        repeated, nameless = answers(site.start, 1), answers(site.start, 0, batch_id=b"")
        same_id = [answers(site.start, *each, batch_id=b"id") for each in ([0], [1])]
        partly_valid = answers(site.start, 1, 7, received=5)
        for batch in (repeated, repeated, nameless, nameless, *same_id, partly_valid):
            assert site.post(batch) == 200

        rival = site.launch("collect", "--to", site.incoming, "--port", 0)
        assert rival.child.wait(60) == 1
        assert "another collector holds the lock" in rival.log

        collector.stop()
        (merged,) = site.batches()
        assert sorted(report.index for report in merged.reports) == [0, 1, 1, 1]
        assert merged.id
        assert site.start <= merged.received <= time.time()
        (reasons,) = (tmp_path / "rejected").glob("*.json")
        assert "got 7" in reasons.read_text()
        assert "no_batch_id" in reasons.read_text()
