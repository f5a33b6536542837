"""Devices post to a collector while a stream publishes, and both are killed or stalled."""

import http.client
import json
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hushtally.base.times import parse_time
from tests.support.deployment import answers
from tests.support.devices import batch_of, report_of
from tests.support.running import Site
from tests.support.waiting import wait_for

WINDOW, LATENESS = 2, 4


def published(site):
    files = (site.folder / "releases" / "crashed").glob("*.json")
    results = [json.loads(file.read_text()) for file in files]
    return {parse_time(each["window_start"]): each["noisy_total"] for each in results}


def wait_for_release(site, moment):
    windows = range(site.start, int(moment) + 1, WINDOW)
    wait_for(lambda: published(site).keys() >= set(windows))


def delivers(site, batch):
    try:
        return site.post(batch) == 200
    except (OSError, http.client.HTTPException):
        return False


def test_every_acknowledged_report_counts_once_through_kills_and_a_stall(tmp_path):
    with Site(tmp_path, window=f"{WINDOW}s", lateness=f"{LATENESS}s") as site:
        collector, stream = site.collect(), site.launch("stream", site.incoming)
        done, delivered = threading.Event(), Counter()

        def device(number):
            while not done.wait(0.03):
                batch = batch_of([report_of(site.config, "crashed", "yes")])
                wait_for(partial(delivers, site, batch))
                delivered[number] += 1

        def wait_for_traffic():
            before = delivered.total()
            wait_for(lambda: delivered.total() >= before + 6)

        pool = site.enter_context(ThreadPoolExecutor())
        site.callback(done.set)
        devices = [pool.submit(device, number) for number in range(3)]
        wait_for_traffic()
        straddling = answers(int(time.time()), 1)
        assert site.post(straddling) == 200
        collector.kill()
        collector = site.collect()
        assert site.post(straddling) == 200
        wait_for_traffic()

        wait_for_release(site, site.start)
        stream.kill()
        stream = site.launch("stream", site.incoming)
        stream.wait_to_say("following")

        wait_for_traffic()
        collector.child.send_signal(signal.SIGSTOP)
        stalled = int(time.time())
        wait_for(lambda: time.time() > stalled + WINDOW + LATENESS + 1)
        assert max(published(site)) + WINDOW + LATENESS <= site.complete_through() <= stalled
        collector.child.send_signal(signal.SIGCONT)
        collector.wait_to_say("(?s)after an outage.*after an outage")  # the kill, then the stall
        assert site.post(answers(stalled, 1)) == 200  # a retry for a window closed by the clock
        done.set()
        for each in devices:
            each.result()

        wait_for_release(site, time.time())
        stream.stop()
        collector.stop()
        totals = {window: total for window, total in published(site).items() if total}
        assert sum(totals.values()) == delivered.total() + 2
        assert totals == Counter(report.time for report in site.reports())
