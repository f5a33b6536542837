"""The shipped Caddyfiles in a real Caddy, in front of a real collector or relay."""

import http.client
import socket
import ssl
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.relay.parties import crowd, post, terms
from tests.support.deployment import ROOT, START, answers
from tests.support.recording_server import serving
from tests.support.relays import LocalRelay
from tests.support.running import Site
from tests.support.servers import ENGINES, Process, free_port

pytestmark = pytest.mark.engines

DEVICE = "127.9.8.7"  # also on loopback, and nothing else uses it


class Proxy:
    """Only the ports, the interface and the trust store differ from the shipped settings."""

    def __init__(self, folder, port, deployment):
        self.port = free_port()
        local = f"admin off\nskip_install_trust\ndefault_bind 127.0.0.1\nhttp_port {free_port()}"
        shipped = (ROOT / "deploy" / deployment / "Caddyfile").read_text()
        (folder / "Caddyfile").write_text(shipped.replace("admin off", local))
        environment = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(folder)) | {
            "HUSHTALLY_DOMAIN": f"localhost:{self.port}",
            "HUSHTALLY_COLLECTOR": f"127.0.0.1:{port}",
            "HUSHTALLY_RELAY": f"127.0.0.1:{port}",
        }
        self.process = Process(
            folder, "caddy", [ENGINES / "caddy/usr/bin/caddy", "run"], env=environment
        )
        self.process.wait_until(lambda: "certificate obtained" in self.process.log.read_text())
        authority = folder / "caddy/pki/authorities/local/root.crt"
        self._trust = ssl.create_default_context(cafile=authority)
        self.process.wait_until(self._answers)

    def _answers(self):
        try:
            return self.ask("GET", "/")
        except OSError:
            return False

    def ask(self, method, path, body=None, headers=None):
        connection = http.client.HTTPSConnection(
            "localhost", self.port, timeout=60, source_address=(DEVICE, 0), context=self._trust
        )
        with closing(connection):
            connection.request(method, path, body, headers or {})
            return connection.getresponse().status


@contextmanager
def proxy_to(folder, port, deployment="one-machine"):
    with ExitStack() as stack:
        proxy = Proxy(folder, port, deployment)
        stack.callback(proxy.process.kill)
        yield proxy


def test_it_passes_only_the_devices_routes_and_logs_no_address(tmp_path):
    with Site(tmp_path) as site:
        collector = site.collect()
        with proxy_to(tmp_path, site.port) as proxy:
            assert proxy.ask("POST", "/v1/reports", answers(site.start, 1)) == 200
            assert proxy.ask("GET", "/v1/ended") == 200
            assert proxy.ask("OPTIONS", "/v1/check") == 204
            assert proxy.ask("OPTIONS", "/v1/reports", headers={"Origin": "https://a.test"}) == 204
            assert {proxy.ask("GET", path) for path in ("/", "/health", "/metrics")} == {404}
            # By default, Caddy logs the address of a request that it cannot pass on.
            collector.stop()
            assert proxy.ask("POST", "/v1/reports", b"x") == 502
            with socket.create_connection(("127.0.0.1", proxy.port), 60, (DEVICE, 0)) as plain:
                plain.sendall(b"not TLS\r\n\r\n")
                plain.recv(100)
            proxy.process.child.terminate()
            proxy.process.child.wait()
        assert len(site.reports()) == 1
    files = [each for each in tmp_path.rglob("*") if each.is_file()]
    assert [each.name for each in files if DEVICE.encode() in each.read_bytes()] == []


def test_the_relays_passes_each_route_of_a_project_and_logs_no_address(tmp_path):
    relay = LocalRelay(tmp_path / "relay", START)
    token, named = {"Authorization": f"Bearer {relay.token}"}, crowd().SerializeToString()
    with relay, proxy_to(tmp_path, relay.port, "relay") as proxy:
        assert proxy.ask("PUT", "/app/v1/terms", terms().SerializeToString(), token) == 200
        assert proxy.ask("POST", "/app/v1/envelopes", post(0).SerializeToString()) == 200
        assert proxy.ask("GET", "/app/v1/ended") == 200
        assert proxy.ask("OPTIONS", "/app/v1/check") == 204
        relay.move_to(START + 10**6)
        for path in ("/app/v1/delivery", "/app/v1/delivery/0"):
            assert proxy.ask("POST", path, named, token) == 200
        assert proxy.ask("GET", "/health") == 404
        relay.stop()
        assert proxy.ask("POST", "/app/v1/envelopes", b"x") == 502
        proxy.process.child.terminate()
        proxy.process.child.wait()
    files = [each for each in tmp_path.rglob("*") if each.is_file()]
    assert [each.name for each in files if DEVICE.encode() in each.read_bytes()] == []


@pytest.mark.parametrize(
    ("deployment", "path"), [("one-machine", "/v1/reports"), ("relay", "/app/v1/envelopes")]
)
def test_it_forwards_the_true_address_and_nothing_else_that_identifies_a_device(
    tmp_path, deployment, path
):
    names = ("Cookie", "User-Agent", "Referer", "X-Real-Ip", "Forwarded", "X-Forwarded-For")
    marked = dict.fromkeys(names, "telltale")
    with serving() as server, proxy_to(tmp_path, server.server_port, deployment) as proxy:
        assert proxy.ask("POST", path, b"x", marked) == 200
    (headers,) = server.headers
    assert "telltale" not in headers
    assert f"X-Forwarded-For: {DEVICE}" in headers.splitlines()
    assert headers.count(DEVICE) == 1
