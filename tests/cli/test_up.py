"""`up` and `demo --live`, as real processes."""

import json
import os
import re
import signal
import socket
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hushtally_client import Telemetry

from hushtally.base.open_files import room_for_connections
from hushtally.config.load import load_config
from hushtally.ingest.report_files import write_batches
from hushtally.privacy.ledger import Ledger
from tests.support.deployment import answers, day, write_config
from tests.support.direct_http import fetch
from tests.support.invoking import invoke
from tests.support.running import Command, Site, batches_in, with_few_files
from tests.support.scraping import operator_url, report_counts
from tests.support.servers import listening
from tests.support.waiting import wait_for

URLS = r"Devices post to (\S+)\nThe live page is at (\S+)\n"


def children_of(command):
    return [
        int(each)
        for each in Path(f"/proc/{command.child.pid}/task/{command.child.pid}/children")
        .read_text()
        .split()
    ]


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@contextmanager
def running(folder, *arguments):
    command = Command(folder, *arguments)
    try:
        yield command
    finally:
        command.kill()


def test_it_needs_a_ledger_and_starts_nothing_without(tmp_path):
    assert "hushtally init" in invoke("up", write_config(tmp_path), exit_code=1).stderr
    assert [each.name for each in tmp_path.iterdir()] == ["hushtally.toml"]


def test_the_operator_port_is_not_the_pages(tmp_path):
    refused = invoke("up", write_config(tmp_path), "--operator-port", 8081, exit_code=2)
    assert "must differ from the page's port" in refused.stderr


@pytest.mark.slow
def test_a_new_users_report_is_kept_and_the_page_shows(tmp_path):
    config = tmp_path / "my.toml"
    for _ in range(2):
        invoke("init", config)
    manifest = invoke("manifest", config).stdout
    with running(tmp_path, "up", config, "--port", 0, "--operator-port", 0) as command:
        reports_url, page_url = command.wait_to_say(URLS).groups()
        telemetry = Telemetry(manifest, reports_url, tmp_path / "device", max_wait=60)
        telemetry.enable()
        telemetry.set("shell", "zsh")
        assert telemetry.flush() == 1  # the other metrics only begin their first period
        assert sum(report_counts(operator_url(command)).values()) == 1
        # The starter's first window ended before `init`, and is empty.
        command.wait_to_say("results begin with")
        assert fetch(page_url).count("The first result is due at") == 2 * 4
        assert re.findall(r"(\w+): The first result .* a window later", command.log) == [
            *("crashed", "features", "startup_ms")
        ]
        command.wait_to_say("received the first valid report of shell")
        assert not re.search("(?i)error|warning|reject|X-Forwarded-For", command.log)
        children = children_of(command)
        command.child.send_signal(signal.SIGINT)
        assert command.child.wait(120) == 0, command.log
    assert (len(children), list(filter(is_alive, children))) == (3, [])
    assert sum(len(each.reports) for each in batches_in(tmp_path / "incoming")) == 1
    with Ledger(load_config(config)) as ledger:
        assert ledger.current_revisions("crashed") == {}


@pytest.mark.slow
@pytest.mark.parametrize("has_history", [False, True])
def test_stream_passes_over_the_time_before_init_only_if_it_has_no_report(tmp_path, has_history):
    config, folder = write_config(tmp_path), tmp_path / "in"
    Ledger.create(load_config(config))
    with running(tmp_path, "collect", config, "--to", folder, "--port", 0) as collector:
        collector.wait_to_say("listening on")
        if has_history:
            write_batches(str(folder / "old.tfrecord"), [answers(day(0), 1, 1, received=day(0))])
        with running(tmp_path, "stream", config, folder) as stream:
            stream.wait_to_say("pass --allow-empty" if has_history else "results begin with")


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["up", "collect"])
def test_nothing_outlives_a_process_that_is_killed(tmp_path, victim):
    with Site(tmp_path) as site:
        command = site.launch("up", "--port", 0)
        ports = [urlsplit(each).port for each in command.wait_to_say(URLS).groups()]
        children = children_of(command)
        os.kill(command.child.pid if victim == "up" else children[0], signal.SIGKILL)
        status = command.child.wait(120)
        wait_for(lambda: not any(map(is_alive, children)), "the children to end")
    assert not any(map(listening, ports))
    if victim == "collect":
        assert status == 1
        assert "`collect` was killed by signal 9" in command.log


@pytest.mark.slow
def test_collecting_outlives_the_page_and_the_releases(tmp_path):
    with Site(tmp_path) as site:
        command = site.launch("up", "--port", 0)
        port = urlsplit(command.wait_to_say(URLS)[1]).port
        collector, *others = children_of(command)
        for each in others:
            os.kill(each, signal.SIGKILL)
        for verb in ("serve", "stream"):
            command.wait_to_say(f"`{verb}` was killed by signal 9.*The rest keeps running")
        wait_for(lambda: sum(map(is_alive, children_of(command))) == 3, "both to start again")
        assert is_alive(collector)
        assert listening(port)


@pytest.mark.slow
def test_off_loopback_without_a_password_it_collects_and_releases_without_a_page(tmp_path):
    with Site(tmp_path) as site:
        command = site.launch("up", "--port", 0, "--serve-host", "0.0.0.0")
        command.wait_to_say(r"post to \S+\nThere is no page: .*`serve_password`.*--public")
        # A process that has only just started has no command line yet.
        lines = [wait_for(Path(f"/proc/{each}/cmdline").read_text) for each in children_of(command)]
        assert [each.split("\0")[4] for each in lines] == ["collect", "stream"]
        command.stop()


@pytest.mark.slow
def test_a_port_in_use_stops_everything_with_its_cause(tmp_path):
    with Site(tmp_path) as site, closing(socket.create_server(("127.0.0.1", 0))) as taken:
        command = site.launch("up", "--port", 0, "--serve-port", taken.getsockname()[1])
        assert command.child.wait(120) == 2
    assert "cannot listen on" in command.log


@pytest.mark.slow
def test_the_live_demo_shows_its_spike(tmp_path):
    with running(tmp_path, "demo", "--live", tmp_path / "demo") as command:
        page_url = command.wait_to_say(r"live page in a browser: (\S+)\n")[1].rstrip("/")

        def has_found_it():
            assert command.child.poll() is None, command.log
            changes = json.loads(fetch(f"{page_url}/v1/changes?metric=crashed"))
            return any((each["segment"], each["value"]) == ("1.5", "yes") for each in changes)

        wait_for(has_found_it, "the spike", 400)
        assert "startup_ms" in fetch(page_url)
        command.stop()


@pytest.mark.slow
def test_idle_connections_to_the_page_stop_neither_it_nor_the_collector(tmp_path):
    assert room_for_connections() > 3000
    with Site(tmp_path) as site:
        command = Command(tmp_path, "up", site.path, "--port", 0, program=with_few_files(1024))
        site.callback(command.kill)
        reports_url, page_url = command.wait_to_say(URLS).groups()
        site.port = urlsplit(reports_url).port
        for _ in range(1200):
            site.enter_context(socket.create_connection(("127.0.0.1", urlsplit(page_url).port)))
        assert site.post(answers(site.start, 1)) == 200
        time.sleep(1)  # the page trims its connections ten times a second
        assert "<html" in fetch(page_url)
        command.stop()
    assert "Traceback" not in command.log
