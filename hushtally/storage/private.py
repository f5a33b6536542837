"""Takes other users' access away from the reports and exact counts that hushtally has stored."""

import logging
import os
import re
import stat
from pathlib import Path

from hushtally.base.paths import is_url

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_PRIVATE_NAME = re.compile(
    r"""\.* (
        \d{8}T\d{6}Z-[0-9a-f]{8,16}\.tfrecord (\.gz|\.json)?  # sealed or archived, or its record
        | replayed-[0-9a-f-]+\.tfrecord
        | [0-9a-f]{24}\.(rejected|json|replayed)
        | (files|collectors)-[0-9a-f-]+\.json  # state
        | \.(census|read)-[0-9a-f-]+  # a job's counts
    ) (\.[0-9a-f]{12}\.tmp)*""",
    re.VERBOSE,
)
_HARMLESS_NAMES = ("COMPLETE", ".COMPLETE.lock", ".hushtally.lock", "clock-jump")
_log = logging.getLogger(__name__)


def has_private_name(path: str) -> bool:
    """Whether hushtally gives this name only to files of reports or exact counts."""
    return bool(_PRIVATE_NAME.fullmatch(Path(path).name))


def tighten(*folders: str | None) -> None:
    """Makes hushtally's files in these folders private, and each folder that holds nothing else.

    It leaves URLs, links in the folders, and what another user owns. Windows has no such modes.
    """
    for folder in folders:
        if folder and not is_url(folder) and os.name == "posix":
            try:
                _tighten(Path(folder), is_ours=False)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                _log.warning("warning: cannot make %s private: %s", folder, error.strerror)


def _tighten(folder: Path, *, is_ours: bool) -> bool:
    """Returns whether all that the folder holds is hushtally's."""
    with os.scandir(folder) as found:
        entries = [each for each in found if each.name not in _HARMLESS_NAMES]
    foreign = 0
    for each in entries:
        if each.is_symlink():
            foreign += 1
        elif not each.is_dir() and (is_ours or _PRIVATE_NAME.fullmatch(each.name)):
            _restrict(each)
        elif each.is_dir() and (is_ours or each.name == ".collector"):
            # Nobody else can enter a private folder, and that of the records grows large.
            if not is_ours or each.stat().st_mode & _OTHERS:
                _tighten(Path(each), is_ours=True)
        elif each.is_dir() and re.fullmatch(r"\d{8}", each.name):  # a day of the archive
            foreign += not _tighten(Path(each), is_ours=False)
        else:
            foreign += 1
    if is_ours := is_ours or (bool(entries) and not foreign):
        _restrict(folder)
    return is_ours


def _restrict(path: Path | os.DirEntry[str]) -> None:
    try:
        found = path.stat()
        if found.st_mode & _OTHERS and found.st_uid == os.geteuid():
            Path(path).chmod(stat.S_IMODE(found.st_mode) & ~_OTHERS)
    except FileNotFoundError:  # another process has renamed or removed it
        return
