"""What an operator's terms and posts may cost the partner, and what the limits show."""

import logging
from concurrent.futures import ThreadPoolExecutor

from hushtally.intake import addresses
from hushtally.relay import cover, crowds
from hushtally.relay.folder import add_project
from hushtally.wire.relay_pb2 import EndedGeneration, Terms
from tests.relay.parties import CLOSE, TAKEN, counts, crowd, post, refused, terms
from tests.support.waiting import wait_for


def test_long_lists_are_refused(relay):
    many = [str(each) for each in range(50_001)]
    for status, word, asked in [
        (413, b"generations", Terms(ended=[EndedGeneration(metric="a")] * 2001)),
        (413, b"generations", Terms(generations=[terms(end=0).generations[0]] * 2001)),
        (400, b"too long", Terms(ended=[EndedGeneration(metric="a" * 257)])),
        (413, b"draws", terms(segments=many)),
    ]:
        assert word in relay.as_operator("PUT", "v1/terms", asked, status)


def test_terms_whose_cover_cannot_be_sealed_in_time_are_refused(relay):
    # Each window needs 2 * 1,001 envelopes for each of 10 cells.
    too_short = terms(cells=10, sigma=100, window=5, lateness=0)
    assert b"4,004 envelopes of cover a second" in relay.as_operator(
        "PUT", "v1/terms", too_short, 413
    )


def test_draws_do_not_pile_up_over_many_terms(relay, monkeypatch):
    monkeypatch.setattr(crowds, "MAX_DRAWS", 3)
    relay.send_terms(terms(segments=["a", "b"]))
    for more in (terms(segments=["c", "d"]), terms(segments=["a"], sigma=1)):
        assert b"draws" in relay.as_operator("PUT", "v1/terms", more, 413)
    assert relay.post(post(0, segment="c")) == refused("unknown_segment")
    assert relay.post(post(0, segment="a")) == TAKEN


def test_the_least_sigma_is_drawn_like_any_other(relay):
    relay.send_terms(terms(sigma=5e-324))
    relay.move_to(CLOSE)
    assert counts(*relay.fetch(crowd())) == {}


def test_a_large_draw_takes_turns_at_the_sampler(monkeypatch):
    sizes, add_to = [], cover.ReleaseNoise.add_to
    monkeypatch.setattr(
        cover.ReleaseNoise, "add_to", lambda noise, to: sizes.append(len(to)) or add_to(noise, to)
    )
    assert cover.draw_cover(600, 0.01).tolist() == [2] * 600
    assert sizes == [256, 256, 88]


def test_posts_that_wait_for_a_busy_project_leave_room_for_another(relay):
    add_project(relay.folder, "busy")
    busy = relay.relay.find("busy")
    large = post(0, segment="x" * 900_000).SerializeToString()
    with ThreadPoolExecutor() as pool, busy.store.lock:
        waiting = pool.submit(relay.ask, "POST", "/busy/v1/envelopes", large)
        wait_for(lambda: busy._committing)
        assert relay.ask("POST", "v1/envelopes", large)[0] == 200
    assert waiting.result()[0] == 200


def test_when_addresses_are_forgotten_does_not_count_the_others(relay, monkeypatch):
    monkeypatch.setattr(addresses, "MAX_ENTRIES", 2000)
    project = relay.relay.find("app")
    table, sizes = project.posts._addresses, []
    with project.store.lock:
        for address in range(20_000):
            table.account(None, 1, address.to_bytes(4), 1000).add(1)
            before = table.size
            table.tidy()
            if table.size < before:
                sizes.append(before)
    assert len(set(sizes)) > 2
    assert max(sizes) <= 2001


def test_an_operator_cannot_fill_the_log(relay, caplog, monkeypatch):
    relay.send_terms(terms())
    with caplog.at_level(logging.ERROR):
        for most in (0, -1):  # each gives another sentence
            monkeypatch.setattr(crowds, "MAX_CROWDS", most)
            relay.move_to(CLOSE - 3600)
    assert caplog.text.count("cannot open its next windows") == 1
    assert "longer windows or fewer metrics" in caplog.text
