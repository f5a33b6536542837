import select
import socket
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest
import trustme

from hushtally.client.sender import Sender
from hushtally.config.load import load_config
from hushtally.errors import CapReachedError, DeliveryError, OutputError, UsageError
from hushtally.wire import ReportBatch
from tests.support.deployment import day, deploy, write_config
from tests.support.recording_server import Handler, serving
from tests.support.running import Site

WIDE = """
[metrics.wide]
mechanism = "count_mean_sketch"
rows = 16
columns = 16384
local_epsilon = 2
budget = "app"
release_epsilon = 1
max_reports_per_client = 200
"""


@pytest.fixture
def authority(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "trusted.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
    return authority


@pytest.fixture
def restart(tmp_path, monkeypatch):
    """A new Sender on the same queue, on a given day. The cap is two a day unless it is given."""

    def restart(url, on_day, cap=2, more="", local_epsilon=2, **options):
        path = write_config(tmp_path, more=f"max_reports_per_client = {cap}\n{more}")
        path.write_text(path.read_text().replace("l_epsilon = 2", f"l_epsilon = {local_epsilon}"))
        monkeypatch.setattr(time, "time", lambda: day(on_day) + 100)
        return Sender(load_config(path, candidates=False), url, tmp_path / "queue.db", **options)

    return restart


def record(sender, count, metric="crashed"):
    for _ in range(count):
        sender.record(metric, "yes")
    return sender


def times(server):
    return [[each.time for each in ReportBatch.FromString(body).reports] for body in server.bodies]


@pytest.mark.parametrize("failure", [None, 302, 400, 401, 403, 404, 408, 429, 500, 503])
def test_a_retry_is_the_same_bytes_and_later_reports_wait_unstamped(server, restart, failure):
    server.status = failure
    for on_day in (0, 5):
        with pytest.raises(DeliveryError, match=f"answered {failure}" if failure else "no answer"):
            record(restart(server.url, on_day), 1).flush()
    server.status = 200
    assert restart(server.url, 9).flush() == 2
    assert restart(server.url, 9).flush() == 0
    assert server.bodies[0] == server.bodies[1] == server.bodies[2]
    assert times(server) == [[day(0)]] * 3 + [[day(9)]]


def test_a_web_page_is_no_receipt(server, restart):
    server.page = b"<h1>Sign in to this network</h1>"
    with pytest.raises(DeliveryError, match="web page"):
        record(restart(server.url, 0), 1).flush()
    server.page = b""
    assert restart(server.url, 0).flush() == 1
    assert server.bodies[0] == server.bodies[1]


def test_later_batches_pass_one_that_the_collector_finds_too_large(restart, tmp_path):
    with Site(tmp_path) as site:
        (tmp_path / "ledger.db").unlink()
        deploy(tmp_path, more="max_reports_per_client = 15")
        collector = site.collect("--max-body", 200)
        with pytest.raises(DeliveryError, match="answered 404"):
            record(restart(site.url + "/wrong", 0, cap=15), 12).flush()
        with pytest.raises(DeliveryError, match=r"413 to 1 batch.* 3 other"):
            record(restart(site.url, 0, cap=15), 4).flush()
        collector.stop()
        assert [report.time for report in site.reports()] == [day(0)] * 3

        collector = site.collect()
        assert record(restart(site.url, 1, cap=15), 4).flush() == 2  # no longer in small batches
        assert restart(site.url, 1, cap=15).flush() == 0
        collector.stop()
        assert Counter(report.time for report in site.reports()) == {day(0): 15, day(1): 5}


def test_a_batch_that_stays_too_large_is_given_up_once_it_is_late(server, restart, caplog):
    server.max_body = 200
    record(restart(server.url, 0, cap=12), 12)
    for on_day in (0, 1):  # the window closes six hours into the second day
        with pytest.raises(DeliveryError, match="413"):
            restart(server.url, on_day, cap=12).flush()
    assert not caplog.text
    assert restart(server.url, 2, cap=12).flush() == 0
    assert "discarded 12 report(s)" in caplog.text
    record(restart(server.url, 3, cap=12), 12).flush()
    assert times(server) == [[day(3)]] * 12


def test_a_server_that_finds_everything_too_large_strands_one_report(server, restart):
    server.max_body = 0
    for _ in range(3):
        with pytest.raises(DeliveryError, match="413 to 1 batch"):
            record(restart(server.url, 0, cap=3), 1).flush()
    server.max_body = 1000
    assert restart(server.url, 4, cap=3).flush() == 2
    assert times(server) == [[day(0)], [day(4)] * 2]


@pytest.mark.parametrize("secure", [False, True])
def test_a_refusal_is_heard_though_the_body_was_not_read(restart, authority, monkeypatch, secure):
    connect = socket.create_connection

    def connect_with_a_small_buffer(*arguments):
        connection = connect(*arguments)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        return connection

    monkeypatch.setattr(socket, "create_connection", connect_with_a_small_buffer)
    with serving(authority.issue_cert("127.0.0.1") if secure else None) as server:
        server.max_body = 50_000
        with pytest.raises(
            DeliveryError, match=r"413 to 1 batch\(es\) of up to 2[56]\d{4} .* 1 oth"
        ):
            record(restart(server.url, 0, more=WIDE), 130, "wide").flush()


@pytest.mark.parametrize("first", ["record", "flush"])
@pytest.mark.parametrize(
    ("upgrade", "segment", "cause"),
    [({"local_epsilon": 1}, "", "have changed"), ({"more": 'segments = ["a"]'}, "a", "segments")],
)
def test_an_outdated_report_takes_neither_the_cap_nor_a_place(
    server, restart, caplog, first, upgrade, segment, cause
):
    record(restart(server.url, 0), 2)
    sender = restart(server.url, 0, max_waiting=2, **upgrade)
    if first == "flush":
        assert sender.flush() == 0
    sender.record("crashed", "no", segment=segment)
    assert sender.flush() == 1
    assert times(server) == [[day(0)]]
    (warning,) = caplog.messages
    assert "discarded 2 waiting" in warning
    assert cause in warning


def test_an_ended_metric_sends_only_what_was_stamped(server, restart, caplog):
    server.status = 503
    with pytest.raises(DeliveryError):
        record(restart(server.url, 0), 3).flush()
    server.status = 200
    sender = restart(server.url, 1, more="end = 2026-01-02T00:00:00Z")
    with pytest.raises(CapReachedError, match="ended"):
        sender.record("crashed", "no")
    assert sender.flush() == 1
    assert times(server) == [[day(0)] * 2] * 2
    assert caplog.messages == [
        "discarded 1 waiting report(s): crashed ended at 2026-01-02T00:00:00Z"
    ]


def test_reports_wait_through_an_unset_clock_and_a_program_without_their_metric(server, restart):
    assert record(restart(server.url, -20_000, more=WIDE), 1, "wide").flush() == 0
    assert restart(server.url, 0).flush() == 0
    assert restart(server.url, 1, more=WIDE).flush() == 1
    assert times(server) == [[day(1)]]


@pytest.mark.parametrize("fault", ["untrusted", "another name"])
def test_https_delivers_and_a_bad_certificate_stamps_nothing(restart, authority, fault):
    certificate = {
        "untrusted": trustme.CA().issue_cert("127.0.0.1"),
        "another name": authority.issue_cert("other.example"),
    }[fault]
    with serving(certificate) as impostor:
        sender = record(restart(impostor.url, 0), 2)
        with pytest.raises(DeliveryError, match=r"cannot connect.*CERTIFICATE_VERIFY_FAILED"):
            sender.flush()
    assert not impostor.bodies
    with serving(authority.issue_cert("127.0.0.1")) as server:
        assert restart(server.url, 1).flush() == 1
        assert record(restart(server.url, 0), 2).flush() == 1  # that day's cap is whole
    assert times(server) == [[day(1)] * 2, [day(0)] * 2]


def test_an_ipv6_address_gets_the_default_port(restart, monkeypatch):
    def refuse(address, *_):
        raise OSError(f"asked for {address}")

    monkeypatch.setattr(socket, "create_connection", refuse)
    with pytest.raises(DeliveryError, match=r"\('::1', 443\)"):
        record(restart("https://[::1]/v1/reports", 0), 1).flush()


def test_failing_to_connect_stamps_nothing(server, restart):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        offline = restart(f"http://127.0.0.1:{deaf.getsockname()[1]}", 0)
        offline.record("crashed", "yes")
        with pytest.raises(DeliveryError, match="cannot connect"):
            offline.flush()
    assert restart(server.url, 3).flush() == 1
    assert times(server) == [[day(3)]]


def test_what_exceeds_the_cap_waits_for_later_windows(server, restart):
    for _ in range(5):
        restart(server.url, 0).record("crashed", "no")
    assert [restart(server.url, on_day).flush() for on_day in (0, 0, 1, 2, 3)] == [1, 0, 1, 1, 0]
    assert times(server) == [[day(0)] * 2, [day(1)] * 2, [day(2)]]


def test_the_queue_is_bounded_and_private(server, restart, tmp_path):
    sender = restart(server.url, 0, max_waiting=1)
    sender.record("crashed", "no")
    with pytest.raises(CapReachedError, match="already waiting"):
        sender.record("crashed", "no")
    assert (tmp_path / "queue.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [
        "zeroed",
        "cut",
        "INSERT INTO stamped VALUES (1, x'ff')",
        "INSERT INTO waiting VALUES (9, 'm', x'ff')",
        "UPDATE client SET state = CAST(x'ff' AS TEXT)",
    ],
)
def test_a_damaged_queue_is_set_aside_and_its_window_is_full(server, restart, tmp_path, damage):
    path = tmp_path / "queue.db"
    assert record(restart(server.url, 0), 2).flush() == 1
    if damage in ("zeroed", "cut"):
        path.write_bytes(bytes(8192) if damage == "zeroed" else path.read_bytes()[:5000])
    else:
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(damage)
    damaged = path.read_bytes()
    assert restart(server.url, 0).flush() == 0
    assert record(restart(server.url, 0), 1).flush() == 0
    assert restart(server.url, 1).flush() == 1
    assert times(server) == [[day(0)] * 2, [day(1)]]
    (aside,) = tmp_path.glob("queue.db.*")
    assert aside.stat().st_mode & 0o077 == path.stat().st_mode & 0o077 == 0
    assert damage not in ("zeroed", "cut") or aside.read_bytes() == damaged


def test_a_locked_or_newer_queue_is_not_damaged(server, restart, tmp_path):
    sender = record(restart(server.url, 0, timeout=0.05), 1)
    with closing(sqlite3.connect(tmp_path / "queue.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        with pytest.raises(OutputError, match="try again later"):
            sender.flush()
        db.execute("""UPDATE client SET state = '{"format_version": 2}'""")
        db.commit()
    with pytest.raises(UsageError, match="upgrade"):
        sender.flush()
    assert not list(tmp_path.glob("queue.db.*"))


def test_a_tilde_is_the_home_folder_unless_a_queue_is_already_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    config = load_config(write_config(tmp_path))
    record(Sender(config, "http://127.0.0.1/", "~/q.db"), 1)
    (tmp_path / "home").rename(tmp_path / "~")
    record(Sender(config, "http://127.0.0.1/", "~/q.db"), 1)
    assert not (tmp_path / "home").exists()


class Proxy(Handler):
    def do_POST(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        super().do_POST()

    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [], 10)[0][0]).recv(1 << 16):
                other[ready].sendall(data)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("no_proxy", ["", "example.org, 127.0.0.1"])
def test_the_environments_proxy_is_used(restart, authority, monkeypatch, scheme, no_proxy):
    certificate = authority.issue_cert("127.0.0.1") if scheme == "https" else None
    with serving(certificate) as server, serving() as proxy:
        proxy.RequestHandlerClass, proxy.seen = Proxy, []
        monkeypatch.setenv(f"{scheme}_proxy", f"http://me:p%40ss@127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", no_proxy)
        assert record(restart(server.url, 0), 1).flush() == 1
    target = f"127.0.0.1:{server.server_port}" if certificate else server.url
    assert proxy.seen == ([] if no_proxy else [(target, "Basic bWU6cEBzcw==")])
    assert len((server if certificate or no_proxy else proxy).bodies) == 1


@pytest.mark.parametrize(
    "rest", ["", "localhost:port", "[::1", "localhost/é", "localhost/\x01", "a..b", "a:secret@b"]
)
@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_bad_url_is_refused_at_once(restart, scheme, rest):
    with pytest.raises(UsageError, match="a collector's URL"):
        restart(scheme + rest, 0)


def metric_table(name, mechanism, settings):
    common = 'budget = "app"\nrelease_epsilon = 1\nmax_reports_per_client = 2'
    return f'[metrics.{name}]\nmechanism = "{mechanism}"\n{settings}\n{common}\n'


def test_reports_that_identify_the_device_travel_apart(server, restart):
    bloom = "bits = 8\nhashes = 1\np = 0.25\nq = 0.75\n"
    metrics = {
        "cohort": ("rappor", bloom + "f = 0\ncohorts = 4"),
        "fresh": ("rappor", bloom + "f = 0\ncohorts = 1"),
        "permanent": ("rappor", bloom + "f = 0.5\ncohorts = 1"),
        "mean": ("one_bit_mean", "local_epsilon = 1\nmaximum = 10"),
        "hashed": ("local_hashing", "local_epsilon = 1"),
        "histogram": ("d_bit_flip", "local_epsilon = 1\nbuckets = 4\nd = 2"),
    }
    sender = restart(server.url, 0, more="".join(metric_table(k, *v) for k, v in metrics.items()))
    for name in [*metrics] * 2:
        sender.record(name, "1")
    # The server closes each connection after one request.
    assert sender.flush() == 5
    batches = [ReportBatch.FromString(body).reports for body in server.bodies]
    assert [[report.metric for report in batch] for batch in batches] == [
        ["cohort"] * 2,
        ["fresh", "hashed"] * 2,
        ["permanent"] * 2,
        ["mean"] * 2,
        ["histogram"] * 2,
    ]
