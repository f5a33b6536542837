"""Lists the files in a folder, on the local disk or at a URL."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hushtally.base.paths import is_url
from hushtally.errors import InputError
from hushtally.storage.file_info import FileInfo
from hushtally.storage.files import NOT_THERE, base_name, explain, is_folder, join, remote_files


def names_in(folder: str) -> set[str]:
    """The names of the entries in a folder, or an empty set if there is no such folder."""
    if is_url(folder):
        return {file.path.rsplit("/", 1)[-1] for file in walk(folder)}
    try:
        return set(os.listdir(folder))  # noqa: PTH208 (several times faster)
    except OSError as error:
        if error.errno in NOT_THERE:
            return set()
        raise InputError(f"cannot read {folder}: {explain(error)}") from None


def folders_in(folder: str) -> list[str]:
    """The folders directly in a local folder, except hidden ones."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [each.path for each in entries if each.is_dir() and not each.name.startswith(".")]
    return []


def _is_visible(path: str, is_folder: bool) -> bool:
    return not base_name(path).startswith(".")


def starting_with(folder: str, prefix: str) -> list[FileInfo]:
    """The files in a folder whose names start so, hidden or not. Errors give a shorter list."""
    found = []
    with suppress(OSError):
        if is_url(folder):
            return remote_files().starting_with(join(folder, prefix))
        for path in Path(folder).glob(f"{prefix}*"):
            status = path.stat()
            found.append(FileInfo(str(path), status.st_size, status.st_mtime))
    return found


def walk(path: str, is_wanted: Callable[[str, bool], bool] = _is_visible) -> list[FileInfo]:
    """Lists the files below a folder. For a file, it lists that file.

    `is_wanted` gets each path below the folder, and whether that is a folder too. By default,
    hidden files and folders are left out.
    """
    try:
        if is_url(path):
            return _reached(remote_files().walk(path), len(path.rstrip("/")) + 1, is_wanted)
        return list(_walk_local(canonical(path), set(), is_wanted))
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {explain(error)}") from None


def walk_matches(pattern: str, is_wanted: Callable[[str, bool], bool]) -> list[FileInfo]:
    """As `walk`, for all that a URL with wildcards matches."""
    start = re.split(r"[*?[]", pattern)[0].rfind("/") + 1
    try:
        return _reached(remote_files().matching(pattern), start, is_wanted)
    except OSError as error:
        raise InputError(f"cannot read {pattern}: {explain(error)}") from None


def links_to(targets: Collection[str], roots: Iterable[str]) -> list[str]:
    """The symbolic links, among these paths and below them, that lead to one of these files."""
    local = [Path(root) for root in roots if targets and not is_url(root)]
    paths = (path for root in local for path in (root, *root.rglob("*")))
    return [str(path) for path in paths if path.is_symlink() and os.path.realpath(path) in targets]


def canonical(path: str) -> str:
    """The path with symbolic links resolved, so that each file has one name.

    A link keeps its own name if its target is missing or has another extension, because the
    extension determines the file's format.
    """
    if is_url(path):
        return path
    link, real = Path(path).absolute(), Path(os.path.realpath(path))
    return str(
        real if real.is_dir() or (real.exists() and _extension(real) == _extension(link)) else link
    )


def _extension(path: Path) -> list[str]:
    suffixes = [each.lower() for each in path.suffixes]
    return suffixes[-2:] if suffixes[-1:] == [".gz"] else suffixes[-1:]


def _reached(
    files: list[FileInfo], start: int, is_wanted: Callable[[str, bool], bool]
) -> list[FileInfo]:
    """The objects that a walk would reach from a root that takes up `start` characters."""

    def is_reached(path: str) -> bool:
        folders = (path[:at] for at in range(start, len(path)) if path[at] == "/")
        return all(is_wanted(each, True) for each in folders) and is_wanted(path, False)

    return [file for file in files if len(file.path) < start or is_reached(file.path)]


def _walk_local(
    path: str, visited: set[str], is_wanted: Callable[[str, bool], bool]
) -> Iterator[FileInfo]:
    if not Path(path).is_dir():
        status = Path(path).stat()
        yield FileInfo(path, status.st_size, status.st_mtime)
    elif path not in visited:
        visited.add(path)
        with os.scandir(path) as entries:
            for entry in entries:
                is_link = entry.is_symlink()
                if not is_wanted(entry.path, is_folder(entry.path) if is_link else entry.is_dir()):
                    continue
                if is_link or entry.is_dir():
                    yield from _walk_local(canonical(entry.path), visited, is_wanted)
                    continue
                try:
                    status = entry.stat()
                except FileNotFoundError:  # a writer's temporary file, just renamed
                    continue
                yield FileInfo(entry.path, status.st_size, status.st_mtime)
