"""The collector's COMPLETE file under clocks that jump. Time is simulated, so hours are quick."""

import time

import pytest

from hushtally.base.times import DAY, format_time
from hushtally.collect.completion import CompleteFile
from hushtally.inputs.completeness import complete_time
from hushtally.privacy.ledger import Ledger
from hushtally.runs.clock_check import resume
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

    def resume(self):
        with Ledger(self.config) as ledger:
            resume(ledger, int(time.time()), int(time.time()))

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


@pytest.mark.parametrize("error", [7 * HOUR, 365 * DAY, -7 * HOUR])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("ending", ["put right", "resume"])
def test_a_jump_holds_the_file_until_it_is_undone_or_confirmed(
    world, caplog, error, restarts, ending
):
    world.start()
    world.error = error
    world.live(2)
    assert "hushtally resume" in caplog.text
    world.now += 2 * HOUR
    if restarts:
        world.start()
    assert world.live(10) > 2 * HOUR
    assert world.file.clock.is_held
    if ending == "resume":
        world.resume()
    else:
        world.error = 0
    assert world.live(6 * HOUR + 1200) + world.error < 600
    world.start()
    assert not world.file.clock.is_held


def test_waiting_does_not_end_a_hold(world, monkeypatch):
    monkeypatch.setattr("hushtally.intake.clock._ASK_SECONDS", HOUR)
    world.start()
    world.error = DAY
    assert world.live(2 * DAY) == 2 * DAY


def test_a_clock_that_is_put_right_between_two_starts_needs_no_resume(world):
    world.start()
    world.error = DAY
    world.live(10)
    world.error = 0
    world.start()
    assert not world.file.clock.is_held


def test_a_short_suspend_is_a_stall(world):
    world.start()
    world.now, world.asleep = world.now + HOUR, HOUR
    assert world.live(6 * HOUR) == 7 * HOUR
    assert world.live(600) == 0


@pytest.mark.parametrize("is_first_start", [False, True])
def test_a_gap_at_the_start_is_an_outage_up_to_max_pause(world, is_first_start):
    if not is_first_start:
        world.start()
    world.now += 34 * DAY
    world.error = 2 * DAY
    for _ in range(2):
        world.start()
        assert world.live(10) > 34 * DAY
        assert world.file.clock.is_held
    world.error = 0
    assert world.live(6 * HOUR + 1200) < 600
    world.now += 36 * DAY
    world.start()
    assert world.file.clock.is_held
    world.resume()
    assert world.live(6 * HOUR + 1200) < 600


def test_a_time_in_the_future_is_corrected_at_the_start(world):
    world.path.write_text(format_time(world.now + HOUR))
    world.start()
    assert world.live(2) == 0


def test_a_clock_that_falls_behind_makes_no_report_look_early(world):
    world.start()
    world.error = -365 * DAY
    assert world.live(60) >= 365 * DAY
    assert world.file.arrival_time() == world.now
    world.start()
    assert world.file.arrival_time() >= day(1)
