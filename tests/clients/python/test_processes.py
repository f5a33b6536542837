"""Threads, forks, signals and TLS."""

import os
import signal
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from hushtally_client import proxies
from hushtally_client.address import Address

from tests.support.deployment import ROOT
from tests.support.example_apps import silent_network
from tests.support.recording_server import serving

OPENING = """
import os, signal, sys
sys.path.insert(0, sys.argv.pop(1))
from hushtally_client import Telemetry
telemetry = Telemetry(*sys.argv[1:], max_wait=60, clock=lambda: 1767614400)
"""


def command_of(app, script, url):
    app.enabled()
    arguments = [ROOT / "clients/python", app.manifest, url, app.folder]
    return [sys.executable, "-S", "-W", "ignore", "-c", OPENING + script, *arguments]


def run(app, script):
    command = command_of(app, script, app.server.url)
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_threads_lose_no_sample_and_share_the_cap(app):
    telemetry = app.enabled()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: telemetry.sample("startup", 5), range(200)))
        telemetry.pending()
        assert '"seen": 200' in (app.folder / "hushtally-values.json").read_text()
        list(pool.map(lambda _: telemetry.flush(), range(16)))
    assert sorted(each.metric for each in app.reports()) == ["crashed", "startup"]


def test_children_forked_during_a_flush_work_and_share_the_cap(app):
    script = """
telemetry.flush_in_background()
children = []
for _ in range(12):
    if not (child := os.fork()):
        signal.alarm(100)
        import http.client, ssl
        telemetry.set("crashed", "yes")
        telemetry.flush()
        sys.exit(0)
    children.append(child)
print(*{os.waitpid(each, 0)[1] for each in children})
telemetry.flush()
"""
    assert run(app, script) == ["0"]
    assert len(app.crashes()) == 1


def test_a_signal_handler_may_record_in_the_middle_of_a_call(app):
    script = """
signals = []
def record(*_):
    signals.append(1)
    telemetry.sample("startup", 1)
    signal.setitimer(signal.ITIMER_REAL, 0.001 if len(signals) < 50 else 0)
signal.signal(signal.SIGALRM, record)
record()
calls = 0
while len(signals) < 50:
    telemetry.sample("startup", 2)
    calls += 1
print(calls + len(signals))
"""
    (total,) = run(app, script)
    assert f'"seen": {total}' in (app.folder / "hushtally-values.json").read_text()


def test_recording_imports_nothing_heavy_and_prints_nothing(app):
    script = """
telemetry.set("crashed", 3)
print(*sorted(sys.modules))
"""
    heavy = {"dataclasses", "hashlib", "http", "logging", "pathlib", "socket", "ssl", "typing"}
    assert set(run(app, script)) & heavy == set()


def test_ctrl_c_during_the_wait_at_exit_prints_nothing(app):
    script = """
from hushtally_client import attempt
signal.signal(signal.SIGINT, signal.default_int_handler)
wait = attempt.Attempt.wait
attempt.Attempt.wait = lambda self, *_: print("waiting", flush=True) or wait(self, 60)
telemetry.flush_in_background()
"""
    with silent_network(connects=True) as url:
        pipe = subprocess.PIPE
        with subprocess.Popen(command_of(app, script, url), stdout=pipe, stderr=pipe) as child:
            assert child.stdout.readline() == b"waiting\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60) == (b"", b"")


@pytest.mark.parametrize("is_trusted", [True, False])
@pytest.mark.parametrize("has_context", [True, False])
def test_the_certificate_is_checked(app, tmp_path, monkeypatch, has_context, is_trusted):
    authority = trustme.CA()
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem") if has_context else None
    if not has_context:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with serving(authority.issue_cert("127.0.0.1")) as server:
        app.server = server
        telemetry = app.enabled(ssl_context=context)
        telemetry.set("crashed", "yes")
        assert telemetry.flush() == len(server.bodies) == is_trusted
    assert telemetry.pending()["crashed"]["value"] == (None if is_trusted else "yes")


def test_a_context_that_does_not_verify_is_never_used(app):
    context = ssl.create_default_context()
    with serving(trustme.CA().issue_cert("127.0.0.1")) as app.server:
        telemetry = app.enabled(ssl_context=context)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        assert (telemetry.flush(), app.server.bodies) == (0, [])
        with pytest.raises(ValueError, match="must verify"):
            app.open(ssl_context=context)


def test_nothing_is_logged_under_the_lock_that_a_fork_waits_for(app):
    script = """
import logging
from hushtally_client import forking
class Handler(logging.Handler):
    def emit(self, record):
        print(forking.locking._is_owned())
logging.basicConfig(level="INFO", handlers=[Handler()])
os.remove(os.path.join(sys.argv[3], "hushtally-state.json"))
telemetry.flush()
"""
    assert run(app, script) == ["False"]


def test_a_flush_works_where_no_thread_can_start(app):
    script = """
import threading
def refuse(thread):
    raise RuntimeError("can't create new thread at interpreter shutdown")
threading.Thread.start = refuse
print(telemetry.flush())
"""
    assert run(app, script) == ["1"]


def test_a_proxy_of_another_kind_is_not_bypassed(app, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{app.server.server_port}")
    assert app.enabled().flush() == 0
    assert app.server.bodies == []


SCUTIL = """\
<dictionary> {
  ExceptionsList : <array> {
    0 : *.local
    1 : 169.254/16
  }
  ExcludeSimpleHostnames : 1
  HTTPEnable : 0
  HTTPSEnable : 1
  HTTPSPort : 3128
  HTTPSProxy : proxy.example
  __SCOPED__ : <dictionary> {
    en0 : <dictionary> {
      HTTPEnable : 1
    }
  }
}
"""


def test_on_macos_the_proxy_comes_from_a_command_which_is_safe_after_a_fork(monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(proxies, "_SCUTIL", ["echo", SCUTIL])
    assert proxies.proxy_for(Address("https://a.example")).netloc == "proxy.example:3128"
    for url in ("http://a.example", "https://a.LOCAL", "https://intranet"):
        assert proxies.proxy_for(Address(url)) is None
    monkeypatch.setattr(proxies, "_SCUTIL", ["false"])
    with pytest.raises(OSError, match="cannot read the system's proxy"):
        proxies.proxy_for(Address("https://a.example"))
    monkeypatch.setenv("https_proxy", "named.example:1")
    assert proxies.proxy_for(Address("https://a.example")).netloc == "named.example:1"
