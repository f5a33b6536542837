"""Reports and exact counts can be read by their owner alone, whatever the umask."""

import os
import sys
from contextlib import closing
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

import pytest

from hushtally import storage
from hushtally.collect.inbox import Arrival, Inbox
from hushtally.transforms.archive import archived
from tests.support.batch_site import Site
from tests.support.deployment import answers, day
from tests.support.invoking import invoke

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")


@pytest.fixture(autouse=True)
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_others(*folders):
    paths = [each for folder in map(Path, folders) for each in (folder, *folder.rglob("*"))]
    return {each.name for each in paths if each.stat().st_mode & 0o077}


def test_only_what_is_published_can_be_read_by_others(tmp_path):
    site = Site(tmp_path, top='archive = "archive"')
    config, collected = site.config, tmp_path / "new" / "collected"
    with closing(Inbox(collected)) as inbox:
        inbox.add([Arrival(None, day(0), answers(day(0), 0, 1, 7, received=day(0)))])
        assert (collected / ".collector/inbox.db-wal").exists()
        assert open_to_others(collected) == set()
        inbox.seal(config)
    (collected / "COMPLETE").write_text(str(day(9)))
    archived([(day(0), answers(day(0), 1))], config.archive)
    made_up = tmp_path / "made-up"
    (tmp_path / "population.csv").write_text("value,count\nyes,1\n")
    invoke(
        *("simulate", site.config_path, "--metric", "crashed", "--clients", 10),
        *("--population", tmp_path / "population.csv", "--at", "2026-01-01"),
        *("--out", made_up / "a.tfrecord", "--truth", made_up / "truth.csv"),
    )
    assert len(list(made_up.iterdir())) == 2
    assert open_to_others(collected, config.rejected, config.archive, made_up) == {"COMPLETE"}
    site.run(1, inputs=[str(collected)])
    private = (collected, config.rejected, config.state, config.archive)
    assert open_to_others(*private) == {"COMPLETE"}
    published = [tmp_path / "new", Path(config.output), *Path(config.output).rglob("*")]
    assert all(each.stat().st_mode & 0o004 for each in published)

    def loosen(*folders):
        for folder in map(Path, folders):
            for each in (folder, *folder.rglob("*")):
                each.chmod(0o755 if each.is_dir() else 0o644)

    loosen(*private)
    site.run(1, inputs=[str(collected)])
    assert open_to_others(*private) == {"COMPLETE"}
    loosen(*private)
    command = [sys.executable, "-m", "hushtally", "collect", site.config_path, "--port", "0"]
    with Popen([*command, "--to", collected], stdout=PIPE, stderr=STDOUT, text=True) as collector:
        has_started = any("listening on" in line for line in collector.stdout)
        collector.terminate()
    assert has_started
    without_counts = {"COMPLETE", ".COMPLETE.lock", "uptime.json"}
    assert open_to_others(collected, config.rejected) <= without_counts


def test_a_folder_that_holds_other_things_is_left_as_it_is(tmp_path):
    (folder := tmp_path / "mixed").mkdir()
    (folder / "20260101").mkdir()
    (folder / "notes.json").touch()
    (folder / f"{'a' * 24}.rejected").touch()
    (folder / f"{'a' * 24}.json").symlink_to(folder / "notes.json")
    storage.tighten(str(folder), str(tmp_path / "absent"), None)
    assert open_to_others(folder) == {"mixed", "20260101", "notes.json", f"{'a' * 24}.json"}
