"""Which files an input stands for, and that the others are named."""

import gzip
import os
import sys

import apache_beam as beam
import pytest
from apache_beam.io.filesystem import CompressionTypes, FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem

from hushtally.errors import HushtallyError, InputError, UsageError
from hushtally.ingest import report_files
from hushtally.ingest.records import to_record
from hushtally.ingest.report_files import read_batches, write_batches
from hushtally.inputs.input_files import list_inputs
from hushtally.transforms import new_pipeline, run_to_end
from tests.support.deployment import answers, day, deploy

BATCH = answers(day(0), 1)


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(BATCH)


def listed(folder, *inputs, config=None):
    files = list_inputs([str(folder / each) for each in inputs or [""]], config)
    return [os.path.relpath(file.path, folder) for file in files]


def batches_in(folder):
    return [batch for name in listed(folder) for batch in read_batches(str(folder / name))]


def test_the_shards_that_beam_writes_are_read(tmp_path, caplog):
    styles = [
        (prefix, suffix, compression)
        for prefix, suffix in [
            *[(prefix, "") for prefix in ("r", "r.tfrecord", "r.tfrecord.gz", "r.pb")],
            *[("r", suffix) for suffix in (".tfrecord", ".gz", ".tfrecord.gz")],
        ]
        for compression in (CompressionTypes.AUTO, CompressionTypes.GZIP)
    ]
    pipeline = new_pipeline()
    batches = pipeline | beam.Create([BATCH])
    for at, (prefix, suffix, compression) in enumerate(styles):
        batches | str(at) >> beam.io.WriteToTFRecord(
            f"{tmp_path}/{at}/{prefix}",
            file_name_suffix=suffix,
            num_shards=2,
            compression_type=compression,
        )
    run_to_end(pipeline)
    assert len(listed(tmp_path)) == 2 * len(styles)
    assert batches_in(tmp_path) == [BATCH] * len(styles)
    assert "left out" not in caplog.text


def test_a_windowed_shard_is_read_and_a_shard_of_text_is_not(tmp_path):
    name = "output-2026-01-01T00:00:00-2026-01-02T00:00:00-00000-of-00001"
    (tmp_path / name).write_bytes(gzip.compress(to_record(BATCH)))
    (tmp_path / "log-00000-of-00001").write_text("a line of text\n")
    assert batches_in(tmp_path) == [BATCH]


def test_everything_else_is_named_once_except_our_own_files(tmp_path, caplog):
    config = deploy(tmp_path)
    own = ["COMPLETE", ".collector/x", "_SUCCESS", ".a.pb.0123456789ab.tmp"]
    own += [f"{config.rejected}/x.json", f"{config.state}/x", f"{config.output}/x.csv"]
    others = [".b.pb", "._a.pb", "notes.txt", "c.pb.part", "d.pb.bz2"]
    folders = ["beam-temp-r-1", "_temporary", ".temp1234"]
    fill(tmp_path, "a.pb", *own, *others, *(f"{each}/0/x.pb" for each in folders))
    for _ in range(2):
        assert listed(tmp_path, config=config) == ["a.pb"]
    names = [*others, *folders, "hushtally.toml"]
    assert [caplog.text.count(f"{tmp_path}/{name}") for name in names] == [1] * len(names)
    assert caplog.text.count(str(tmp_path)) == len(names)


@pytest.mark.parametrize("pattern", ["**/*.pb", "**.pb", "**", "*", "**/*"])
def test_a_pattern_reaches_every_depth_but_no_unfinished_write(tmp_path, pattern):
    wanted = ["a.pb", "x/b.pb", "x/y/c.pb"]
    fill(tmp_path, *wanted, "COMPLETE", "beam-temp-r-1/d.pb", "x/_temporary/0/e.pb")
    assert listed(tmp_path, pattern) == wanted


def test_a_shells_expansion_of_a_folder_reads_what_the_folder_does(tmp_path):
    fill(tmp_path, "a.pb", "COMPLETE", "beam-temp-r-1/d.pb")
    assert listed(tmp_path, "a.pb", "COMPLETE", "beam-temp-r-1") == ["a.pb"]


@pytest.mark.parametrize("pattern", ["*.pb", "*.txt"])
def test_a_pattern_without_reports_is_an_error(tmp_path, pattern):
    fill(tmp_path, "notes.txt")
    with pytest.raises(InputError, match="matches no report file"):
        listed(tmp_path, pattern)


def test_a_name_that_is_not_text_is_refused_with_its_cure(tmp_path):
    fill(tmp_path, os.fsdecode(b"caf\xe9.pb"))
    with pytest.raises(HushtallyError, match="rename"):
        listed(tmp_path)


@pytest.mark.parametrize(
    "name", ["A.PB.GZ", "[1].pb", "a-00000-of-00001.tfrecord", "x" * 250 + ".pb"]
)
def test_a_written_file_is_read_back(tmp_path, name):
    write_batches(str(tmp_path / name), [BATCH])
    assert batches_in(tmp_path) == [BATCH]
    assert listed(tmp_path, name) == [name]


def test_very_regular_batches_are_not_written_as_a_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(report_files, "MAX_BATCH_BYTES", 100_000)
    write_batches(str(tmp_path / "a.tfrecord.gz"), [b""] * 20_000)
    assert batches_in(tmp_path) == [b""] * 20_000


@pytest.mark.parametrize("ending", ["", "/", "/**/*.pb"])
def test_a_bucket_is_searched_like_a_folder(ending):
    wanted = ["listed://b/in/a.pb", "listed://b/in/x/b.pb"]
    assert [file.path for file in list_inputs([f"listed://b/in{ending}"])] == wanted


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [("gs://b/in", "google.cloud.storage", "gcp"), ("s3://b/in", "boto3", "s3")],
)
def test_a_bucket_without_its_extra_names_it(monkeypatch, url, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=rf"pip install '\.\[{extra}\]'"):
        list_inputs([url])


class ListedFiles(LocalFileSystem):
    """A bucket with fixed names, which Beam matches patterns against as it does for any other."""

    NAMES = ("a.pb", "x/b.pb", "beam-temp-r-1/c.pb", "x/.temp1/d.pb", ".e.pb", "COMPLETE")

    @classmethod
    def scheme(cls):
        return "listed"

    def exists(self, path):
        return False

    def _list(self, dir_or_prefix):
        return (FileMetadata(f"listed://b/in/{name}", 1, 0.0) for name in self.NAMES)
