"""An app ships a metric before the server has it."""

import json
import time
from contextlib import closing

import pytest

from hushtally.collect import inbox
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from hushtally.wire import Report, ReportBatch
from tests.support.batch_site import Site
from tests.support.deployment import day, write_config
from tests.support.drafts import metric_table
from tests.support.invoking import invoke


class Early(Site):
    def send(self, amounts, *, collected=True):
        batches = [
            ReportBatch(reports=[Report(metric="new", time=day(n))] * amount, received=day(n))
            for n, amount in amounts.items()
        ]
        if not collected:
            self.deliver("early.tfrecord", *(each.SerializeToString() for each in batches))
            return
        with closing(inbox.Inbox(self.incoming)) as box:
            box.add([inbox.Arrival(None, b.received, b.SerializeToString()) for b in batches])
            box.seal(RecordedConfig.assumed(self.config))

    def release(self, days):
        (self.incoming / "COMPLETE").write_text(str(int(time.time())))
        self.run(days, allow_empty=True)

    def add_metric(self):
        more = metric_table("new", more="max_reports_per_client = 100")
        self.config = load_config(write_config(self.folder, more=more))

    def replay(self, *flags):
        return invoke("replay", self.config_path, "--to", self.incoming, *flags).output

    def first_window(self):
        with Ledger(self.config) as ledger:
            return ledger.config.metrics["new"].windows.start


@pytest.fixture
def today(monkeypatch):
    return lambda number: monkeypatch.setattr(time, "time", lambda: day(number) + 40_000)


@pytest.mark.parametrize("collected", [True, False])
@pytest.mark.parametrize("runs_first", [True, False])
def test_the_reports_count_after_a_replay(tmp_path, today, collected, runs_first):
    today(2)
    site = Early(tmp_path)
    site.send({1: 60, 2: 40}, collected=collected)
    site.add_metric()
    for number in (2, 4) if runs_first else ():
        today(number)
        site.release(number)
    for _ in range(2):
        site.replay()
    today(4)
    site.release(4)
    results = json.loads(invoke("query", site.config_path, "--metric=new", "--format=json").stdout)
    assert [each["noisy_total"] for each in results] == [60, 40, 0]


def test_a_stray_report_opens_no_long_run_of_empty_windows(tmp_path, today):
    today(40)
    site = Early(tmp_path)
    site.send({3: 1, 39: 100})
    site.add_metric()
    assert "Would replay 100 report" in site.replay("--dry-run")
    assert site.first_window() == day(41)
    assert "Replayed 100 report" in site.replay()
    assert "left 1 report(s): still invalid (time_before_start)" in site.replay()
    assert site.first_window() == day(39)


def test_repeated_replays_do_not_creep_back_over_a_developers_reports(tmp_path, today):
    today(40)
    site = Early(tmp_path)
    site.send(dict.fromkeys(range(41), 1))
    site.add_metric()
    for _ in range(3):
        site.replay()
        assert site.first_window() == day(31)
