"""Kills, a full disk, down time and a wrong clock."""

import http.client
import os
import sqlite3
import threading
import time
from contextlib import closing, suppress

import numpy as np
import pytest

from hushtally.base.times import DAY
from hushtally.relay import crowds, deliveries, sealing
from hushtally.relay.folder import add_project
from hushtally.relay.posts import Arrival
from hushtally.relay.project import Project
from hushtally.relay.service import Relay
from hushtally.relay.store import Store
from hushtally.relay.terms import Limits
from hushtally.relay.uptime import Uptime
from hushtally.wire.relay_pb2 import Delivery
from tests.relay.parties import CLOSE, TAKEN, contents, counts, crowd, post, terms
from tests.support.deployment import START
from tests.support.relays import RelayProcess
from tests.support.waiting import wait_for

LIMITS = Limits(10**9)


class Stopped(BaseException):
    pass


def test_a_stop_after_any_commit_keeps_the_draw_and_the_post(tmp_path, monkeypatch):
    draws, transaction, left = [], Store.transaction, 0

    def draw(cells, sigma):
        draws.append(sigma)
        return np.array([9, 11, 14])

    def stopping(store):
        nonlocal left
        if (left := left - 1) == 0:
            raise Stopped
        return transaction(store)

    monkeypatch.setattr(crowds, "draw_cover", draw)
    monkeypatch.setattr(sealing, "_STEPS_PER_COMMIT", 25)
    monkeypatch.setattr(deliveries, "ENVELOPES_PER_PAGE", 20)
    monkeypatch.setattr(Store, "transaction", stopping)
    sent = post(1)
    for stop_at in range(1, 100):
        (folder := tmp_path / str(stop_at)).mkdir()
        draws.clear()
        left, stops = stop_at, 0
        while True:
            try:
                with closing(Project(folder, LIMITS, Uptime(folder))) as project:
                    project.crowds.set_terms(terms(sigma=1, end=START + 1), START)
                    project.posts.take([Arrival(sent, None)], START)
                    project.crowds.close_due(CLOSE)
                    while project.work():
                        pass
                    delivery = Delivery.FromString(project.deliveries.delivery(crowd(), CLOSE))
                    pages = [project.deliveries.page(crowd(), n) for n in range(2)]
                break
            except Stopped:
                stops += 1
        assert (counts(delivery, pages), draws) == ({("", 0): -2, ("", 1): 1, ("", 2): 3}, [1])
        if not stops:
            break
    assert 20 < stop_at < 99


@pytest.mark.slow
def test_kills_lose_no_acknowledged_envelope_and_change_no_delivery(tmp_path):
    acknowledged = []

    def keep_posting():
        with suppress(OSError, http.client.HTTPException):
            while relay.post(each := post(0, window=start)) == TAKEN:
                acknowledged.append(each.parts[0].envelopes[0])

    with RelayProcess(tmp_path / "relay") as relay:
        start = int(time.time())
        relay.send_terms(terms(start=start, end=start + 1, sigma=150))
        for kill in range(1, 4):
            (device := threading.Thread(target=keep_posting)).start()
            wait_for(lambda kill=kill: len(acknowledged) > 20 * kill)
            relay.stop()
            device.join()
            if kill == 3:  # in place of waiting for a day
                with closing(sqlite3.connect(relay.folder / "projects/app/crowds.db")) as db, db:
                    db.execute("UPDATE crowds SET closes = ?", [start])
            relay.start()
        first = relay.fetch(crowd(start))
        relay.stop()
        relay.start()
        assert relay.fetch(crowd(start)) == first
    assert set(acknowledged) <= contents(*first).keys()
    assert abs(counts(*first).get(("", 1), 0)) < 7 * 150
    assert "error" not in relay.log


def test_a_full_disk_answers_503_and_loses_nothing_that_was_acknowledged(relay):
    def allow_pages(most):
        with relay.relay.projects["app"].store.transaction() as db:
            db.execute(f"PRAGMA max_page_count = {most}")

    relay.send_terms(terms(devices_per_address=20, envelopes_per_device=3))
    assert relay.post(post(0, 0, 0)) == TAKEN
    allow_pages(1)
    taken, sender = 1, {"X-Forwarded-For": "198.51.100.1"}
    while True:
        body = post(0, 0, 0).SerializeToString()
        if relay.ask("POST", "v1/envelopes", body, sender)[0] != 200:
            break
        taken += 1
    for _ in range(25):  # none of these may use the address's allowance
        status, _, headers = relay.ask("POST", "v1/envelopes", body, sender)
        assert (status, headers["Retry-After"]) == (503, "5")
    assert relay.ask("GET", "/health")[0] == 503
    allow_pages(10**6)
    assert relay.post(post(1, 1, 1), "198.51.100.1") == TAKEN
    relay.move_to(CLOSE)
    assert counts(*relay.fetch(crowd())) == {("", 0): 3 * taken, ("", 1): 3}


def test_down_time_and_a_late_opening_are_outages(relay):
    relay.move_to(START + 600)
    relay.send_terms(terms())
    relay.move_to(START + 3600)
    relay.stop()
    relay.now += 7200
    relay.start()
    relay.move_to(CLOSE)
    assert relay.delivery(crowd()).outage_seconds == 7800


@pytest.mark.parametrize("while_running", [True, False])
def test_a_clock_that_jumps_closes_nothing_until_it_is_confirmed(
    tmp_path, monkeypatch, while_running
):
    def stage_after_a_tick():
        relay.uptime.beat(is_failing=False)
        project = relay.find("app")
        project.tick(relay.uptime.now())
        while project.work():
            pass
        return Delivery.FromString(project.deliveries.delivery(crowd(), relay.uptime.now())).state

    real, error = time.time, START - time.time()
    monkeypatch.setattr(time, "time", lambda: real() + error)
    monkeypatch.setattr("hushtally.intake.clock._ASK_SECONDS", 0)
    add_project(tmp_path, "app")
    with closing(relay := Relay(tmp_path, LIMITS)):
        relay.find("app").crowds.set_terms(terms(), START)
        assert stage_after_a_tick() == Delivery.WAITING
        error += 100 * DAY
        if while_running:
            assert stage_after_a_tick() == Delivery.WAITING
    with closing(relay := Relay(tmp_path, LIMITS)):
        assert stage_after_a_tick() == Delivery.WAITING
        assert "clock" in relay.problem
        (tmp_path / "clock-is-right").touch()
        os.utime(tmp_path / "clock-is-right", (time.time(), time.time()))
        assert (stage_after_a_tick(), relay.problem) == (Delivery.READY, None)
