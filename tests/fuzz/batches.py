"""The atheris target for reading and validating. Run it with `make fuzz`."""

import gzip
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["hushtally", "tests"]):
    from hushtally.ingest.records import to_record
    from hushtally.ingest.report_files import SUFFIXES, DamagedFileError, read_batches
    from hushtally.wire.batches import Outline
    from tests.hostile.reference import assert_agreement

from tests.hostile.odd_batches import batch, report


def check(folder, data):
    """The first byte says whether the rest is a batch or a file, and of which kind."""
    kind, content = int.from_bytes(data[:1]), data[1:]
    payloads = [content]
    if kind < len(SUFFIXES):
        path = folder / f"reports{SUFFIXES[kind]}"
        path.write_bytes(content)
        with suppress(DamagedFileError):
            payloads = list(read_batches(str(path)))
    assert_agreement(payloads)
    # A report beside one that differs in a byte, since the parser reads them together.
    if len(content) > 2:
        at, first = content[0] % (len(content) - 2), content[2:]
        changed = first[:at] + content[1:2] + first[at + 1 :]
        assert_agreement([Outline(reports=[first, changed]).SerializeToString()])


def write_corpus(folder):
    """The parsers give no coverage to steer by, so the search starts from many odd batches."""
    folder.mkdir()
    for seed in range(400):
        content = batch(Random(seed))
        kind = seed % 40
        if kind < len(SUFFIXES):
            content = to_record(content) * 2 if "tfrecord" in SUFFIXES[kind] else content
            content = gzip.compress(content, mtime=0) if "gz" in SUFFIXES[kind] else content
        (folder / f"report{seed}").write_bytes(b"\xff\0\0" + report(Random(seed), in_order=True))
        (folder / str(seed)).write_bytes(bytes([kind]) + content)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_corpus(Path(name, "corpus"))
        atheris.Setup([*sys.argv, f"{name}/corpus"], lambda data: check(Path(name), data))
        atheris.Fuzz()
