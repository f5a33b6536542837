"""Report files: one batch in a .pb, many in a .tfrecord, and either under gzip."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import numpy as np

from hushtally import storage
from hushtally.base.limits import (
    MAX_BATCH_BYTES,
    MAX_BATCH_REPORTS,
    MAX_COMPRESSION_RATIO,
    MAX_DECOMPRESSED_BYTES,
)
from hushtally.errors import InputError, UsageError
from hushtally.ingest.records import (
    HEADER_BYTES,
    RECORD_OVERHEAD,
    TOO_LARGE,
    Block,
    length_in,
    read_records,
    to_record,
)
from hushtally.wire.batches import is_too_large

SUFFIXES = (".pb", ".pb.gz", ".tfrecord", ".tfrecord.gz")
_RECORD_WORK = 200  # a record costs about as much to read as this many bytes
_BLOCK_BYTES = 9 << 18  # a little more than makes `Batches` full
_SMALL_BLOCK_BYTES = 32 << 10  # for callers that may want only the first batch
_GZIP_START = b"\x1f\x8b"
_SHARD = re.compile(r"-\d{5,}-of-\d{5,}")
# Beam puts the shard, and any window, after the name that it was given.
_SHARD_OF_RECORDS = re.compile(rf"\.tfrecords?(\.gz)?(-.*)?{_SHARD.pattern}(\.gz)?$")


class DamagedFileError(InputError):
    """A file that is cut off or corrupt."""


def is_report_file(path: str) -> bool:
    """Whether the name is a report file's. A shard whose name does not say is opened to see."""
    name = storage.base_name(path).lower()
    if name.endswith(SUFFIXES) or _SHARD_OF_RECORDS.search(name):
        return True
    is_shard = re.search(rf"{_SHARD.pattern}(\.tfrecords)?(\.gz|\.gzip)?$", name)
    return bool(is_shard) and _starts_with_a_record(path)


def is_compressed(path: str) -> bool:
    """Whether the file is gzipped. Beam can gzip a shard without saying so in its name."""
    name = storage.base_name(path).lower()
    if name.endswith((".gz", ".pb")) or (name.endswith(".tfrecord") and not _SHARD.search(name)):
        return name.endswith(".gz")
    with storage.reading(path) as file:
        header = file.read(HEADER_BYTES)
    return header.startswith(_GZIP_START) and length_in(header) is None


def _starts_with_a_record(path: str) -> bool:
    try:
        with _opened(path) as (file, _):
            header = file.read(HEADER_BYTES)
    except DamagedFileError:
        return True  # it may hold reports, so reading it must fail aloud
    return not header or length_in(header) is not None


def holds_one_batch(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith(".pb")


def check_name(path: str) -> None:
    """Raises UsageError unless the name's ending gives a report file's format."""
    if not path.lower().endswith(SUFFIXES):
        raise UsageError(f"{path} is not a report file; its name must end in {', '.join(SUFFIXES)}")


def check_encoding(path: str) -> None:
    """Raises UsageError if the path is not text, and so cannot be recorded in `state`."""
    try:
        path.encode()
    except UnicodeEncodeError:
        raise UsageError(f"the path {path!a} is not valid UTF-8; rename the file") from None


def read_batches(path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
    """Yields the serialized batches of a file, or of the records between two offsets.

    Raises DamagedFileError if the file is cut off, corrupt or over a limit on size.
    """
    for block in read_blocks(path, start, stop, _SMALL_BLOCK_BYTES):
        yield from block.payloads


def read_blocks(
    path: str, start: int = 0, stop: int | None = None, size: int = _BLOCK_BYTES
) -> Iterator[Block]:
    """As `read_batches`, but many batches at a time."""
    with _opened(path) as (file, packed):
        if holds_one_batch(path):
            payload = file.read(MAX_BATCH_BYTES + 1)
            if len(payload) > MAX_BATCH_BYTES:
                raise ValueError(TOO_LARGE)
            yield Block([payload], np.array([len(payload) + RECORD_OVERHEAD]))
            return
        if start:
            file.seek(start)
        records, compressed = 0, is_compressed(path)
        for block in read_records(file, start, stop, size):
            yield block
            if compressed:
                records += len(block.payloads)
                _check_unpacking(int(block.ends[-1]), records, packed)


def read_range(path: str, start: int, stop: int) -> bytes:
    """The unpacked bytes between two offsets, or fewer if the file ends before."""
    with _opened(path) as (file, _):
        file.seek(start)
        return file.read(stop - start)


@contextmanager
def _opened(path: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yields the decompressed content and the file as it is stored."""
    with storage.reading(path) as file:
        try:
            if not is_compressed(path):
                yield file, file
                return
            if not file.read(1):
                raise ValueError("it is empty, which no gzip file is")
            file.seek(0)
            # The buffer answers the small reads of records without running Python code.
            yield io.BufferedReader(gzip.GzipFile(fileobj=file)), file
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DamagedFileError(f"{path} is cut off or corrupt: {error}") from None


def _check_unpacking(unpacked: int, records: int, packed: IO[bytes]) -> None:
    if unpacked > MAX_DECOMPRESSED_BYTES:
        raise ValueError(f"it unpacks to over {MAX_DECOMPRESSED_BYTES >> 30} GiB; split it")
    # Randomized reports never pack so well.
    work = unpacked + _RECORD_WORK * records
    if work > 2 * MAX_BATCH_BYTES and work > MAX_COMPRESSION_RATIO * packed.tell():
        raise ValueError(
            f"it unpacks to over {MAX_COMPRESSION_RATIO} times its size, like a decompression "
            "bomb; if you trust it, store it uncompressed"
        )


def write_batches(path: str, payloads: Iterable[bytes]) -> None:
    """Writes a report file. In a .pb file the batches are joined into one with the last id."""
    check_name(path)
    check_encoding(path)
    pieces = _one_batch(payloads) if holds_one_batch(path) else map(to_record, payloads)
    storage.write(path, _gzipped(pieces) if path.lower().endswith(".gz") else pieces, private=True)


def _one_batch(payloads: Iterable[bytes]) -> Iterator[bytes]:
    batch = io.BytesIO()
    for payload in payloads:
        batch.write(payload)
        if batch.tell() > MAX_BATCH_BYTES:
            break
    if is_too_large(batch.getvalue()):
        raise UsageError(
            f"a .pb file holds one batch of at most {MAX_BATCH_BYTES >> 20} MiB and "
            f"{MAX_BATCH_REPORTS:,} reports; write a .tfrecord file instead"
        )
    yield batch.getvalue()


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Compresses the pieces, but never so well that `_check_unpacking` would refuse them."""
    new_compressor = partial(zlib.compressobj, level=3, wbits=zlib.MAX_WBITS | 16)
    compressor, unpacked, packed = new_compressor(), 0, 0
    for records, piece in enumerate(pieces, 1):
        unpacked += len(piece)
        if unpacked > MAX_DECOMPRESSED_BYTES:
            raise UsageError(
                f"a gzipped file holds at most {MAX_DECOMPRESSED_BYTES >> 30} GiB; leave .gz out "
                "of the name, or write several files"
            )
        work = unpacked + _RECORD_WORK * records
        if work > MAX_BATCH_BYTES + packed * MAX_COMPRESSION_RATIO // 2:
            output = compressor.flush() + gzip.compress(piece, compresslevel=0, mtime=0)
            compressor = new_compressor()
        else:
            output = compressor.compress(piece)
        packed += len(output)
        yield output
    yield compressor.flush()
