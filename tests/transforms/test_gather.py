"""When a shard of Gather emits its list. tests/cloud/test_prism.py runs it on an engine."""

import pytest
from apache_beam.utils.timestamp import Timestamp

from hushtally.config.load import load_config
from hushtally.transforms.gather import MAX_BYTES, Gather
from tests.support.deployment import day, write_config
from tests.support.stateful import Job

CLOSE = day(1) + 7


def just_before(seconds):
    return Timestamp(seconds - 1, 999_000)


def due(job):
    [timer] = job.timers.values()
    return timer.due


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Its last period ended at noon, and the next close is in the middle of a period."""
    monkeypatch.setattr("hushtally.transforms.gather.SHARDS", 1)
    config = load_config(write_config(tmp_path, more='lateness = "7s"'))
    job = Job(lambda items: items | Gather(config, len), runner="PortableRunner")
    job.send(b"first", day(0) + 43_199)
    job.advance(day(0) + 43_200)
    assert job.outputs.pop()[0] == [b"first"]
    return job


@pytest.mark.parametrize(
    ("arrival", "ends"),
    [
        pytest.param(day(0) + 43_200, day(0) + 43_230, id="the next period"),
        pytest.param(CLOSE - 1, CLOSE, id="a close ends a period"),
        pytest.param(day(5) + 40, day(5) + 60, id="after an idle time, not behind the watermark"),
        pytest.param(day(0), CLOSE, id="behind the watermark"),
        pytest.param(just_before(day(0) + 43_200), day(0) + 43_200, id="as the timer fired"),
    ],
)
def test_the_timer_holds_the_watermark_until_the_period_ends(job, arrival, ends):
    job.send(b"item", arrival)
    assert (job.outputs, due(job)) == ([], just_before(ends))
    job.advance(ends)
    assert (job.outputs, due(job)) == ([([b"item"], just_before(ends))], None)


def test_a_full_list_is_emitted_at_the_time_that_the_timer_holds(job):
    job.send(b"early", CLOSE - 1)
    assert job.outputs == []
    job.send(bytes(MAX_BYTES), CLOSE + 1)
    job.advance(CLOSE)
    [(full, timestamp)] = job.outputs
    assert (len(full), timestamp) == (2, just_before(CLOSE))
