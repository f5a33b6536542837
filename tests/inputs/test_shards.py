"""A write that lacks one of its shards is missing input."""

import gzip
import os

import pytest

from hushtally.errors import InputError
from hushtally.inputs.shards import find_gaps
from tests.pipelines.test_sealed_files import own_pipeline
from tests.support.batch_site import Site
from tests.support.deployment import answers, day


def shard(number, total=4):
    return f"r-{number:05d}-of-{total:05d}.tfrecord"


def deliver(site, *numbers):
    for number in numbers:
        site.deliver(shard(number), answers(day(0), 1), answers(day(1), 1))


@pytest.mark.parametrize(
    ("paths", "missing"),
    [
        (["a/r-00000-of-00002", "a/r-00001-of-00002.GZ"], []),
        (["a/r-00000-of-00002", "a/r-00000-of-00002.gz"], ["a/r-00001-of-00002"]),
        (["a/r-00000-of-00002", "moved/r-00001-of-00002"], []),
        (["a/r-00001-of-00002", "a/r-00002-of-00002"], []),
        (["a/r-00001-of-00002.pb"], ["a/r-00000-of-00002.pb"]),
        (
            ["a/r-00000-of-00002", "a/s-00001-of-00002"],
            ["a/r-00001-of-00002", "a/s-00000-of-00002"],
        ),
        (
            ["a/r-00000-of-00002", "a/r-00001-of-00002", "b/r-00000-of-00002"],
            ["b/r-00001-of-00002"],
        ),
        (
            ["a/r-00000-of-00002", "b/r-00000-of-00002", "c/r-00001-of-00002"],
            ["a/r-00001-of-00002"],
        ),
        (["r-00000-of-99999999999999"], ["r-00001-of-99999999999999"]),
        (["r-00000-of-00002/a.pb", "best-of-2026.pb"], []),
    ],
)
def test_which_shard_is_missing(paths, missing):
    assert [gap.missing for gap in find_gaps(paths, ())] == missing


def test_nothing_is_released_until_the_last_shard_is_whole(tmp_path):
    site = Site(tmp_path)
    deliver(site, 0, 1, 3)
    site.run(0)  # having been read does not make them whole
    for attempt in (
        lambda: site.run(1),
        lambda: site.run(1, live=True),
        lambda: own_pipeline(site, 1),
    ):
        with pytest.raises(InputError, match=f"{shard(2)} is missing.*--skip-missing"):
            attempt()
    (site.incoming / shard(2)).write_bytes((site.incoming / shard(0)).read_bytes()[:-3])
    with pytest.raises(InputError, match="is cut off"):
        site.run(1, live=True)
    assert site.spent() == 0
    deliver(site, 2)
    site.run(1)
    assert site.result(0)["noisy_total"] == 4


def test_skipping_a_shard_holds_for_one_run_and_later_windows_do_not_need_it(tmp_path):
    site = Site(tmp_path)
    deliver(site, 0, 1, 3)
    for path in site.incoming.iterdir():
        os.utime(path, (day(2), day(2)))
    site.run(1, skip_missing=True)
    assert site.result(0)["noisy_total"] == 3
    with pytest.raises(InputError, match=shard(2)):
        site.run(2)
    site.deliver("later.pb", answers(day(9), 1))
    assert site.run(10, since=day(9)).released == [("crashed", day(9))]


def test_shards_that_retention_deleted_or_that_were_moved_stop_nothing(tmp_path):
    site = Site(tmp_path, top='retention = "1d"')
    site.deliver(shard(1, 3), answers(day(1), 1))
    site.deliver(shard(2, 3), answers(day(1), 0))
    site.run(0)
    site.deliver(shard(0, 3), answers(day(0), 1))
    site.run(1)
    assert not (site.incoming / shard(0, 3)).exists()
    (site.incoming / "old").mkdir()
    moved = site.incoming / shard(1, 3)
    (site.incoming / f"old/{moved.name}.gz").write_bytes(gzip.compress(moved.read_bytes()))
    moved.unlink()
    site.run(2)
    assert site.result(1)["noisy_total"] == 2
