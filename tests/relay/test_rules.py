"""Each test plays the party that a rule guards against."""

import logging
import math
import socket
import statistics

import pytest

from hushtally.base.times import DAY
from hushtally.config.cover import cover_mean
from hushtally.relay import deliveries, sealing
from hushtally.relay.cover import draw_cover
from hushtally.relay.folder import add_project
from hushtally.wire.relay_pb2 import Delivery, Terms
from tests.relay.parties import (
    CLOSE,
    OTHER_KEY,
    TAKEN,
    TINY,
    contents,
    counts,
    crowd,
    post,
    refused,
    terms,
)
from tests.support.deployment import START
from tests.support.relays import LocalRelay
from tests.support.waiting import wait_for


def stored(relay):
    return {each: each.read_bytes() for each in relay.folder.rglob("[!.]*") if each.is_file()}


def test_a_delivery_holds_the_posts_and_the_cover_and_exists_only_after_the_close(relay):
    assert relay.send_terms(terms()) == START
    assert [relay.post(post(cell)) for cell in (0, 2, 2)] == [TAKEN] * 3
    relay.move_to(CLOSE - 1)
    assert relay.post(post(0)) == TAKEN
    waiting = Delivery(state=Delivery.WAITING, crowd=crowd(), closed_through=CLOSE - 1)
    assert relay.delivery(crowd()) == waiting
    relay.as_operator("POST", "v1/delivery/0", crowd(), 404)
    relay.now = CLOSE
    assert relay.post(post(1)) == refused("no_crowd")
    delivery, pages = relay.fetch(crowd())
    assert counts(delivery, pages) == {("", 0): 2, ("", 2): 2}
    assert (delivery.outage_seconds, delivery.closed_through) == (0, 0)
    assert relay.send_terms(terms()) == START


def test_a_draw_has_the_stated_mean_and_sigma():
    drawn = draw_cover(4000, 20).tolist()  # each bound is over six standard errors away
    assert statistics.mean(drawn) == pytest.approx(201, abs=2)
    assert statistics.stdev(drawn) == pytest.approx(20, abs=1.5)


def test_less_cover_is_refused_and_small_draws_never_add_up(relay):
    sigmas = [0.90, 0.91, 0.92, 0.93]
    for sigma in [*sigmas, 0.93, 0.5]:
        relay.send_terms(terms(sigma=sigma))
        assert relay.post(post(0, sigma=1)) == refused("too_little_cover")
    relay.send_terms(terms(sigma=1))
    relay.send_terms(terms(sigma=TINY))
    assert relay.post(post(0, sigma=1)) == TAKEN
    relay.move_to(CLOSE)
    (cover,) = relay.delivery(crowd()).covers
    assert cover.mean == sum(map(cover_mean, [*sigmas, 1]))
    assert cover.variance == pytest.approx(sum(each**2 for each in [*sigmas, 1]))


def test_a_segment_that_is_added_with_less_cover_takes_no_envelope(relay):
    relay.send_terms(terms(sigma=1, segments=["a"]))
    relay.send_terms(terms(segments=["a", "b"]))
    assert relay.post(post(0, sigma=1, segment="b")) == refused("too_little_cover")
    assert relay.post(post(0, sigma=1, segment="a")) == TAKEN


def test_only_an_exact_match_is_taken_and_a_refusal_holds_back_no_other_part(relay):
    relay.send_terms(terms(envelopes_per_device=2))
    one = post(0).parts[0].envelopes[0]
    for reason, wrong in [
        ("no_crowd", post(0, 1, key=OTHER_KEY)),
        ("no_crowd", post(0, 1, fingerprint=8)),
        ("no_crowd", post(0, 1, window=START + DAY)),
        ("unknown_segment", post(0, 1, segment="a")),
        ("malformed", post(0)),
        ("malformed", post(envelopes=[one, one])),
        ("malformed", post(envelopes=[one, one[1:]])),
        ("malformed", post(0, 1, sigma=math.nan)),
    ]:
        assert relay.post(wrong) == refused(reason)
    more_cells = post(0, 1)
    more_cells.parts[0].cells = 4
    assert relay.post(more_cells) == refused("no_crowd")
    mixed = post(0, 1, metric="shell")
    mixed.parts.extend(post(1, 2).parts)
    assert relay.post(mixed) == {"taken": ["os"], "refused": {"shell": "no_crowd"}}
    relay.move_to(CLOSE)
    assert counts(*relay.fetch(crowd())) == {("", 1): 1, ("", 2): 1}


def test_a_retry_counts_once_even_if_its_segment_was_listed_meanwhile(relay):
    relay.send_terms(terms(segments=["a", "other"], other_segment="other"))
    retried = post(1, segment="b")
    assert relay.post(retried) == TAKEN
    relay.send_terms(terms(segments=["b", "a"], other_segment="a"))
    assert [relay.post(each) for each in (retried, post(2, segment="b"))] == [TAKEN] * 2
    assert relay.post(post(0, segment="c")) == TAKEN
    relay.move_to(CLOSE)
    assert counts(*relay.fetch(crowd())) == {("other", 1): 1, ("other", 0): 1, ("b", 2): 1}


def test_new_terms_do_not_move_a_close(relay):
    relay.send_terms(terms())
    relay.send_terms(terms(window=1, lateness=0, end=START + 1))
    relay.move_to(START + 100)
    assert relay.post(post(0)) == TAKEN
    relay.send_terms(terms(lateness=DAY))
    relay.move_to(CLOSE)
    assert relay.delivery(crowd()).state == Delivery.READY


def test_every_fetch_is_the_same_and_a_crowd_is_never_opened_again(relay, monkeypatch):
    monkeypatch.setattr(deliveries, "ENVELOPES_PER_PAGE", 16)
    relay.send_terms(terms(sigma=2))
    relay.move_to(CLOSE)
    first = relay.fetch(crowd())
    assert len(contents(*first)) > 16
    relay.stop()
    relay.start()
    longer = terms(sigma=3, lateness=100 * DAY, end=START + 1)
    relay.send_terms(longer)
    assert relay.post(post(0)) == refused("no_crowd")
    relay.move_to(CLOSE + 35 * DAY - 1)
    relay.relay.projects["app"].deliveries.delete_expired(relay.now)
    assert relay.fetch(crowd()) == first
    relay.move_to(CLOSE + 35 * DAY)
    wait_for(lambda: relay.delivery(crowd()).state == Delivery.DELETED)
    assert not (relay.folder / "projects/app/1.pages").exists()
    relay.send_terms(longer)
    assert relay.post(post(0)) == refused("no_crowd")


def test_a_window_that_was_said_never_to_have_opened_stays_so_when_the_clock_goes_back(relay):
    relay.send_terms(Terms())
    relay.move_to(CLOSE)
    never = Delivery(state=Delivery.NEVER_OPENED, crowd=crowd(), closed_through=CLOSE)
    assert relay.delivery(crowd()) == never
    relay.stop()
    relay.now = START
    relay.start()
    relay.send_terms(terms())
    assert relay.delivery(crowd()) == never


def test_sealing_is_the_same_work_whatever_was_drawn(relay, monkeypatch):
    sealed, seal = [], sealing.seal
    monkeypatch.setattr(sealing, "seal", lambda *given: sealed.append(given[0]) or seal(*given))
    relay.send_terms(terms(sigma=3, end=START + 1))
    relay.move_to(CLOSE)
    assert sorted(sealed) == [0] * 62 + [1] * 62 + [2] * 62


def test_an_address_is_limited_to_at_least_20_devices_and_is_kept_nowhere(relay, caplog):
    caplog.set_level(logging.DEBUG)
    address, first = "198.51.100.77", post(0)
    relay.send_terms(terms(devices_per_address=1))
    for each in [first, first, *(post(0) for _ in range(19)), first]:
        assert relay.post(each, address) == TAKEN
    assert relay.post(post(0), address) == refused("address_limit")
    assert relay.post(post(0), "198.51.100.78") == TAKEN
    assert relay.ask("POST", "v1/envelopes", b"\xff", {"X-Forwarded-For": address})[0] == 400
    relay.stop()
    everything = b"".join(stored(relay).values()) + caplog.text.encode()
    assert first.parts[0].envelopes[0] in everything
    assert address.encode() not in everything
    assert socket.inet_aton(address) not in everything


def test_once_closed_an_envelope_is_stored_only_in_its_sorted_delivery(relay):
    relay.send_terms(terms(end=START + 1))
    posts = [post(1) for _ in range(60)]
    assert all(relay.post(each) == TAKEN for each in posts)
    relay.move_to(CLOSE)
    relay.stop()
    files, sent = stored(relay), [each.parts[0].envelopes[0] for each in posts]
    assert [at.name for at, data in files.items() if any(e in data for e in sent)] == ["1.pages"]
    assert relay.folder.stat().st_mode & 0o777 == 0o700
    assert {at.name for at in files if at.stat().st_mode & 0o077} <= {"lock"}


@pytest.mark.parametrize("sigma", [TINY, 0.2])
def test_a_probed_limit_on_posts_shows_no_cover_and_marks_an_outage(tmp_path, sigma):
    with LocalRelay(tmp_path / "relay", START, disk_bytes=60 * 500) as relay:
        relay.send_terms(terms(sigma=sigma, end=START + 1))
        relay.move_to(START + DAY + 1)
        posts = [post(0) for _ in range(61)]
        answers = [relay.post(each) for each in [*posts, posts[0]]]
        assert answers == [TAKEN] * 60 + [refused("project_limit"), TAKEN]
        relay.move_to(CLOSE)
        assert relay.delivery(crowd()).outage_seconds == 60


def test_cover_is_charged_at_twice_its_mean_and_refused_terms_change_nothing(tmp_path):
    with LocalRelay(tmp_path / "relay", START, disk_bytes=200 * 500) as relay:
        for sigma in (0.8, 0.9, 1):  # 54, 60 and 66 envelopes
            relay.send_terms(terms(sigma=sigma))
        assert b"234 envelopes" in relay.as_operator(
            "PUT", "v1/terms", terms(sigma=0.8, metric="a"), 413
        )
        assert relay.post(post(0, metric="a"))["refused"] == {"a": "no_crowd"}
        assert relay.delivery(crowd()).state == Delivery.WAITING


def test_full_deliveries_stop_new_crowds_until_they_are_deleted(tmp_path):
    with LocalRelay(tmp_path / "relay", START, disk_bytes=12_000) as relay:
        small = {"cells": 1, "lateness": 0}
        relay.send_terms(terms(**small))
        relay.move_to(START + DAY)
        relay.move_to(START + 2 * DAY)
        assert b"fill its share" in relay.as_operator(
            "PUT", "v1/terms", terms(**small, metric="a"), 413
        )
        relay.move_to(START + 50 * DAY)
        wait_for(lambda: relay.relay.projects["app"].crowds.has_room_for_deliveries)
        relay.send_terms(terms(**small, metric="a"))


def test_a_token_opens_only_its_own_project(relay):
    relay.send_terms(terms())
    own, other = relay.token, add_project(relay.folder, "other")
    for relay.token in (other, "", own[:-1]):
        relay.as_operator("PUT", "v1/terms", terms(), 401)
        relay.as_operator("POST", "v1/delivery", crowd(), 401)
        relay.as_operator("POST", "v1/delivery/0", crowd(), 401)
    relay.project, relay.token = "other", other
    assert relay.delivery(crowd()).state == Delivery.NEVER_OPENED
    assert relay.post(post(0)) == refused("no_crowd")
    relay.stop()
    assert own.encode() not in b"".join(stored(relay).values())
