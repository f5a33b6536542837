"""A collector's file is whole, or it stops the windows that it holds."""

import gzip
import shutil
from dataclasses import replace
from pathlib import Path

import apache_beam as beam
import pytest

from hushtally.base.times import DAY, format_time
from hushtally.collect import inbox as inbox_module
from hushtally.collect.inbox import Arrival, Inbox
from hushtally.config.load import load_config
from hushtally.errors import InputError, OutputError
from hushtally.inputs.known_collectors import KnownCollectors
from hushtally.inputs.listing import list_delivered
from hushtally.inputs.sealed import record_path
from hushtally.runners.launch import new_pipeline, run_to_end
from hushtally.transforms import LaplaceRelease, ParseReports, ReadBatches, TallyReports
from tests.support.batch_site import Site
from tests.support.deployment import answers, day, deploy


def seal(site, folder, *days):
    """Seals one file, with two reports for each of these days."""
    before, inbox = set(folder.glob("*.tfrecord")), Inbox(folder)
    inbox.add([Arrival(None, day(9), answers(day(each), 0, 1, received=day(9))) for each in days])
    try:
        inbox.seal(site.config)
    finally:
        inbox.close()
    (folder / "COMPLETE").write_text("2026-02-01")
    (file,) = set(folder.glob("*.tfrecord")) - before
    return file


def own_pipeline(site, days, **options):
    pipeline: beam.Pipeline = new_pipeline(None)
    (
        pipeline
        | ReadBatches([site.incoming], **options)
        | ParseReports(site.config)
        | TallyReports(site.config, until=format_time(day(days)))
        | LaplaceRelease(site.config)
    )
    run_to_end(pipeline)


@pytest.mark.parametrize(("share", "packed"), [(0, False), (0.5, False), (0.9, False), (0.5, True)])
@pytest.mark.slow
def test_a_cut_file_is_corrupt_and_never_unfinished(tmp_path, share, packed):
    site = Site(tmp_path, days=2)
    file = seal(site, site.incoming, 0, 1)
    kept = file.read_bytes()[: int(file.stat().st_size * share)]  # half is one whole record
    file.unlink()
    cut = file.with_name(file.name + ".gz" * packed)
    cut.write_bytes(gzip.compress(kept) if packed else kept)
    with pytest.raises(InputError, match=f"{cut.name} is cut off"):
        site.run(2, live=True)
    with pytest.raises(InputError, match=f"{cut.name} is cut off"):
        own_pipeline(site, 2)
    assert site.spent() == 0
    site.run(2, skip_corrupt=True)
    assert site.result(0)["noisy_total"] == 3


def test_a_cut_file_of_the_first_release_is_corrupt(tmp_path):
    site = Site(tmp_path, days=1)
    file = seal(site, site.incoming, 0)
    shutil.rmtree(site.incoming / ".collector/sealed")
    file.write_bytes(file.read_bytes()[:-3])
    with pytest.raises(InputError, match="is cut off"):
        site.run(1, live=True)


def test_a_file_that_no_run_has_seen_is_missed_when_its_window_is_due(tmp_path):
    site = Site(tmp_path, days=2)
    (file := seal(site, site.incoming / "below", 1)).unlink()
    site.run(1)
    shutil.rmtree(site.config.state)
    with pytest.raises(InputError, match=f"{file.name}.*--skip-missing"):
        site.run(2, live=True)
    with pytest.raises(InputError, match=file.name):
        own_pipeline(site, 2)
    assert site.spent() == 0.1
    own_pipeline(site, 2, skip_missing=True)
    assert site.spent() == 0.2


def test_only_retention_explains_a_record_that_is_gone_since_the_listing(tmp_path):
    site = Site(tmp_path)
    (file := seal(site, folder := site.incoming / "below", 0)).unlink()
    listing = list_delivered(site.config, [str(site.incoming)])
    assert [record.name for _, record in listing.missing()] == [file.name]
    folder.rename(tmp_path / "away")
    with pytest.raises(InputError, match="below was moved"):
        listing.missing()
    (tmp_path / "away").rename(folder)
    (record := Path(record_path(str(folder), file.name))).write_text("{")
    assert [record.windows for _, record in listing.missing()] == [None]
    record.unlink()
    assert listing.missing() == []


@pytest.mark.parametrize("first", [0, 1])
def test_a_lost_file_is_missed_in_both_windows_that_a_correction_shifts_it_to(tmp_path, first):
    site = Site(tmp_path)
    (file := seal(site, site.incoming, 1)).unlink()
    site.config_path.write_text(site.config_path.read_text().replace("01T00:", "01T12:"))
    site.config = load_config(site.config_path)
    with pytest.raises(InputError, match=f"{file.name} was sealed"):
        site.run(first + 2, since=day(first), allow_empty=True)
    assert site.spent() == 0


def test_a_file_may_be_moved_and_gzipped_and_retention_takes_its_record(tmp_path):
    site = Site(tmp_path)
    file, _ = seal(site, site.incoming, 0), seal(site, site.incoming, 1)
    (site.incoming / "old").mkdir()
    (site.incoming / f"old/{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()
    site.config = replace(site.config, retention=DAY)
    site.run(1)
    assert site.result(0)["noisy_total"] == 2
    (record,) = (site.incoming / ".collector/sealed").iterdir()
    assert file.name not in record.name


@pytest.mark.parametrize("fault", ["none", "cut", "moved"])
def test_a_seal_that_died_before_its_record_is_repeated_safely(tmp_path, monkeypatch, fault):
    def die(*_):
        raise OSError("crash")

    site = Site(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(inbox_module, "write_record", die)
        with pytest.raises(OutputError):
            seal(site, site.incoming, 0)
    (file,) = site.incoming.glob("*.tfrecord")
    if fault == "cut":
        file.write_bytes(b"")
    if fault == "moved":
        file.rename(site.incoming / "moved.tfrecord")
    inbox = Inbox(site.incoming)
    inbox.seal(site.config)
    inbox.close()
    (site.incoming / "COMPLETE").write_text("2026-02-01")
    site.run(1)
    assert site.result(0)["noisy_total"] == 2


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_collector_that_vanished_stops_what_it_may_hold(tmp_path, is_replaced):
    site = Site(tmp_path, days=2)
    seal(site, site.incoming / "a", 0)
    site.run(1)
    (site.incoming / "a").rename(site.incoming / "b")
    site.run(1, since=day(0), revision=1)
    seal(site, site.incoming / "b", 1)
    shutil.rmtree(site.incoming / "b")
    if is_replaced:
        seal(site, site.incoming / "b", 5)
    for _ in range(2):
        with pytest.raises(InputError, match="incoming/b held a collector"):
            site.run(2)
    assert site.command("run", site.incoming, "--to", "2026-01-03", "--skip-missing").exit_code == 0
    assert site.spent() == 0.3


def test_a_collector_that_is_seen_before_it_has_an_inbox_is_not_missed_later(tmp_path):
    config, folder = deploy(tmp_path), tmp_path / "in"
    (folder / ".collector").mkdir(parents=True)
    KnownCollectors(config, "ledger", [str(folder)]).save(day(0), gives_up=False)
    Inbox(folder).close()
    assert KnownCollectors(config, "ledger", [str(folder)]).missing({("crashed", day(0))}) == []
