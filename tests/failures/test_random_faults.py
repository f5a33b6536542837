"""Devices post while a collector and a stream meet bursts of random faults.

FAULTS and FAULT_SEED choose a longer or another run, and `pytest -s` prints its figures.
"""

import http.client
import os
import random
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, suppress
from itertools import cycle

import pytest

from hushtally.base.times import format_time, parse_time
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from tests.failures.faults import Deployment
from tests.support.deployment import answers
from tests.support.waiting import wait_for

FAULTS, SEED = int(os.environ.get("FAULTS", 30)), int(os.environ.get("FAULT_SEED", 1))
KINDS = (
    "kill stall full_disk moved_folder moved_file deleted_file cut_file " * 3
    + "idle_connections overload " * 2
    + "outage"
)
# A burst starts with each of these in turn, so that even a short run has them all.
OPENINGS = ("clock_ahead overload", "clock_behind idle_connections", "outage")
STALL_SECONDS = 5  # a collector takes a shorter pause for no outage
FAULTS_PER_BURST, WINDOW, LATENESS, VALUES = 10, 2, 1, 32
# The release noise is so small that tallies stay exact.
CONFIG = f"""
window = "{WINDOW}s"
lateness = "{LATENESS}s"
[budgets.app]
epsilon = 1_000_000_000
[metrics.crashed]
mechanism = "randomized_response"
values = {[str(each) for each in range(VALUES)]}
local_epsilon = 2
budget = "app"
release_epsilon = 100_000
"""


class Devices(threading.Thread):
    """Each report of a window has a value of its own, so a tally shows which ones were counted."""

    def __init__(self, port, windows):
        super().__init__(daemon=True)
        self.port, self.windows, self.done = port, windows, threading.Event()
        self.acknowledged = defaultdict(dict)  # by window and value, when the 200 came
        self.refused = []  # the spans in which every attempt failed

    def run(self):
        while not self.done.wait(WINDOW / VALUES * 1.1):
            window = self.windows.containing(int(time.time()))
            value = len(self.acknowledged[window])
            batch, since = answers(window, value), time.time()
            until = since
            while not self._is_taken(batch):
                until = time.time()
                if self.done.wait(0.05):
                    return
            self.acknowledged[window][value] = time.time()
            self.refused.append((since, until))

    def _is_taken(self, batch):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=2)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("POST", "/v1/reports", batch)
            return connection.getresponse().status == 200
        return False


@pytest.mark.slow
def test_a_window_is_released_whole_or_held_back_with_a_message(tmp_path):
    path, generator = tmp_path / "hushtally.toml", random.Random(SEED)
    path.write_text(f"start = {format_time(time.time())}{CONFIG}")
    config = load_config(path)
    Ledger.create(config)
    windows, site, done = config.metrics["crashed"].windows, Deployment(path, generator), Counter()
    devices = Devices(site.port, windows)

    def last_release():
        """Each look also checks that no window came out before it had closed."""
        site.start_what_died()
        names = [each.stem for each in tmp_path.glob("releases/crashed/*.json")]
        last = max(map(parse_time, names), default=0)
        assert windows.closes(last) <= time.time()
        return last

    def catch_up():
        now = time.time()
        wait_for(lambda: last_release() + WINDOW > now, "the releases to catch up")

    with ExitStack() as stack:
        wait_for(lambda: last_release() is not None and site.stream.child)
        stack.callback(lambda: print(*site.collector.log[-10:], *site.stream.log[-20:]))
        for ending in (site.collector.kill, site.stream.kill, devices.done.set):
            stack.callback(ending)
        devices.start()
        catch_up()
        openings = cycle(OPENINGS)
        while done.total() < FAULTS:
            opening = next(openings).split()
            repairs, goal = [], min(done.total() + FAULTS_PER_BURST, FAULTS)
            while done.total() < goal:
                kind = opening.pop(0) if opening else generator.choice(KINDS.split())
                if (repair := getattr(site, kind)()) is not False:
                    done[kind] += 1
                    repairs.append((kind, repair))
                    time.sleep(generator.uniform(0, 0.5))
                    last_release()
            # Reports' files are mended last, so that a running stream meets them harmed.
            for kind, repair in sorted(repairs, key=lambda each: each[0].endswith("_file")):
                if kind.endswith("_file"):
                    time.sleep(generator.uniform(0, 1))
                    last_release()
                if repair:
                    repair()
            catch_up()

        # A loss that nobody mends holds its window back for good.
        resume, known = site.stream.stall(), set(site.incoming.glob("*.tfrecord"))
        lost = wait_for(lambda: set(site.incoming.glob("*.tfrecord")) - known).pop()
        lost.unlink()
        resume()
        wait_for(lambda: any(lost.name in line for line in site.stream.log), "the message")

    counted, late, marked = 0, 0, set()
    with Ledger(config) as ledger:
        released = list(ledger.current_revisions("crashed"))
        assert released == list(range(windows.start, released[-1] + 1, WINDOW))
        for window in released:
            release = ledger.release(("crashed", window, 0))
            (tally,) = release.cells
            if release.outage_seconds:
                marked.add(window)
            acknowledged = devices.acknowledged[window]
            in_time = {value for value, at in acknowledged.items() if at < windows.closes(window)}
            assert set(tally.tolist()) <= {0, 1}
            assert in_time <= set(tally.nonzero()[0].tolist()) <= set(acknowledged)
            counted, late = counted + tally.sum(), late + len(acknowledged) - tally.sum()
    blocked = [
        set(windows.within(int(since) + 1, int(until))).intersection(released)
        for since, until in devices.refused
    ]
    assert max(map(len, blocked)) * WINDOW > STALL_SECONDS
    assert max(len(each - marked) for each in blocked) * WINDOW <= STALL_SECONDS
    assert len(marked) < len(released)
    logs = site.collector.log + site.stream.log
    assert counted > len(released)
    assert not [line for line in logs if "Traceback" in line or "left out" in line]
    stops = sum(bool(re.match("error", line)) for line in site.stream.log)
    print(f"{dict(done)}: {len(released)} windows, {counted} counted, {late} late, {stops} stops")
    blocked = set().union(*blocked)
    print(f"{len(blocked)} blocked, {len(blocked - marked)} of them unmarked, {len(marked)} marked")
