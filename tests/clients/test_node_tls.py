"""The TypeScript client in Node.js over TLS, directly and through a proxy."""

import os
import select
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from tests.clients.languages import built_driver
from tests.support.example_apps import write_starter
from tests.support.recording_server import serving

pytestmark = [pytest.mark.clients, pytest.mark.parametrize("flush", ["typescript"], indirect=True)]

APP = """
import { readFileSync } from "node:fs";
import { Telemetry } from "hushtally-client";
const [manifest, url, folder] = process.argv.slice(1);
const options = { maxWait: 30, backOff: false };
const telemetry = new Telemetry(readFileSync(manifest, "utf8"), url, folder, options);
await telemetry.enable();
console.log(await telemetry.flush());
"""
AUTHORITY = trustme.CA()


@pytest.fixture
def flush(request, tmp_path):
    """Runs an app with only these variables, and returns the number of reports delivered."""
    client = built_driver(request.param).parent
    write_starter(tmp_path)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")

    def run(url, trust=None, **variables):
        variables |= {"PATH": os.environ["PATH"]} | ({trust: tmp_path / "ca.pem"} if trust else {})
        arguments = [tmp_path / "manifest.json", url, tmp_path / "device"]
        command = ["node", "--input-type=module", "--eval", APP, *arguments]
        return int(subprocess.check_output(command, cwd=client, env=variables, timeout=60))

    return run


@contextmanager
def tunnelling_proxy(server, status=200):
    """Yields its address and the requests that it gets. Every tunnel leads to this server."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            requests.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_response(status)
            self.end_headers()
            with closing(socket.create_connection(server.server_address)) as far:
                other = {self.connection: far, far: self.connection}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{proxy.server_port}", requests
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("trust", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_only_a_trusted_certificate_gets_reports(flush, trust):
    with serving(AUTHORITY.issue_cert("127.0.0.1")) as server:
        assert flush(server.url) == 0
        assert flush(server.url.replace("127.0.0.1", "localhost"), trust) == 0
        assert server.bodies == []
        assert flush(server.url, trust) == 1


def test_https_goes_through_the_proxy(flush):
    with serving(AUTHORITY.issue_cert("localhost")) as server:
        url = server.url.replace("127.0.0.1", "localhost")
        with tunnelling_proxy(server, status=407) as (proxy, _):
            assert flush(url, "SSL_CERT_FILE", HTTPS_PROXY=proxy) == 0
        with tunnelling_proxy(server) as (proxy, requests):
            assert flush(url, "SSL_CERT_FILE", https_proxy=f"http://me:a%40b@{proxy}") == 1
    assert requests == [(f"localhost:{server.server_port}", "Basic bWU6YUBi")] * 2
