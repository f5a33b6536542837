import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

from hushtally.errors import HushtallyError
from hushtally.ingest.id_tables import IdTables, sharing_an_id


def random_hashes(count):
    return np.random.default_rng(0).integers(-(2**63), 2**63, count)


def shuffled(tables):
    tables.pack()
    shards = defaultdict(list)
    for shard, table in tables.take():
        shards[shard].append(table)
    assert not list(tables.take())
    return list(shards.values())


@pytest.mark.parametrize("on_disk", [False, True])
def test_the_batches_that_share_a_hash_are_found_across_files_and_tables(tmp_path, on_disk):
    hashes, tables = random_hashes(300_000), IdTables(str(tmp_path) if on_disk else None)
    hashes[290_000] = hashes[3]
    for first in range(0, len(hashes), 10_000):
        tables.add(70_000, hashes[first : first + 10_000], np.arange(first, first + 10_000))
    tables.add(1, hashes[:0], np.arange(0))
    tables.add(2, hashes[100:200], 2**40 + np.arange(100))
    found = [
        (file, number)
        for shard in shuffled(tables)
        for file, numbers in sharing_an_id(shard)
        for number in numbers.tolist()
    ]
    copies = [(2, 2**40 + each) for each in range(100)]
    assert sorted(found) == copies + [(70_000, each) for each in (3, *range(100, 200), 290_000)]


def test_with_a_folder_the_ids_of_a_long_file_do_not_stay_in_memory(tmp_path):
    hashes, numbers, tables = random_hashes(100_000), np.arange(100_000), IdTables(str(tmp_path))
    tracemalloc.start()
    for _ in range(12):
        tables.add(0, hashes, numbers)
    tables.pack()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_200_000  # a byte for each
    assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 14 * 1_200_000


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    tables = IdTables(str(tmp_path / "gone"))
    tables.add(0, random_hashes(1), np.arange(1))
    with pytest.raises(HushtallyError, match=r"cannot write to .*gone.*TMPDIR"):
        tables.pack()


def test_batches_without_ids_give_no_tables():
    tables = IdTables(None)
    tables.add(0, np.arange(0), np.arange(0))
    assert shuffled(tables) == []
