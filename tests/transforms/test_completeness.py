"""A user's own batch pipeline releases the windows that `run` would, and no others."""

from pathlib import Path

import pytest

from hushtally.base.times import format_time, parse_time
from hushtally.database.schema import about
from hushtally.errors import EmptyWindowError, InputError, LedgerError
from hushtally.privacy.ledger import Ledger
from hushtally.transforms import (
    LaplaceRelease,
    ParseReports,
    ReadBatches,
    TallyReports,
    new_pipeline,
    run_to_end,
)
from tests.support.batch_site import Site
from tests.support.deployment import answers, day

HOURS = 3600


def own_pipeline(site, days, inputs=None, revision=0, since=None, meanwhile=lambda: None):
    pipeline = new_pipeline()
    reports = pipeline | ReadBatches(inputs or [site.incoming]) | ParseReports(site.config)
    meanwhile()
    tallies = reports | TallyReports(site.config, since=since, until=format_time(day(days)))
    tallies | LaplaceRelease(site.config, revision=revision)
    run_to_end(pipeline)


def with_run(site, days, inputs=None, revision=0, since=None):
    since = since and parse_time(since)
    site.run(days, inputs=inputs or [str(site.incoming)], revision=revision, since=since)


either_way = pytest.mark.parametrize("release", [own_pipeline, with_run])


def released(site):
    with Ledger(site.config) as ledger:
        return list(ledger.current_revisions("crashed"))


def collected(tmp_path, through, days=3, top=""):
    site = Site(tmp_path, days=days, top=top)
    (site.incoming / ".collector").mkdir()
    (site.incoming / "COMPLETE").write_text(format_time(through))
    return site


@either_way
@pytest.mark.parametrize("top", ["", 'complete_through = "incoming/COMPLETE"'])
def test_a_window_waits_until_the_collector_has_passed_its_close(tmp_path, release, top):
    site = collected(tmp_path, day(2) + 6 * HOURS - 1, top=top)
    release(site, 3)
    assert released(site) == [day(0)]


@either_way
def test_part_of_a_collectors_folder_is_refused(tmp_path, release):
    site = collected(tmp_path, day(9), days=1)
    site.deliver("more.pb", answers(day(0), 1))
    with pytest.raises(InputError, match=r"more\.pb"):
        release(site, 1, [str(site.incoming / "0.pb")])
    assert released(site) == []


@either_way
def test_an_empty_window_is_believed_only_after_init(tmp_path, release):
    site = collected(tmp_path, day(9), days=1)
    with pytest.raises(EmptyWindowError):
        release(site, 2)
    with Ledger(site.config) as ledger, ledger.transaction(write=True) as connection:
        connection.execute(about.update().values(created=day(0)))
    release(site, 2)
    assert released(site) == [day(0), day(1)]


def test_a_file_that_arrives_while_the_pipeline_is_built_stops_it(tmp_path):
    site = collected(tmp_path, day(1), days=1)

    def seal():
        site.deliver("rest.pb", answers(day(0), 1))
        (site.incoming / "COMPLETE").write_text(format_time(day(2)))

    with pytest.raises(InputError, match=r"rest\.pb"):
        own_pipeline(site, 1, meanwhile=seal)
    assert released(site) == []


@either_way
def test_files_known_to_hold_only_released_windows_need_not_be_named(tmp_path, release):
    site = collected(tmp_path, day(9), days=2)
    site.run(1)
    release(site, 2, [str(site.incoming / "1.pb")], since="2026-01-02")
    assert released(site) == [day(0), day(1)]


@either_way
def test_a_revision_needs_all_files_and_the_real_ledger(tmp_path, release):
    site = Site(tmp_path, days=1)
    site.deliver("more.pb", answers(day(0), 1))
    site.run(1)
    old_copy = Path(site.config.ledger).read_bytes()
    with pytest.raises(InputError, match=r"more\.pb"):
        release(site, 1, [str(site.incoming / "0.pb")], revision=1, since="2026-01-01")
    site.run(1, revision=1, since=day(0))
    Path(site.config.ledger).write_bytes(old_copy)
    with pytest.raises(LedgerError, match="old copy"):
        release(site, 1, revision=1, since="2026-01-01")
