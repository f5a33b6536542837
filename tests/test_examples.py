"""The clients in examples/devices, against a real collector."""

import http.server
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager

import pytest

from hushtally.config.load import load_config
from hushtally.wire import ReportBatch
from tests.support.deployment import ROOT
from tests.support.recording_server import serving

DEVICES = ROOT / "examples/devices"
needs_node = pytest.mark.skipif(
    not (shutil.which("node") or os.environ.get("CI")), reason="Node.js is not installed"
)
both_clients = pytest.mark.parametrize(
    "client", ["app.py", pytest.param("client.mjs", marks=needs_node)]
)


@pytest.fixture
def site(tmp_path):
    """A copy of the examples, with one window so long that no test can straddle its end."""
    site = shutil.copytree(DEVICES, tmp_path / "devices")
    edit(site / "hushtally.toml", 'window = "1d"', 'window = "20000d"')
    edit(site / "client.mjs", "WINDOW = 86400", "WINDOW = 20000 * 86400")
    return site


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def report(site, client, url, theme="dark", device="device"):
    program = "node" if client.endswith(".mjs") else sys.executable
    command = [program, site / client, url, site / device, theme]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    return done.stdout.strip() if done.returncode == 0 else done.stderr


@contextmanager
def collector(site):
    command = ["collect", site / "hushtally.toml", "--to", site / "incoming", "--port", "0"]
    with subprocess.Popen(
        [sys.executable, "-m", "hushtally", *command], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(line.split()[-1] for line in process.stderr if "listening on" in line)
        finally:
            process.terminate()
    assert process.returncode == 0


@contextmanager
def proxy_that_loses_answers(url, bodies):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                url, bodies[-1]
            ).close()
            self.send_error(504)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1/reports"
        finally:
            server.shutdown()


def collected(site):
    """The valid reports. Each file is one TFRecord, with 12 bytes before it and 4 after."""
    assert not list(site.glob("rejected/**/*.json"))
    files = sorted(site.glob("incoming/*.tfrecord"))
    return [
        each for file in files for each in ReportBatch.FromString(file.read_bytes()[12:-4]).reports
    ]


@both_clients
@pytest.mark.slow
def test_a_report_counts_once_through_failures_and_restarts(site, client):
    bodies = []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert (
            "refused" in report(site, client, f"http://127.0.0.1:{deaf.getsockname()[1]}/").lower()
        )
    with collector(site) as url:
        with proxy_that_loses_answers(url, bodies) as proxy:
            assert "504" in report(site, client, proxy)
            assert "504" in report(site, client, proxy, "light")
        assert report(site, client, url) == "sent 1 batch(es)"
        assert report(site, client, url) == "sent 0 batch(es)"
    first, retry = bodies
    assert first == retry
    batch = ReportBatch.FromString(first)
    [sent], [kept] = batch.reports, collected(site)
    metric = load_config(site / "hushtally.toml").metric("theme")
    assert len(batch.id) == 16
    assert sent.fingerprint == metric.mechanism.fingerprint
    assert sent.time == kept.time == metric.windows.containing(int(time.time()))
    assert sent.index == kept.index


@needs_node
def test_the_node_client_randomizes_as_documented(site):
    source = (site / "client.mjs").read_text().partition("const [url,")[0]
    draw = "const n = [0, 0, 0, 0]; for (let i = 0; i < 1e5; i++) n[randomize(1)]++;"
    (site / "draw.mjs").write_text(source + draw + "console.log(...n);")
    counts = subprocess.check_output(["node", site / "draw.mjs"], text=True).split()
    # e^2 / (e^2 + 3) and 1 / (e^2 + 3), within seven standard errors.
    expected = [9626, 71123, 9626, 9626]
    assert list(map(int, counts)) == pytest.approx(expected, abs=1000)


@needs_node
def test_the_node_client_keeps_its_cap_through_a_clock_that_ran_ahead(site):
    (site / "ahead.cjs").write_text("const now = Date.now; Date.now = () => now() + 3e12;")
    with serving() as server:
        for sent in (1, 0):
            ahead = ["node", "-r", site / "ahead.cjs", site / "client.mjs", server.url]
            printed = subprocess.check_output([*ahead, site / "device", "dark"], text=True)
            assert printed.strip() == f"sent {sent} batch(es)"
            assert report(site, "client.mjs", server.url) == f"sent {sent} batch(es)"
