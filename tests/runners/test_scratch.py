import gc
import os
import stat
from pathlib import Path

import apache_beam as beam
import pytest

from hushtally.errors import InputError
from hushtally.ingest import id_tables
from hushtally.runners.launch import new_pipeline
from hushtally.runners.scratch import scratch_folder
from tests.support.batch_site import Site
from tests.support.deployment import answers, day


def test_a_run_keeps_ids_in_a_private_folder_and_removes_it_even_if_it_fails(tmp_path, monkeypatch):
    modes, save = {}, id_tables._save

    def noting(columns, folder):
        modes[folder] = stat.S_IMODE(Path(folder).stat().st_mode)
        return save(columns, folder)

    monkeypatch.setattr(id_tables, "_save", noting)
    site, batch = Site(tmp_path), answers(day(0), 1)
    site.deliver("a.tfrecord", batch, batch)
    assert site.run(1, dry_run=True).read_counts.duplicate_batches == 1
    (site.incoming / "b.pb").write_bytes(b"\xff")
    os.utime(site.incoming / "b.pb", (0, 0))
    with pytest.raises(InputError, match="corrupt"):
        site.run(1)
    assert list(modes.values()) == [0o700, 0o700]
    assert not any(map(os.path.exists, modes))


def test_the_folder_of_a_pipeline_that_its_user_runs_goes_with_the_pipeline():
    with new_pipeline() as pipeline:
        folder = Path(scratch_folder(pipeline))
        pipeline | beam.Create([1])
    assert folder.is_dir()
    del pipeline
    gc.collect()
    assert not folder.exists()
