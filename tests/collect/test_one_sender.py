"""What one sender can do to the starter, through a real collector and real runs."""

import csv
import http.client
import os
import secrets
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ipaddress import ip_address

import numpy as np
import pytest

from hushtally.base.times import DAY, format_time
from hushtally.cli.starter import write_starter
from hushtally.config.load import load_config
from hushtally.errors import InputError
from hushtally.pipelines import batch as batch_pipeline
from hushtally.pipelines.follow import follow
from hushtally.privacy.ledger import Ledger
from hushtally.rejections import replay
from hushtally.runners.arguments import split_arguments
from hushtally.runs.prepare import Request
from hushtally.wire import Report, ReportBatch
from tests.support.deployment import no_noise
from tests.support.invoking import invoke
from tests.support.running import Site
from tests.support.scraping import operator_url, report_counts
from tests.support.waiting import wait_for

METRIC, FORGER = "crashed", "198.51.100.77"
VERSIONS = "1.4", "1.5", "other"


class Starter(Site):
    """Its first two days have closed."""

    def __init__(self, folder):
        super().__init__(folder)
        for each in folder.glob("ledger.db*"):
            each.unlink()
        self.start = (int(time.time()) // DAY - 3) * DAY
        self.configure("")
        Ledger.create(self.config)

    def configure(self, top):
        write_starter(str(self.path), format_time(self.start))
        text = self.path.read_text()
        self.path.write_text(f"{top}\n{text.replace('retention =', '# retention =')}")
        self.config = load_config(self.path)

    def batch(self, version="1.5", answer=1, days=(0,), has_id=True):
        times = [self.start + each * DAY for each in days]
        reports = [Report(metric=METRIC, time=e, segment=version, index=answer) for e in times]
        return ReportBatch(reports=reports, id=secrets.token_bytes(16 * has_id)).SerializeToString()

    def send(self, bodies, address=None):
        """Without an address, each body comes from one of its own. It counts the statuses."""
        at_once = min(len(bodies), 64)

        def send_some(first):
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as link:
                for number in range(first, len(bodies), at_once):
                    sender = address or str(ip_address("198.18.0.0") + number)
                    link.request("POST", "/v1/reports", bodies[number], {"X-Forwarded-For": sender})
                    with link.getresponse() as answer:
                        answer.read()
                    yield answer.status

        with ThreadPoolExecutor(at_once) as pool:
            return sum(pool.map(Counter, map(send_some, range(at_once))), Counter())

    def request(self, days=1, **settings):
        return Request(inputs=[str(self.incoming)], until=self.start + days * DAY, **settings)

    def run(self, days=1, **settings):
        """Returns how many reports each day counted."""
        options = split_arguments(())[1]
        outcome = batch_pipeline.run(self.config, self.request(days, **settings), options, no_noise)
        return [outcome.read_counts.accepted[METRIC, self.start + n * DAY] for n in range(days)]

    def replay(self, *flags):
        return invoke("replay", self.path, "--to", self.incoming, *flags).output

    def stop(self, collector):
        wait_for(lambda: self.complete_through() >= self.start + 3 * DAY)
        collector.stop()


@pytest.mark.slow
def test_honest_devices_lose_nothing_and_one_address_moves_the_crash_rate_little(tmp_path):
    random = np.random.default_rng(0)
    versions = random.choice(VERSIONS, 20_000, p=[0.45, 0.45, 0.1]).tolist()
    answers = (random.random(20_000) < 0.03) ^ (random.random(20_000) < 1 / (np.e**2 + 1))
    sent = zip(versions, map(int, answers), strict=True)
    with Starter(tmp_path) as site:
        collector = site.collect()
        # Both days get the same honest reports, so they differ only by the forger's.
        assert site.send([site.batch(*each, days=(0, 1)) for each in sent]) == {200: 20_000}
        forged = [site.batch(days=[1], has_id=n < 600) for n in range(900)]
        assert site.send([*forged, site.batch(days=[1] * 1000)], FORGER) == {200: 901}
        site.stop(collector)
        assert site.run(2) == [20_000, 20_071]
        printed = invoke("query", site.path, "--metric", METRIC, "--format", "csv").stdout
        crashes = [r for r in csv.DictReader(printed.splitlines()) if r["value"] == "yes"]
        for segment, most in (("", 1.5), ("1.5", 2.1)):
            rows = [r for r in crashes if r["segment"] == segment]
            clean, attacked = ({key: float(r[key]) for key in r if "share" in key} for r in rows)
            error = (attacked["share_high"] - attacked["share_low"]) / 2 / 1.96
            assert 0 < attacked["share"] - clean["share"] <= most * error


@pytest.mark.slow
def test_excess_is_told_survives_a_kill_and_waits_for_a_replay(tmp_path, caplog):
    with Starter(tmp_path) as site:
        collector = site.collect("--operator-port", 0)
        office = [site.batch() for _ in range(80)]
        assert site.send(office[:40] * 3, FORGER) == {200: 120}
        assert site.send(office[40:] * 2, FORGER) == {200: 80}
        report = Report(metric=f"a!{METRIC}", time=site.start, segment="1.5", indexes=[1])
        marked = ReportBatch(id=b"1", reports=[report])
        others = [site.batch(has_id=False), site.batch(days=[0, 0]), marked.SerializeToString()]
        assert site.send(others) == {200: 3}
        assert report_counts(operator_url(collector)) == {
            (METRIC,): 71,
            (METRIC, "over_address_limit"): 9,
            (METRIC, "over_client_cap"): 2,
            (METRIC, "no_batch_id"): 1,
            (METRIC, "wrong_index_count"): 1,
        }
        assert collector.log.count("setting reports aside as") == 3
        wait_for(lambda: site.complete_through() >= site.start + 3 * DAY)
        collector.kill()

        collector = site.collect()
        assert site.send(office, FORGER) == {200: 80}
        collector.stop()
        assert len(site.reports()) == 71
        assert "Replayed 0" in site.replay()
        with pytest.raises(InputError, match=r"12 of the 83 reports.*--excess.*--skip-missing"):
            site.run()

        assert site.run(dry_run=True, skip_missing=True) == [71]
        assert "9 report(s) of crashed were set aside as over_address" in caplog.text
        site.configure("max_reports_per_address = 71")  # the other three are under a tenth
        assert site.run(dry_run=True) == [71]

        site.configure('retention = "1s"')
        for each in (tmp_path / "rejected").iterdir():
            os.utime(each, (site.start, site.start))
        invoke("prune", site.path, site.incoming)
        stopping = threading.Event()
        with ThreadPoolExecutor() as pool:
            options, request = split_arguments(())[1], site.request(live=True)
            following = pool.submit(follow, lambda: site.config, request, options, stopping)
            try:
                wait_for(lambda: following.done() or "a window waits" in caplog.text)
                assert not following.done()
                assert not list(tmp_path.glob("releases/*/*"))
            finally:
                stopping.set()
        assert "Replayed 12" in site.replay("--excess")
        assert "Replayed 0" in site.replay("--excess")
        assert site.run() == [83]
        assert not list((tmp_path / "rejected").glob("*.rejected"))

    kept = b"".join(each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    assert FORGER.encode() not in kept
    assert ip_address(FORGER).packed not in kept


@pytest.mark.slow
def test_a_killed_replay_does_not_end_the_wait_and_a_tenth_does_not_begin_one(
    tmp_path, monkeypatch
):
    with Starter(tmp_path) as site:
        collector = site.collect()
        site.send([site.batch(days=[0, 1]) for _ in range(8)] + [site.batch()])
        site.send([site.batch(days=[0, 1], has_id=False)])
        site.stop(collector)
        assert site.run(dry_run=True) == [9]
        monkeypatch.setattr(replay, "_reveal", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.replay("--excess")
        with pytest.raises(InputError, match="1 of the 9 reports"):
            site.run(2)
        site.configure('enforce_cap = true\nmax_reports_per_address = "unlimited"')
        assert site.run(2) == [9, 8]


@pytest.mark.slow
def test_one_address_cannot_fill_the_disk(tmp_path):
    with Starter(tmp_path) as site:
        collector = site.collect()
        reports = [Report(metric=METRIC, time=site.start, bits=secrets.token_bytes(990_000))]
        junk = ReportBatch(reports=reports).SerializeToString()
        statuses = Counter(
            site.post(
                junk + ReportBatch(id=b"%d" % n).SerializeToString(), {"X-Forwarded-For": FORGER}
            )
            for n in range(200)
        )
        assert statuses == {200: 5, 429: 195}
        assert site.send([site.batch()], FORGER) == {200: 1}
        collector.stop()
    files = [each for name in ("in", "rejected") for each in (tmp_path / name).rglob("*")]
    assert sum(each.stat().st_size for each in files if each.suffix == ".rejected") <= 5_000_000
    assert sum(each.stat().st_size for each in files) <= 5_100_000
