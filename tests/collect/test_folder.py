import time
from contextlib import closing

import pytest

from hushtally.collect import inbox as inbox_module
from hushtally.collect.folder import FolderSink
from hushtally.collect.inbox import Arrival, Inbox
from hushtally.collect.live_config import LiveConfig
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.errors import ConfigError, OutputError
from hushtally.ingest.duplicates import identify
from tests.support.deployment import answers, day, deploy, write_config
from tests.support.devices import batch_of, report_of
from tests.support.running import METRIC, Site, batches_in
from tests.support.waiting import wait_for


def arrival(*indexes):
    payload = answers(day(0), *indexes, received=day(0))
    return Arrival(identify(payload)[0], day(0), payload)


def count(folder):
    return sum(len(batch.reports) for batch in batches_in(folder))


@pytest.mark.parametrize("is_written", [False, True])
def test_a_crash_while_sealing_neither_loses_nor_doubles(tmp_path, monkeypatch, is_written):
    config, folder, first = deploy(tmp_path), tmp_path / "in", arrival(0, 1)
    write_batches = inbox_module.write_batches

    def crash(path, payloads):
        write_batches(path, payloads)
        if not is_written:
            (file,) = folder.glob("*.tfrecord")
            file.rename(folder / f".{file.name}.0123.tmp")
        raise OSError("crash")

    inbox = Inbox(folder)
    inbox.add([first])
    with monkeypatch.context() as patch:
        patch.setattr(inbox_module, "write_batches", crash)
        with pytest.raises(OutputError):
            inbox.seal(config)
    inbox.close()

    inbox = Inbox(folder)
    inbox.add([first, arrival(1)])
    inbox.seal(config)
    inbox.close()
    assert count(folder) == 3
    assert not list(folder.glob(".*.tmp"))


@pytest.mark.slow
def test_ids_last_as_long_as_their_reports(tmp_path):
    with Site(tmp_path, top='retention = "30d"') as site:
        old, new = answers(site.start, 0), answers(site.start, 1)
        collector = site.collect()
        assert site.post(old) == 200
        collector.stop()
        (old_file,) = site.incoming.glob("*.tfrecord")
        collector = site.collect()
        assert site.post(old) == site.post(new) == 200
        collector.stop()
        assert sorted(report.index for report in site.reports()) == [0, 1]

        old_file.unlink()
        (site.incoming / f".collector/sealed/{old_file.name}.json").unlink()
        collector = site.collect()
        assert site.post(old) == site.post(new) == 200
        collector.stop()
        assert sorted(report.index for report in site.reports()) == [0, 1]


@pytest.mark.slow
def test_complete_through_follows_the_data_moves_when_idle_and_waits_after_an_outage(tmp_path):
    with Site(tmp_path, window="2s", lateness="2s") as site:
        collector = site.collect()
        assert site.post(answers(site.start, 1)) == 200
        acknowledged = time.time()
        wait_for(lambda: site.complete_through() > acknowledged)
        assert len(site.reports()) == 1
        idle_from = site.complete_through()
        wait_for(lambda: site.complete_through() > idle_from)
        assert site.complete_through() <= time.time()

        collector.kill()
        before, restarted = site.complete_through(), time.time()
        site.collect()
        wait_for(lambda: site.complete_through() != before)
        assert time.time() >= site.complete_through() >= restarted + 2


def test_a_metric_added_while_it_runs_is_not_rejected(tmp_path):
    with Site(tmp_path) as site:
        collector = site.collect()
        site.path.write_text(site.path.read_text() + METRIC.format(name="added"))
        assert site.post(answers(site.start, 1, metric="added")) == 200
        collector.stop()
        assert [report.metric for report in site.reports()] == ["added"]


def test_a_failing_disk_shows_in_the_health_check_and_holds_the_file(tmp_path):
    with Site(tmp_path, window="1s", lateness="1s") as site:
        site.collect()
        (tmp_path / "rejected").write_text("in the folder's way")
        assert site.post(answers(site.start, 1, 7)) == 200
        acknowledged = time.time()
        wait_for(lambda: site.ask("GET", "/health")[0] == 503)
        assert site.complete_through() <= acknowledged
        (tmp_path / "rejected").unlink()
        wait_for(lambda: site.ask("GET", "/health")[0] == 200)
        assert len(site.reports()) == 1


@pytest.mark.parametrize(
    "slip", [("local_epsilon = 2", "local_epsilon = 3"), ("metrics.crashed", "metrics.renamed")]
)
def test_a_slip_in_the_configuration_rejects_no_good_report(tmp_path, slip):
    with Site(tmp_path) as site:
        collector, good = site.collect(), report_of(site.config, "crashed", "yes")
        site.path.write_text(site.path.read_text().replace(*slip))
        assert site.post(batch_of([good])) == site.post(answers(site.start, 7)) == 200
        collector.stop()
        assert site.reports() == [good]
        assert "rejected 1 as index_out_of_range" in collector.log


def test_it_does_not_start_with_a_metric_that_the_ledger_refuses(tmp_path):
    deploy(tmp_path)
    changed = write_config(tmp_path)
    changed.write_text(changed.read_text().replace("local_epsilon = 2", "local_epsilon = 3"))
    with pytest.raises(ConfigError, match="local_epsilon"):
        LiveConfig(changed, validates=True)


def test_a_moved_folder_gets_503_and_loses_nothing(tmp_path):
    (tmp_path / "old").mkdir()
    with Site(tmp_path / "old") as site:
        collector = site.collect()
        assert site.post(answers(site.start, 0)) == 200
        site.folder.rename(tmp_path / "new")
        assert site.post(answers(site.start, 1)) == 503
        wait_for(lambda: site.ask("GET", "/health")[0] == 503)
        assert not site.folder.exists()
        (tmp_path / "new").rename(site.folder)
        assert site.post(answers(site.start, 0)) == 200
        site.folder.rename(tmp_path / "new")
        collector.child.terminate()
        assert (collector.child.wait(60), site.folder.exists()) == (1, False)
    config = RecordedConfig.assumed(load_config(tmp_path / "new/hushtally.toml"))
    FolderSink(lambda: config, tmp_path / "new/in").close()
    assert count(tmp_path / "new/in") == 2


def test_a_copy_is_dropped_in_its_own_commit_while_it_waits_and_once_sealed(tmp_path):
    config, folder = deploy(tmp_path), tmp_path / "in"
    many = [arrival(1) for _ in range(600)]  # more than one statement takes
    nameless = many[0]._replace(digest=None)
    with closing(Inbox(folder)) as inbox:
        assert inbox.add([many[0], nameless, many[0], nameless]) == [True, True, False, True]
        assert inbox.add(many) == [False] + [True] * 599
        inbox.seal(config)
        assert not any(inbox.add(many))
    with closing(Inbox(folder)) as inbox:
        assert not any(inbox.add(many))
    assert count(folder) == 602


def test_a_batch_whose_commit_failed_is_new_when_it_comes_again(tmp_path):
    config, folder, batch = deploy(tmp_path), tmp_path / "in", arrival(1)
    with closing(Inbox(folder)) as inbox:
        with pytest.raises(OutputError):
            inbox.add([batch, arrival(0)._replace(payload=None)])
        assert inbox.add([batch]) == [True]
        inbox.seal(config)
    assert count(folder) == 1
