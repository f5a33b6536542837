"""From a device's post to the published result, through a real relay."""

import shutil
import time

import pytest

from hushtally.base.times import DAY, format_time
from hushtally.config.cover import configured_sigma
from hushtally.relay.folder import add_project
from hushtally.wire.relay_pb2 import Part, Post
from tests.support.deployment import START, day
from tests.support.invoking import invoke
from tests.support.relays import LocalRelay
from tests.support.running import Command
from tests.support.scripted_relay import RelayedSite
from tests.support.waiting import wait_for

DEVICES = 300


def post_zsh(site, relay, window):
    crowd, sigma = site.crowd(window), configured_sigma(site.config.metrics["shell"])
    for number, (envelope, _) in enumerate(site.sealed(window, [1] * DEVICES)):
        part = Part(metric="shell", fingerprint=crowd.fingerprint, window=window, cells=3)
        part.sigma, part.envelopes[:] = sigma, [envelope]
        post = Post(public_key=crowd.public_key, parts=[part])
        assert relay.post(post, f"10.0.{number // 200}.{number % 200}")["taken"] == ["shell"]


def check_counts(site, window):
    release = site.release(window)
    assert release.cover_variance == pytest.approx([release.noise_scale**2])
    assert release.cells[0] == pytest.approx([0, DEVICES, 0], abs=10 * release.noise_scale)


@pytest.mark.slow
def test_init_and_run_need_no_input_and_notice_a_relay_that_forgot(tmp_path):
    with LocalRelay(tmp_path / "relay", START) as relay:
        site = RelayedSite(tmp_path / "site", relay.url, token=relay.token)
        invoke("init", site.path)
        post_zsh(site, relay, START)
        relay.move_to(day(1))
        assert site.run(1).is_waiting
        relay.move_to(day(1) + DAY // 2)
        invoke("run", site.path, "--to", "now")
        assert site.charged() == [("shell", START)]
        assert site.release(START).outage_seconds == 0
        check_counts(site, START)

        relay.stop()
        assert "gave no whole answer" in invoke("run", site.path, "--to", "now", exit_code=1).output
        shutil.rmtree(relay.folder)
        token = add_project(relay.folder, "app")
        relay.now = day(2) + DAY // 2
        relay.start()
        assert "refuses the token" in invoke("run", site.path, "--to", "now", exit_code=1).output
        (site.folder / "token").write_text(token)
        assert "has forgotten" in invoke("run", site.path, "--to", "now", exit_code=1).output
        assert site.charged() == [("shell", START)]
        invoke("run", site.path, "--to", "2026-01-03", "--skip-missing")
        assert site.release(day(1)).outage_seconds == DAY


@pytest.mark.slow
def test_a_part_that_the_relay_lost_is_an_outage_even_if_no_terms_were_sent(tmp_path):
    with LocalRelay(tmp_path / "relay", START) as relay:
        site = RelayedSite(tmp_path / "site", relay.url, token=relay.token)
        invoke("init", site.path)
        relay.stop()
        shutil.rmtree(relay.folder / "projects" / "app")
        (site.folder / "token").write_text(add_project(relay.folder, "app"))
        relay.now = START + DAY // 2
        relay.start()
        site.run(0, until=1)  # nothing is due, so it only sends the terms
        relay.move_to(day(1) + DAY // 2)
        site.run(1, since=START, skip_missing=True, partial_relays=["partner"])
        assert site.kept()
        assert site.release(START).outage_seconds == DAY // 2


@pytest.mark.slow
def test_up_needs_no_collector(tmp_path):
    with LocalRelay(tmp_path / "relay", START) as relay:
        site = RelayedSite(tmp_path / "site", relay.url, token=relay.token)
        up = Command(tmp_path, "up", site.path, "--port=0", "--allow-empty")
        try:
            up.wait_to_say(f"Devices post to {relay.url}")
            up.wait_to_say("waits for its delivery")
            post_zsh(site, relay, START)
            relay.move_to(day(1) + DAY // 2)
            up.wait_to_say("released 1 window")
            up.stop()
        finally:
            up.kill()
    check_counts(site, START)
    assert "collect:" not in up.log


@pytest.mark.slow
def test_a_stream_sends_new_terms_between_windows(tmp_path, script):
    site = RelayedSite(tmp_path, script.url, start=format_time(int(time.time())))
    stream = Command(tmp_path, "stream", site.path)
    try:
        wait_for(lambda: script.terms, "the first terms")
        site.configure(top="max_reports_per_address = 50")
        wait_for(lambda: script.terms[-1].generations[0].devices_per_address == 50, "new terms")
        stream.stop()
    finally:
        stream.kill()
