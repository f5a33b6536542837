"""The same transforms on a TestStream, whose timestamps are arrival times."""

import time
from itertools import permutations

import pytest

from hushtally import load_config
from hushtally.errors import InputError
from hushtally.privacy.ledger import Ledger
from hushtally.wire import Report
from tests.support.deployment import answers, day, deploy, write_config
from tests.support.devices import batch_of
from tests.support.streams import HOUR, close, play, rejected


def test_out_of_order_reports_and_empty_windows(tmp_path):
    cells = play(
        deploy(tmp_path),
        (day(1) + HOUR, answers(day(1), 0)),
        day(1) + 2 * HOUR,
        (day(1) + 3 * HOUR, answers(day(0), 1, 1)),
        (day(0) + HOUR, answers(day(0), 0)),
        close(2) + 1,
    )
    assert cells == {day(0): [1, 2], day(1): [1, 0], day(2): [0, 0]}
    assert len(list((tmp_path / "releases/crashed").iterdir())) == 6
    assert not rejected(tmp_path)


def test_late_reports_are_rejected_and_change_nothing(tmp_path):
    cells = play(
        deploy(tmp_path),
        (day(0), answers(day(0), 1)),
        (close(0), answers(day(0), 0)),
        close(0) + 1,
        (close(0) + 5, answers(day(0), 0, 0)),
        (day(0) + 5, answers(day(0), 0, 0, 0, 0)),  # behind the watermark
        close(1) + 1,
    )
    assert cells == {day(0): [0, 1], day(1): [0, 0]}
    assert rejected(tmp_path) == {"late": 7}


def test_a_redelivered_batch_counts_once(tmp_path):
    batch = answers(day(0), 1, batch_id=b"a")
    cells = play(
        deploy(tmp_path),
        (day(0), batch),
        day(1),
        (day(1) + 1, batch),
        (day(1) + 2, answers(day(0), 0, batch_id=b"a")),
        close(0) + 1,
    )
    assert cells == {day(0): [1, 1]}
    assert not rejected(tmp_path)


def test_a_copy_after_the_close_is_late(tmp_path):
    batch = answers(day(0), 1)
    events = (day(0), batch), close(0) + 1, (close(0) + 2, batch), close(1) + 1
    cells = play(deploy(tmp_path), *events)
    assert cells == {day(0): [0, 1], day(1): [0, 0]}
    assert rejected(tmp_path) == {"late": 1}  # a remembered copy would be dropped unseen


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_copies_on_both_sides_of_a_close_count_once_in_any_order(tmp_path, order):
    batch = answers(day(0), 1, batch_id=b"a") + answers(day(1), 0, batch_id=b"a")
    arrivals = (close(0) - 2, close(0) - 1, close(0))
    cells = play(deploy(tmp_path), *((arrivals[each], batch) for each in order), close(1) + 1)
    assert cells == {day(0): [0, 1], day(1): [1, 0]}


def test_equal_rejections_are_all_kept(tmp_path):
    invalid, late = answers(day(1), 7, batch_id=b""), answers(day(0), 1, batch_id=b"")
    play(deploy(tmp_path), close(0) + 1, *[(close(0) + 2, invalid), (day(0), late)] * 2)
    assert rejected(tmp_path) == {"index_out_of_range": 2, "late": 2}


def test_a_wrong_clock_closes_nothing(tmp_path):
    ahead = answers(day(30), 1, received=day(30))
    cells = play(
        deploy(tmp_path),
        (day(0), ahead),
        day(0) + 1,
        (day(0) + 2, answers(day(0), 0)),
        close(0) + 1,
    )
    assert cells == {day(0): [1, 0]}
    assert rejected(tmp_path) == {"time_ahead_of_arrival": 1}


def test_the_end_of_a_stream_releases_no_half_read_window(tmp_path):
    cells = play(
        deploy(tmp_path),
        (day(0), answers(day(0), 1)),
        close(0) + 1,
        (close(0) + 2, answers(day(1), 1)),
    )
    assert cells == {day(0): [0, 1]}


def test_earlier_windows_get_the_budget_when_many_close_at_once(tmp_path):
    config = deploy(tmp_path, budget="epsilon = 0.3")
    assert list(play(config, close(5) + 1)) == [day(0), day(1), day(2)]
    with Ledger(config) as ledger:
        assert [each.window for each in ledger.withheld("crashed")] == [day(3), day(4), day(5)]


def test_an_empty_window_that_nothing_vouches_for_stops_the_stream(tmp_path):
    config = deploy(tmp_path)
    with pytest.raises(InputError, match="2026-01-02"):
        play(config, (day(0), answers(day(0), 1)), close(1) + 1, vouched_after=day(9))
    with Ledger(config) as ledger:
        assert day(1) not in ledger.current_revisions("crashed")


def test_a_stream_has_the_generations_and_segments_that_each_window_has(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: day(0) + HOUR)
        deploy(tmp_path, more='segments = ["old", "other"]')
        more = """segments = ["other"]\nother_segment = "other"\n[[metrics.crashed.earlier]]
        mechanism = "randomized_response"\nvalues = ["a", "b", "c"]\nlocal_epsilon = 1
        end = 2026-01-02"""
        config = load_config(write_config(tmp_path, more=more))
        Ledger(config).enroll()
    earlier = config.metrics["crashed"].earlier[0].mechanism.fingerprint
    events = []
    for number in range(2):
        sent = [{"segment": "old"}, {"index": 1}, {"index": 2, "fingerprint": earlier}]
        batch = batch_of(Report(metric="crashed", time=day(number), **each) for each in sent)
        events += [(day(number) + HOUR, batch), day(number) + 2 * HOUR]
    assert play(config, *events, close(1)) == {day(0): [0, 1, 0, 0, 1], day(1): [1, 1]}
    assert rejected(tmp_path) == {"generation_ended": 1}
