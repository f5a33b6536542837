"""The collector's COMPLETE file under clocks that jump. Time is simulated, so hours are quick."""

import time

import pytest

from hushtally.base.times import DAY, format_time
from hushtally.collect.completion import CompleteFile
from hushtally.inputs.completeness import complete_time
from hushtally.privacy.ledger import Ledger
from tests.support.deployment import day, deploy

HOUR = 3600


class World:
    """A collector with daily windows and six hours' lateness. `error` is that of its clock."""

    def __init__(self, folder, monkeypatch):
        self.now, self.error, self.asleep = float(day(1)), 0, 0
        monkeypatch.setattr(time, "time", lambda: self.now + self.error)
        monkeypatch.setattr(time, "monotonic", lambda: self.now - self.asleep - day(0))
        self.config, self.path = deploy(folder), folder / "COMPLETE"

    def start(self):
        self.file = CompleteFile(str(self.path), self.config)

    def live(self, seconds):
        """Returns how far COMPLETE then lies behind the true time."""
        for _ in range(int(seconds) // 2):
            self.now += 2
            self.file.check_clocks()
            if self.now % 600 == 0 or seconds < 600:  # most writes would only slow the test
                self.file.advance(time.monotonic())
        return self.now - complete_time(str(self.path))


@pytest.fixture
def world(tmp_path, monkeypatch):
    return World(tmp_path, monkeypatch)


@pytest.mark.parametrize("error", [HOUR, 365 * DAY])
@pytest.mark.parametrize("when", ["running", "first start", "restart"])
def test_a_clock_that_is_ahead_for_a_while_never_reaches_the_file(world, when, error):
    if when != "first start":
        world.start()
        assert world.live(10) == 0
    world.error = error
    if when != "running":
        world.start()
    assert world.live(120) >= 0
    world.error = 0
    assert world.live(10) >= 0
    assert world.live(7 * HOUR) < 600


def test_a_suspend_is_a_stall(world):
    world.start()
    world.now, world.asleep = world.now + 2 * DAY, 2 * DAY
    assert world.live(6 * HOUR) == 2 * DAY + 6 * HOUR
    assert world.live(600) == 0


def test_a_jump_that_lasts_is_followed_and_taken_back_with_the_clock(world):
    world.start()
    world.error = 2 * HOUR
    assert world.live(7 * HOUR) == -2 * HOUR
    world.error = 0
    assert world.live(2) == 0


def test_a_jump_past_max_pause_waits_for_the_operator(world, caplog):
    world.start()
    world.error = 365 * DAY
    assert world.live(8 * HOUR) == 8 * HOUR
    assert "hushtally resume" in caplog.text
    with Ledger(world.config) as ledger:
        ledger.mark_active(int(time.time()))
    assert world.live(2 * HOUR) == -365 * DAY


def test_a_time_in_the_future_is_corrected_at_the_start(world):
    world.path.write_text(format_time(world.now + HOUR))
    world.start()
    assert world.live(2) == 0


def test_a_clock_that_falls_behind_makes_no_report_look_early(world):
    world.start()
    world.error = -365 * DAY
    assert world.live(2 * HOUR) >= 365 * DAY
    assert world.file.arrival_time() == world.now
    world.start()
    assert world.file.arrival_time() == day(1)
