"""Report files: one batch in a .pb, many in a .tfrecord, and either under gzip."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO

import google_crc32c

from hushtally import storage
from hushtally.base.limits import MAX_BATCH_BYTES, MAX_COMPRESSION_RATIO, MAX_DECOMPRESSED_BYTES
from hushtally.errors import InputError, UsageError

SUFFIXES = (".pb", ".pb.gz", ".tfrecord", ".tfrecord.gz")
_HEADER_BYTES = 12  # a record's length, and the checksum of that length
RECORD_OVERHEAD = _HEADER_BYTES + 4


class DamagedFileError(InputError):
    """A file that is cut off or corrupt."""


def is_report_file(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def is_compressed(path: str) -> bool:
    return path.lower().endswith(".gz")


def holds_one_batch(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith(".pb")


def check_name(path: str) -> None:
    if not is_report_file(path):
        raise UsageError(f"{path} is not a report file; its name must end in {', '.join(SUFFIXES)}")


def read_batches(path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
    """Yields the serialized batches of a file, or of the records between two offsets.

    Raises DamagedFileError if the file is cut off, corrupt or over a limit on size.
    """
    with _opened(path) as (file, packed):
        if holds_one_batch(path):
            payload = file.read(MAX_BATCH_BYTES + 1)
            if len(payload) > MAX_BATCH_BYTES:
                raise _too_large()
            yield payload
            return
        if start:
            file.seek(start)
        offset, records, compressed = start, 0, is_compressed(path)
        while offset != stop and (header := file.read(_HEADER_BYTES)):
            yield (payload := _read_record(file, header, offset))
            offset += len(payload) + RECORD_OVERHEAD
            if compressed:
                records += 1
                _check_unpacking(offset, records, packed)
        if stop is not None and offset != stop:
            raise ValueError("it changed while it was being read")


def record_starts(path: str, apart: int) -> Iterator[tuple[int, int]]:
    """The offsets and numbers of records at least so far apart, from the headers alone.

    It ends at a damaged header, which is for `read_batches` to report.
    """
    with storage.reading(path) as file:
        offset = number = last = 0
        while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES:
            if (length := _length_in(header)) is None or length > MAX_BATCH_BYTES:
                return
            if offset - last >= apart:
                yield (last := offset), number
            offset, number = offset + length + RECORD_OVERHEAD, number + 1
            file.seek(offset)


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


def _read_record(file: IO[bytes], header: bytes, offset: int) -> bytes:
    if len(header) < _HEADER_BYTES:
        raise ValueError(f"it ends inside the record at byte {offset:,}")
    if (length := _length_in(header)) is None:
        raise ValueError(f"no TFRecord starts at byte {offset:,}")
    if length > MAX_BATCH_BYTES:
        raise _too_large()
    payload, footer = file.read(length), file.read(4)
    if len(footer) < 4:
        raise ValueError(f"it ends inside the record at byte {offset:,}")
    if footer != _checksum(payload):
        raise ValueError(f"the record at byte {offset:,} fails its checksum")
    return payload


@lru_cache(maxsize=1024)
def _length_in(header: bytes) -> int | None:
    return int.from_bytes(header[:8], "little") if header[8:] == _checksum(header[:8]) else None


def _check_unpacking(unpacked: int, records: int, packed: IO[bytes]) -> None:
    if unpacked > MAX_DECOMPRESSED_BYTES:
        raise ValueError(f"it unpacks to over {MAX_DECOMPRESSED_BYTES >> 30} GiB; split it")
    # Randomized reports never pack so well. A record costs about as much as 200 bytes to read.
    work = unpacked + 200 * records
    if work > 2 * MAX_BATCH_BYTES and work > MAX_COMPRESSION_RATIO * packed.tell():
        raise ValueError(
            f"it unpacks to over {MAX_COMPRESSION_RATIO} times its size, like a decompression bomb"
        )


def _too_large() -> ValueError:
    return ValueError(f"a batch in it is over the limit of {MAX_BATCH_BYTES >> 20} MiB")


def _checksum(data: bytes) -> bytes:
    """TFRecord's masked CRC-32C."""
    crc: int = google_crc32c.value(data)
    return ((((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def to_record(payload: bytes) -> bytes:
    length = len(payload).to_bytes(8, "little")
    return b"".join((length, _checksum(length), payload, _checksum(payload)))


def write_batches(path: str, payloads: Iterable[bytes]) -> None:
    """Writes a report file. In a .pb file the batches are joined into one with the last id."""
    check_name(path)
    pieces = _one_batch(payloads) if holds_one_batch(path) else map(to_record, payloads)
    storage.write(path, _gzipped(pieces) if is_compressed(path) else pieces)


def _one_batch(payloads: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for payload in payloads:
        size += len(payload)
        if size > MAX_BATCH_BYTES:
            raise UsageError(
                f"a .pb file holds one batch of at most {MAX_BATCH_BYTES >> 20} MiB; "
                "write a .tfrecord file instead"
            )
        yield payload


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=3, wbits=zlib.MAX_WBITS | 16)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
