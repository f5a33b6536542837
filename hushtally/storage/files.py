"""Reads and writes files on the local disk or, for a URL, on one of Beam's file systems."""

import atexit
import errno
import os
import secrets
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from hushtally.base.folders import sync_names
from hushtally.base.paths import is_url
from hushtally.errors import InputError, OutputError
from hushtally.storage.private import has_private_name

if TYPE_CHECKING:
    from hushtally.storage.remote import RemoteFiles

_CURES = {
    errno.ENOENT: "check the path",
    errno.EISDIR: "give the path of a file",
    errno.ENOTDIR: "part of the path is a file, so move that file or choose another path",
    errno.EACCES: "give this user access to it, or choose another path",
    errno.EROFS: "choose a path on a disk that can be written",
    errno.ENOSPC: "free some space and try again",
    errno.ENAMETOOLONG: "choose a shorter name",
    errno.ELOOP: "remove or correct the symbolic link",
}
# After any other error, such as a refusal, something may be at the path.
NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL)
_unfinished: set[str] = set()
_starting_a_file = threading.RLock()


def remote_files() -> "RemoteFiles":
    from hushtally.storage.remote import RemoteFiles

    return RemoteFiles()


def join(folder: str, *names: str) -> str:
    """Joins path parts with slashes, which works for both local paths and URLs."""
    return "/".join([folder.rstrip("/"), *names])


def base_name(path: str) -> str:
    """The last part of a local path or a URL."""
    return os.path.basename(path.rstrip("/"))  # noqa: PTH119 (it may be a URL)


def explain(error: OSError) -> str:
    """The cause of a failure, followed by its cure if there is a usual one."""
    cause, cure = error.strerror or str(error), _CURES.get(error.errno or 0)
    return f"{cause}; {cure}" if cure else cause


def exists(path: str) -> bool:
    """Whether anything is at this path. A broken symbolic link counts, and a prefix in use."""
    try:
        return remote_files().exists(path) if is_url(path) else _is_on_disk(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {explain(error)}") from None


def _is_on_disk(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        if error.errno not in NOT_THERE:
            raise
        return False
    return True


def is_folder(path: str) -> bool:
    """Whether the path is a local folder. A URL never is."""
    return not is_url(path) and os.path.isdir(path)  # noqa: PTH112 (never raises)


@contextmanager
def reading(path: str) -> Iterator[IO[bytes]]:
    """Opens a file for reading bytes. Raises InputError if opening or reading fails."""
    try:
        with remote_files().open(path) if is_url(path) else Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {explain(error)}") from None


def read(path: str) -> bytes:
    """A file's whole content. Raises InputError if it cannot be read."""
    with reading(path) as file:
        return file.read()


def read_if_there(path: str) -> bytes:
    """As `read`, but a missing file is empty. One that is there and cannot be read is an error."""
    try:
        return read(path)
    except InputError:
        if not exists(path):
            return b""
    return read(path)  # another process may just have written it


def write(
    path: str, content: bytes | Iterable[bytes], *, make_folder: bool = True, private: bool = False
) -> None:
    """Writes a file atomically and durably, creating its folder if needed.

    Whatever holds reports or exact counts must be `private`: only its owner can read such a local
    file, or enter a folder that was created for it. A file that `tighten` knows by its name always
    is. A reader never sees part of the content. Raises OutputError on failure.
    """
    if not is_url(path):
        path = str(Path(path))  # without a final slash
        private = private or has_private_name(path)
        if make_folder:
            make_folder_of(path, private=private)
    pieces = [content] if isinstance(content, bytes) else content
    _write_together({path: pieces}, 0o600 if private else 0o666)


def write_all(files: Mapping[str, bytes]) -> None:
    """Like `write` for each path, but cheaper, since the files share their waits for the disk."""
    local = {os.path.dirname(path): path for path in files if not is_url(path)}  # noqa: PTH120
    for path in local.values():
        make_folder_of(path)
    _write_together({path: [content] for path, content in files.items()}, 0o666)


def _cannot_write(path: str, error: OSError) -> OutputError:
    return OutputError(f"cannot write {path}: {explain(error)}")


def make_folder_of(path: str, *, private: bool = False) -> None:
    """The folders above a private one are made as usual, since they may come to hold `output`."""
    try:
        if not is_url(path):
            Path(path).parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        cause = "part of its path is a file, not a folder; move that file or choose another path"
        raise _cannot_write(path, NotADirectoryError(cause)) from None
    except OSError as error:
        raise _cannot_write(path, error) from None


def _write_together(files: Mapping[str, Iterable[bytes]], mode: int) -> None:
    """Each local file is on the disk before it gets its name. Each folder is synced once."""
    temporaries = {path: _temporary_name(path) for path in files if not is_url(path)}
    started: dict[str, IO[bytes]] = {}
    path, opener = "", partial(os.open, mode=mode)
    try:
        for path, pieces in files.items():
            if path not in temporaries:
                remote_files().write(path, pieces)
                continue
            _check_replaceable(path)
            with _starting_a_file:
                _unfinished.add(temporaries[path])
                # A stated buffer size saves a system call.
                file = started[path] = open(temporaries[path], "xb", 1 << 13, opener=opener)  # noqa: SIM115
            file.writelines(pieces)
            file.flush()
        for path in started:
            with started[path] as finished:
                os.fsync(finished.fileno())
        for path, temporary in temporaries.items():
            os.replace(temporary, path)  # noqa: PTH105 (pathlib costs as much as the call)
            _unfinished.discard(temporary)
        for path in {os.path.dirname(each): each for each in started}.values():  # noqa: PTH120
            sync_names(Path(path).parent)
    except OSError as error:
        raise _cannot_write(path, error) from None
    finally:
        _abandon(started.values(), _unfinished.intersection(temporaries.values()))


def _temporary_name(path: str) -> str:
    name = os.path.basename(path)  # noqa: PTH119
    short = name if len(os.fsencode(name)) <= 200 else name[:50]  # leaves room
    return f"{path.removesuffix(name)}.{short}.{secrets.token_hex(6)}.tmp"


def _abandon(files: Iterable[IO[bytes]], temporaries: set[str]) -> None:
    for file in files:
        with suppress(OSError):  # closing repeats the write that failed
            file.close()
    for temporary in temporaries:
        with suppress(OSError):
            Path(temporary).unlink()
        _unfinished.discard(temporary)


def _check_replaceable(path: str) -> None:
    try:
        mode = os.stat(path).st_mode  # noqa: PTH116
    except OSError:
        return
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(mode):  # renaming would replace the device or the pipe
        raise OSError("it is not a regular file; give the path of a file")


@atexit.register
def _remove_unfinished() -> None:
    """After Ctrl-C, Python drops Beam's worker threads without running their `finally`."""
    _starting_a_file.acquire()  # never released, so that no thread starts another file
    _abandon([], _unfinished.copy())


def delete(path: str) -> None:
    """Removes a file, with the versions that a bucket keeps of it. It may already be gone."""
    try:
        if is_url(path):
            remote_files().delete(path)
        else:
            Path(path).unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"cannot remove {path}: {explain(error)}") from None
