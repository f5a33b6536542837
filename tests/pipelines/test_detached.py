"""A detached job leaves what it read to the next run, which takes it if the job ended well."""

import os

import pytest

from hushtally.errors import EmptyWindowError, InputError
from hushtally.pipelines import batch
from tests.support.batch_site import Site
from tests.support.deployment import answers, day


@pytest.fixture
def read(monkeypatch):
    """For each job, the names of the files that it was given."""
    jobs, build = [], batch.build

    def note_and_build(pipeline, plan, *arguments, **options):
        jobs.append([each.name.rpartition("/")[2] for each in plan.to_read])
        build(pipeline, plan, *arguments, **options)

    monkeypatch.setattr(batch, "build", note_and_build)
    return jobs


def handovers(site):
    return list(site.folder.glob("rejected/.read-*"))


def test_a_schedule_reads_only_new_files_and_reports_late_ones_once(tmp_path, read, caplog):
    site = Site(tmp_path, days=1)
    site.run(1, detach=True)
    site.deliver("1.pb", answers(day(1), 1))
    site.deliver("late.pb", answers(day(0), 1, 1))
    os.utime(site.incoming / "late.pb", (0, 0))  # copied with its old date
    site.run(2, detach=True)
    site.run(2)
    site.run(2)
    assert read == [["0.pb"], ["1.pb", "late.pb"]]
    assert caplog.text.count("2 late report(s) for crashed 2026-01-01T00:00:00Z") == 1
    assert handovers(site) == []


@pytest.mark.slow
def test_a_file_that_only_a_detached_job_read_may_be_renamed_but_not_lost(tmp_path):
    site = Site(tmp_path, days=3)
    site.run(1)
    (site.incoming / "1.pb").rename(site.incoming / "moved.pb")
    site.deliver("more.pb", answers(day(2), 1))
    site.run(1, detach=True)
    (site.incoming / "more.pb").unlink()
    site.run(2, detach=True)
    with pytest.raises(InputError, match=r"lack reports: \S+more\.pb was read [^;]+$"):
        site.run(3, detach=True)
    assert site.spent() == 0.2


@pytest.mark.slow
def test_a_job_that_failed_after_reading_records_nothing(tmp_path, read):
    site = Site(tmp_path, days=1)
    with pytest.raises(EmptyWindowError):
        site.run(2, detach=True)
    (left,) = handovers(site)
    site.run(0)
    assert read == [["0.pb"], ["0.pb"]]
    (interrupted := left.with_name(f".{left.name}.0123456789ab.tmp")).touch()
    for path in (left, interrupted):
        os.utime(path, (0, 0))
    site.run(0)
    assert list(left.parent.iterdir()) == []


@pytest.mark.slow
def test_what_only_an_overtaken_job_read_is_late(tmp_path, monkeypatch):
    site, plan_run, plans = Site(tmp_path, days=1), batch.plan_run, []

    def plan_after_a_rival(*arguments):
        plans.append(plan_run(*arguments))
        site.deliver("late.pb", answers(day(0), 1, 1))
        os.utime(site.incoming / "late.pb", (0, 0))
        own = plan_run(*arguments)
        monkeypatch.setattr(batch, "plan_run", lambda *_: plans[0])
        site.run(1, detach=True)
        monkeypatch.undo()
        return own

    monkeypatch.setattr(batch, "plan_run", plan_after_a_rival)
    site.run(1, detach=True)
    assert (len(handovers(site)), site.result(0)["noisy_total"]) == (2, 3)
    assert site.run(1).read_counts.rejected == {"late": 2}


@pytest.mark.slow
def test_a_template_hands_over_too_and_a_dry_run_leaves_that_alone(tmp_path):
    site = Site(tmp_path, days=2)
    # A Flex Template's launcher is given this option.
    site.run(1, f"--template_location={tmp_path}/job", detach=True)
    assert len(site.run(2, dry_run=True).read_counts.windows_in_file) == 1
    assert len(handovers(site)) == 1
    assert not list(tmp_path.glob("state/files-*"))
