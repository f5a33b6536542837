"""Beam's file systems, for the paths that are URLs."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from hushtally.errors import HushtallyError
from hushtally.storage import FileInfo


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Each file system raises errors of its own client library."""
    try:
        yield
    except (OSError, HushtallyError):
        raise
    except Exception as error:
        raise OSError(str(error)) from error


class RemoteFiles:
    """The operations of `storage.files` for URLs. A failure is raised as OSError."""

    def exists(self, path: str) -> bool:
        with _as_os_error():
            return bool(FileSystems.exists(path))

    def open(self, path: str) -> IO[bytes]:
        with _as_os_error():
            file: IO[bytes] = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
            return file

    def write(self, path: str, pieces: Iterable[bytes]) -> None:
        folder, name = path.rsplit("/", 1)
        temporary = f"{folder}/.{name}.{secrets.token_hex(6)}.tmp"
        with _as_os_error():
            with FileSystems.create(temporary) as file:
                for piece in pieces:
                    file.write(piece)
            FileSystems.rename([temporary], [path])

    def delete(self, path: str) -> None:
        with _as_os_error():
            FileSystems.delete([path])

    def matching(self, pattern: str) -> list[FileInfo]:
        with _as_os_error():
            (match,) = FileSystems.match([pattern])
        return [
            FileInfo(file.path, file.size_in_bytes, file.last_updated_in_seconds)
            for file in match.metadata_list
        ]

    def walk(self, path: str) -> list[FileInfo]:
        """An object store has no empty folders, so a prefix with nothing under it is empty."""
        root = path.rstrip("/")
        roots = {root, root.replace("/**/", "/")}  # to Beam, /**/ is at least one folder
        with _as_os_error():
            matches = FileSystems.match([each + below for each in roots for below in ("", "/**")])
        return [
            FileInfo(file.path, file.size_in_bytes, file.last_updated_in_seconds)
            for match in matches
            for file in match.metadata_list
            if not file.path.endswith("/")
        ]
