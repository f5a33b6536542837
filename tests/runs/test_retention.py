import os
import time
from contextlib import closing
from dataclasses import replace

import pytest

from hushtally.base.times import DAY
from hushtally.cli.starter import write_starter
from hushtally.collect.inbox import Arrival, Inbox
from hushtally.config.load import load_config
from hushtally.errors import InputError
from hushtally.inputs.file_index import FileIndex
from hushtally.inputs.input_files import list_inputs
from hushtally.inputs.listing import Listing
from hushtally.pipelines import batch
from hushtally.privacy.ledger import Ledger
from hushtally.runs.prepare import Request
from hushtally.runs.retention import apply_retention
from tests.support.batch_site import Site
from tests.support.deployment import ROOT, answers, day, deploy, write_config
from tests.support.drafts import metric_table


def test_a_file_that_was_replaced_during_the_run_is_kept(tmp_path):
    site = Site(tmp_path, days=3)
    site.run(3)
    listed = list_inputs([str(site.incoming)])
    site.deliver("0.pb", answers(day(3), 1))
    (site.incoming / "1.pb").unlink()  # as a rival run would

    config = replace(site.config, retention=DAY)
    with Ledger(config) as ledger:
        listing = Listing([str(site.incoming)], listed, day(99))
        apply_retention(ledger, FileIndex(config, ledger.id), listing)
    assert [path.name for path in site.incoming.iterdir()] == ["0.pb"]


def run(config, folder, days, **more):
    return batch.run(config, Request(inputs=[str(folder)], until=day(days), **more))


def test_the_target_of_a_link_is_kept(tmp_path):
    config = replace(deploy(tmp_path), retention=DAY)
    (tmp_path / "in").mkdir()
    (tmp_path / "theirs.pb").write_bytes(answers(day(0), 1))
    (tmp_path / "in/link.pb").symlink_to(tmp_path / "theirs.pb")
    run(config, tmp_path / "in", 1)
    assert (tmp_path / "theirs.pb").exists()


def test_a_skipped_windows_reports_go_once_they_and_the_ledger_are_old(tmp_path, monkeypatch):
    def left_on(number):
        monkeypatch.setattr(time, "time", lambda: day(number) + DAY // 2)
        site.run(9, since=day(8))
        return sorted(int(path.stem) for path in site.incoming.iterdir())

    monkeypatch.setattr(time, "time", lambda: day(5))
    site = Site(tmp_path, days=10, top='retention = "6d"')
    assert left_on(10) == list(range(10))
    assert left_on(11) == [5, 6, 7, 8, 9]
    assert left_on(30) == [9]


def test_the_starter_and_every_deployment_keep_reports_for_30_days(tmp_path):
    write_starter(str(starter := tmp_path / "starter.toml"), "2026-01-01")
    paths = [starter, *ROOT.glob("deploy/*/hushtally.toml")]
    assert [load_config(path).retention for path in paths] == [30 * DAY] * 4


def test_a_dropped_metric_that_lost_its_files_is_not_released_as_empty(tmp_path):
    both = deploy(tmp_path)
    other = replace(both.metrics["crashed"], name="other", has_own_start=True)
    without = replace(both, metrics={"other": other}, retention=DAY)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.pb").write_bytes(answers(day(0), 1))
    os.utime(tmp_path / "in/a.pb", (day(0), day(0)))
    run(without, tmp_path / "in", 0)
    assert not (tmp_path / "in/a.pb").exists()
    assert run(both, tmp_path / "in", 1, allow_empty=True).released == []
    with pytest.raises(InputError, match="lost reports to retention"):
        run(both, tmp_path / "in", 1, since=day(0), allow_empty=True)


def test_a_collector_below_the_input_is_heeded(tmp_path):
    (tmp_path / "data/a/.collector").mkdir(parents=True)
    (tmp_path / "data/a/COMPLETE").write_text("2026-01-02T06:00:00Z")
    for number in range(2):
        (tmp_path / f"data/a/{number}.pb").write_bytes(answers(day(number), 1))
    assert run(deploy(tmp_path), tmp_path / "data", 2).released == [("crashed", day(0))]


def test_a_link_goes_with_the_file_that_it_leads_to(tmp_path):
    site = Site(tmp_path, days=1, top='retention = "1d"')
    (site.incoming / "newest.pb").symlink_to("0.pb")
    site.run(1)
    assert list(site.incoming.iterdir()) == []


def test_a_fresh_file_waits_while_a_metric_is_left_out(tmp_path):
    site = Site(tmp_path, more=metric_table("other"), top='retention = "1d"')
    site.deliver("a.tfrecord", answers(day(0), 1), answers(day(9), 1, metric="other"))
    site.config = replace(site.config, metrics={"crashed": site.config.metrics["crashed"]})
    site.run(1)
    assert (site.incoming / "a.tfrecord").exists()


def test_a_metric_added_with_a_past_start_is_not_released_from_what_retention_left(tmp_path):
    site = Site(tmp_path, days=1, top='retention = "1d"')
    site.run(1)
    later = metric_table("later", more="start = 2026-01-01T00:00:00Z")
    site.config = load_config(write_config(tmp_path, top='retention = "1d"', more=later))
    assert site.run(3, allow_empty=True).released == [("crashed", day(1)), ("crashed", day(2))]


def test_a_link_that_a_pattern_matches_does_not_give_away_its_file(tmp_path):
    site = Site(tmp_path, days=2, top='retention = "1d"')
    (site.incoming / "0.pb").rename(tmp_path / "theirs.pb")
    (site.incoming / "0.pb").symlink_to(tmp_path / "theirs.pb")
    (site.incoming / "newest.pb").symlink_to("1.pb")
    site.run(2, inputs=[str(site.incoming / "*.pb")])
    assert [path.name for path in site.incoming.iterdir()] == ["0.pb"]
    assert (tmp_path / "theirs.pb").exists()


def test_a_withheld_window_that_lost_its_reports_stops_no_later_run(tmp_path, caplog):
    site = Site(tmp_path, days=3, top='retention = "1d"', budget='epsilon = 0.1\nper = "2d"')
    assert len(site.run(2, since=day(0)).withheld) == 1
    assert site.run(3, since=day(0)).released == [("crashed", day(2))]
    assert "up to 2026-01-02T00:00:00Z have lost reports to retention" in caplog.text


def test_a_shard_of_some_other_programs_data_is_never_deleted(tmp_path):
    site = Site(tmp_path, days=1, top='retention = "1d"')
    site.deliver("foreign.tfrecord", b"\xff not a batch")
    shard = (site.incoming / "foreign.tfrecord").rename(site.incoming / "train-00000-of-00001")
    os.utime(shard, (day(0), day(0)))
    site.run(1)
    assert list(site.incoming.iterdir()) == [shard]


@pytest.mark.parametrize("fault", ["cut off", "the explanation is younger"])
def test_retention_leaves_a_waiting_window_its_excess_and_no_half_of_a_pair(tmp_path, fault):
    config = replace(deploy(tmp_path), retention=DAY)
    with closing(Inbox(tmp_path / "in")) as inbox:
        metric = "a!crashed" if fault == "cut off" else "a!unknown"
        inbox.add([Arrival(None, day(0), answers(day(0), 1, received=day(0), metric=metric))])
        inbox.seal(config)
    explanation, reports = pair = sorted((tmp_path / "rejected").iterdir())
    if fault == "cut off":
        reports.write_bytes(reports.read_bytes()[:-1])
    os.utime(reports, (0, day(8) - 1))
    os.utime(explanation, (0, day(8) - (fault == "cut off")))

    def left_on(number):
        with Ledger(config) as ledger:
            apply_retention(ledger, FileIndex(config, ledger.id), Listing([], [], day(number)))
        return sorted((tmp_path / "rejected").iterdir())

    assert left_on(9) == pair
    request = Request(inputs=[str(tmp_path / "in")], until=day(10), skip_missing=True)
    (tmp_path / "in/COMPLETE").write_text(str(day(11)))
    batch.run(replace(config, retention=None), replace(request, allow_empty=True))
    assert left_on(11) == []
