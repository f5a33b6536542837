"""The server trusts nothing in a delivery."""

import json
import math
import socket
import threading
from pathlib import Path

import pytest

from hushtally.deliveries import link
from hushtally.errors import RelayError
from hushtally.wire.envelopes import ENVELOPES_PER_PAGE
from hushtally.wire.relay_pb2 import Cover, Delivery
from tests.support.deployment import START, day
from tests.support.invoking import invoke
from tests.support.scripted_relay import MEAN, TOKEN, RelayedSite


def test_copies_and_bad_envelopes_count_only_for_the_operator(tmp_path, script):
    site = RelayedSite(tmp_path, script.url, more='segments = ["a", "b"]\nother_segment = "b"')
    [(victim, _)] = site.sealed(START, [2])
    copies = [(victim, 0)] * ENVELOPES_PER_PAGE + [(victim, 1)] * 5
    bad = site.sealed(day(1), [0, 0]) + site.sealed(START, [3])
    honest = [*site.crowded(START, [0]), *site.crowded(START, [1], 1), *site.crowded(START, [1], 2)]
    site.offer(script, START, copies + bad + honest, ("a", "b", "unlisted"))
    outcome = site.run(1)

    release = site.release(START)
    assert release.cells.tolist() == [[1, 0, 1], [0, 2, 0]]
    assert release.cover_variance == (1, 2)
    dropped = {"repeated_envelope": len(copies) - 1, "bad_envelope": 2, "bad_cell": 1}
    assert outcome.read_counts.rejected == dropped
    kept = [e for f in Path(site.config.rejected).glob("*.json") for e in json.loads(f.read_text())]
    assert sum(each["count"] for each in kept) == sum(dropped.values())
    assert not any(reason in json.dumps(site.result(START)) for reason in dropped)
    invoke("inspect", site.path, *Path(site.config.rejected).glob("*.rejected"))
    invoke("replay", site.path, "--to", site.incoming)
    assert not any(site.incoming.glob("*.tfrecord"))


def _across_pages(envelopes):
    ordered = sorted(envelopes)
    return [*ordered, *[ordered[-1]] * (ENVELOPES_PER_PAGE - len(ordered)), ordered[0]]


def _cover(mean, variance):
    return {"covers": [Cover(mean=mean, variance=variance)]}


@pytest.mark.parametrize(
    ("lie", "message"),
    [
        ({"order": lambda each: sorted(each, reverse=True)}, "not in order"),
        ({"order": _across_pages}, "not in order"),
        ({"order": lambda each: [(e, 1) for e, _ in sorted(each)]}, "has no cover"),
        ({"order": lambda each: [(e[:-1], 0) for e, _ in sorted(each)]}, "wrong size"),
        ({"page_digests": [bytes(32)]}, "cut or altered"),
        ({"page_digests": []}, "fewer envelopes"),
        ({"page_digests": [bytes(32)] * 2000}, "not fetched.*expected_reports"),
        ({"segments": ("", "")}, "one cover for each"),
        ({"covers": []}, "one cover for each"),
        ({"crowd": None}, "did not answer about the window"),
        ({"state": 9, "closed_through": day(9)}, "did not answer about the window"),
        (_cover(40, 1), "fewer envelopes"),
        (_cover(MEAN, 0), "fit no sigma"),
        (_cover(500, 0.01), "fit no sigma"),
        (_cover(MEAN, math.nan), "fit no sigma"),
        (_cover(MEAN, math.inf), "fit no sigma"),
        (_cover(-MEAN, 1), "fit no sigma"),
    ],
)
def test_a_false_delivery_is_neither_kept_nor_charged(site, script, lie, message):
    site.offer(script, START, site.crowded(START, [0]), **lie)
    with pytest.raises(RelayError, match=message):
        site.run(2)
    assert site.charged() == site.kept() == []


@pytest.mark.parametrize(
    ("status", "message"),
    [(307, "redirects"), (404, "no such project"), (401, "refuses the token"), (500, "500")],
)
def test_a_refusal_is_explained_without_the_token(site, script, status, message):
    script.status = status
    for command in (["init", site.path], ["run", site.path, "--to", "2026-01-02"]):
        output = invoke(*command, exit_code=1).output
        assert message in output
        assert TOKEN not in output
    assert site.charged() == []


@pytest.mark.parametrize(
    ("status", "headers", "message"),
    [(307, {}, "redirects"), (200, {"Content-Encoding": "gzip"}, "compressed")],
)
def test_a_body_that_would_have_no_limit_is_not_read(site, script, status, headers, message):
    is_refused, was_awaited = threading.Event(), []
    script.status, script.headers = status, headers
    script.stall = lambda: was_awaited.append(not is_refused.wait(30))
    with pytest.raises(RelayError, match=message):
        link.RelayLink(site.config.relay("partner")).delivery(site.crowd(START))
    is_refused.set()
    assert not any(was_awaited)


def test_an_answer_that_trickles_in_is_given_up(site, monkeypatch):
    monkeypatch.setattr(link, "_ANSWER_SECONDS", 0.2)
    is_over = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nSlow: ")
            while not is_over.wait(0.01):
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        site.configure(url=f"http://127.0.0.1:{listener.getsockname()[1]}/app")
        threading.Thread(target=trickle, args=[listener], daemon=True).start()
        with pytest.raises(RelayError, match=r"too slowly|timed out"):
            link.RelayLink(site.config.relay("partner")).delivery(site.crowd(START))
        is_over.set()


def test_an_endless_page_is_cut_off(site, script):
    site.offer(script, START, site.crowded(START, [0]))
    script.pages[START] = [bytes(1 << 20)]
    with pytest.raises(RelayError, match="too long"):
        site.run(1)


@pytest.mark.parametrize("state", [Delivery.NEVER_OPENED, Delivery.DELETED, Delivery.WAITING])
def test_a_window_waits_until_the_relay_has_closed_it(site, script, state):
    script.deliveries[START] = Delivery(state=state, closed_through=day(1))
    site.offer(script, day(1), site.crowded(day(1), [0]))
    assert site.run(2, skip_missing=True).is_waiting
    assert site.charged() == []
