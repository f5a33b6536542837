"""Beam's file systems, for the paths that are URLs. Only `matching` takes a pattern."""

import io
import logging
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import IO, Any, cast

from apache_beam.io.filesystem import CompressionTypes, FileSystem
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import S3Options

from hushtally.base.extras import needs_extra
from hushtally.base.times import DAY
from hushtally.errors import HushtallyError
from hushtally.storage.file_info import FileInfo

_IN_MEMORY_BYTES = 16 << 20
_NOT_ALLOWED = (400, 403, 405, 501)  # by a policy, a lock or a server without versions
_CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "gz": "application/gzip",
    "html": "text/html; charset=utf-8",
    "json": "application/json",
}
_log = logging.getLogger(__name__)
_warned_of: set[str] = set()  # buckets


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Each file system raises errors of its own client library."""
    try:
        yield
    except (OSError, HushtallyError):
        raise
    except Exception as error:
        raise OSError(str(error)) from error


class _Reader(io.BufferedIOBase):
    """An object is fetched as it is read, so any call can meet the client library's errors."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        with _as_os_error():
            return bytes(self._file.read(size))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _as_os_error():
            self._file.seek(offset, whence)
            return self.tell()

    def tell(self) -> int:
        return int(self._file.tell())

    def close(self) -> None:
        super().close()
        self._file.close()


def _warn_of_recovery(bucket: str, why: str) -> None:
    if bucket not in _warned_of:
        _warned_of.add(bucket)
        _log.warning("warning: reports and counts deleted from %s %s", bucket, why)


class _Store:
    """Any of Beam's file systems, of which nothing more is known."""

    def __init__(self, path: str) -> None:
        self._system: Any = FileSystems.get_filesystem(path)

    def exists(self, path: str) -> bool:
        return bool(self._system.exists(path))

    def open(self, path: str) -> Any:
        return self._system.open(path, compression_type=CompressionTypes.UNCOMPRESSED)

    def upload(self, path: str, content: IO[bytes], content_type: str) -> None:
        folder, name = path.rsplit("/", 1)
        temporary = f"{folder}/.{name}.{secrets.token_hex(6)}.tmp"
        try:
            with self._system.create(temporary, content_type) as file:
                shutil.copyfileobj(content, file, _IN_MEMORY_BYTES)
            self._system.rename([temporary], [path])
        except Exception:
            with suppress(Exception):
                self.delete(temporary)
            raise

    def delete(self, path: str) -> None:
        self._system.delete([path])

    def list(self, prefix: str, *, deep: bool = True) -> Iterator[FileInfo]:
        """The objects whose URLs start so. Without `deep`, those in subfolders may be left out."""
        escaped = re.sub(r"[*?[]", r"[\g<0>]", prefix)
        (match,) = self._system.match([escaped + ("**" if deep else "*")])
        for file in match.metadata_list:
            yield FileInfo(file.path, file.size_in_bytes, file.last_updated_in_seconds)


def _split(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


# The two stores below use the client that Beam has configured, and not Beam's own operations.
# Those shift modification times by an hour under daylight saving, complete an upload that has
# failed half-way, cannot write an empty object to S3, retry a failed read from it for hours, and
# leave a deleted object's versions behind.


class _CloudStorage(_Store):
    def __init__(self, path: str) -> None:
        needs_extra("google.cloud.storage", "gcp")
        super().__init__(path)

    def upload(self, path: str, content: IO[bytes], content_type: str) -> None:
        from google.cloud.storage.retry import DEFAULT_RETRY

        bucket, key = _split(path)
        size = content.seek(0, 2)
        blob = self._system._gcsIO().client.bucket(bucket).blob(key, chunk_size=_IN_MEMORY_BYTES)
        blob.upload_from_file(
            content, rewind=True, size=size, content_type=content_type, retry=DEFAULT_RETRY
        )

    def delete(self, path: str) -> None:
        from google.api_core.exceptions import NotFound

        (bucket, key), client = _split(path), self._system._gcsIO().client
        blobs = client.list_blobs(bucket, prefix=key, versions=True)
        # The live one goes last, so that the next run finishes an interrupted deletion.
        for generation in sorted(blob.generation for blob in blobs if blob.name == key):
            with suppress(NotFound):
                client.bucket(bucket).delete_blob(key, generation=generation)
        self._check_soft_delete(client, bucket)

    def _check_soft_delete(self, client: Any, bucket: str) -> None:
        from google.api_core.exceptions import Forbidden

        if (url := f"gs://{bucket}") in _warned_of:
            return
        cure = f"`gcloud storage buckets update {url} --clear-soft-delete` turns that off"
        try:
            seconds = client.get_bucket(bucket).soft_delete_policy.retention_duration_seconds
        except Forbidden:
            why = "may be restored if it has soft delete, which takes storage.buckets.get to see"
            _warn_of_recovery(url, f"{why}; {cure}")
            return
        if seconds:
            why = f"can be restored for {seconds / DAY:g} days, because it has soft delete"
            _warn_of_recovery(url, f"{why}; {cure}")

    def list(self, prefix: str, *, deep: bool = True) -> Iterator[FileInfo]:
        bucket, key = _split(prefix)
        client = self._system._gcsIO().client
        for blob in client.list_blobs(bucket, prefix=key, delimiter=None if deep else "/"):
            yield FileInfo(f"gs://{bucket}/{blob.name}", blob.size, blob.updated.timestamp())


class _S3Object(io.RawIOBase):
    """Reads from one response for as long as the reads follow each other."""

    def __init__(self, client: Any, bucket: str, key: str) -> None:
        self._body: Any = None
        head = client.head_object(Bucket=bucket, Key=key)
        # With IfMatch, an object that is replaced meanwhile gives an error and not a mixture.
        self._get = partial(client.get_object, Bucket=bucket, Key=key, IfMatch=head["ETag"])
        self._size, self._position = int(head["ContentLength"]), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        try:
            data = self._next(len(buffer))
        except Exception:  # S3 closes a connection that waits while the reports are counted
            self._hang_up()
            data = self._next(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _next(self, size: int) -> bytes:
        if self._body is None:
            self._body = self._get(Range=f"bytes={self._position}-")["Body"]
        return bytes(self._body.read(size))  # it raises if the response ends early

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position != self._position:
            self._hang_up()
            self._position = position
        return position

    def close(self) -> None:
        super().close()
        self._hang_up()

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None


class _S3(_Store):
    def __init__(self, path: str) -> None:
        needs_extra("boto3", "s3")
        super().__init__(path)
        # Outside a pipeline there are no options, and on a worker they may be a dictionary.
        options = self._system._options or {}
        if not isinstance(options, dict):
            options = options.view_as(S3Options).get_all_options(current_only=True)
        settings = tuple(each for each in options.items() if each[0].startswith("s3_"))
        self._client = _s3_client(settings)

    def exists(self, path: str) -> bool:
        bucket, key = _split(path)
        try:
            self._client.head_object(Bucket=bucket, Key=key)
        except self._client.exceptions.ClientError as error:
            if _status_of(error) != 404:
                raise
            return False
        return True

    def open(self, path: str) -> Any:
        return io.BufferedReader(_S3Object(self._client, *_split(path)), 1 << 20)

    def upload(self, path: str, content: IO[bytes], content_type: str) -> None:
        from boto3.s3.transfer import TransferConfig

        # Its threads cannot start while Python is exiting, when a stream may still be writing.
        in_this_thread = TransferConfig(use_threads=False)
        extra = {"ContentType": content_type}
        self._client.upload_fileobj(content, *_split(path), extra, Config=in_this_thread)

    def delete(self, path: str) -> None:
        bucket, key = _split(path)
        try:
            self._delete_versions(bucket, key)
        except self._client.exceptions.ClientError as error:
            if _status_of(error) not in _NOT_ALLOWED:
                raise
            # Only a bucket with versions answers with a marker. Others need no more permissions.
            if self._client.delete_object(Bucket=bucket, Key=key).get("DeleteMarker"):
                _warn_of_recovery(
                    f"s3://{bucket}",
                    f"can be restored, because their versions could not be removed ({error}); "
                    "allow s3:ListBucketVersions and s3:DeleteObjectVersion, and remove those "
                    "that are left with a lifecycle rule for noncurrent versions",
                )

    def _delete_versions(self, bucket: str, key: str) -> None:
        """The current one goes last, so that the next run finishes an interrupted deletion."""
        paginator = self._client.get_paginator("list_object_versions")
        pages = paginator.paginate(Bucket=bucket, Prefix=key)
        found = [each for each in pages.search("[Versions, DeleteMarkers][]") if each]
        for version in sorted(found, key=lambda each: each["IsLatest"]):
            if version["Key"] == key:
                self._client.delete_object(Bucket=bucket, Key=key, VersionId=version["VersionId"])

    def list(self, prefix: str, *, deep: bool = True) -> Iterator[FileInfo]:
        bucket, key = _split(prefix)
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=bucket, Prefix=key, **({} if deep else {"Delimiter": "/"})
        )
        for page in pages:
            for each in page.get("Contents", ()):
                modified = each["LastModified"].timestamp()
                yield FileInfo(f"s3://{bucket}/{each['Key']}", each["Size"], modified)


def _status_of(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


@lru_cache(maxsize=4)
def _s3_client(settings: tuple[tuple[str, Any], ...]) -> Any:
    """Beam would make a client, and look up its credentials, for each operation."""
    from apache_beam.io.aws.clients.s3.boto3_client import Client

    return Client(dict(settings)).client


def _store_of(path: str) -> _Store:
    return {"gs": _CloudStorage, "s3": _S3}.get(path.partition("://")[0], _Store)(path)


class RemoteFiles:
    """The operations of `storage.files` for URLs. A failure is raised as OSError."""

    def exists(self, path: str) -> bool:
        """Whether there is an object of this name, or any object below it."""
        root = path.rstrip("/")
        with _as_os_error():
            store, is_bucket = _store_of(path), not _split(root)[1]
            if not is_bucket and store.exists(root):
                return True
            return any(store.list(f"{root}/")) or is_bucket  # a missing bucket raises

    def open(self, path: str) -> IO[bytes]:
        with _as_os_error():
            return cast("IO[bytes]", _Reader(_store_of(path).open(path)))

    def write(self, path: str, pieces: Iterable[bytes]) -> None:
        """The upload starts only once the content is whole, so a failure leaves no part of it."""
        extension = path.rpartition(".")[2].lower()
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as content:
            for piece in pieces:
                content.write(piece)
            content.seek(0)
            with _as_os_error():
                content_type = _CONTENT_TYPES.get(extension, "application/octet-stream")
                _store_of(path).upload(path, content, content_type)

    def delete(self, path: str) -> None:
        with _as_os_error():
            _store_of(path).delete(path)

    def starting_with(self, prefix: str, *, deep: bool = False) -> list[FileInfo]:
        """The objects whose URLs start so, without the empty ones that stand for folders."""
        with _as_os_error():
            files = _store_of(prefix).list(prefix, deep=deep)
            return [file for file in files if not file.path.endswith("/")]

    def walk(self, path: str) -> list[FileInfo]:
        """An object store has no empty folders, so a prefix with nothing under it is empty."""
        root = path.rstrip("/")
        if (below := self.starting_with(f"{root}/", deep=True)) or not _split(root)[1]:
            return below
        return [file for file in self.starting_with(root) if file.path == root]

    def matching(self, pattern: str) -> list[FileInfo]:
        """The objects that a pattern matches, or that lie below a folder that it matches."""
        root = pattern.rstrip("/")
        fixed = re.split(r"[*?[]", root)[0]
        if "/" not in fixed.partition("://")[2]:
            raise OSError("a bucket's name cannot be a pattern; name each bucket")
        roots = {root, root.replace("/**/", "/")}  # to Beam, /**/ is at least one folder
        patterns = [each + below for each in roots for below in ("", "/**")]
        wanted = [re.compile(FileSystem.translate_pattern(each)) for each in patterns]
        files = self.starting_with(fixed, deep=True)
        return [file for file in files if any(each.match(file.path) for each in wanted)]
