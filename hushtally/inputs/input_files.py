"""Finds the report files that a run's inputs name, and names whatever it leaves out."""

import glob
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from hushtally import storage
from hushtally.base.paths import is_inside, is_url
from hushtally.config.model import Config
from hushtally.errors import InputError
from hushtally.ingest import report_files
from hushtally.inputs.completeness import COLLECTOR_FOLDER, COMPLETE_FILE
from hushtally.storage import FileInfo
from hushtally.wire import delivery_files

# Where Beam's and Hadoop's writers keep their attempts, which repeat the finished files.
_WORK_FOLDER = re.compile(r"beam-temp-.*|\.temp.*|_temporary")
KEEP_FILE = ".keep"  # makes a folder in a bucket exist while it holds no reports
# What hushtally and Hadoop keep beside reports.
_EXPECTED = re.compile(
    rf"{COMPLETE_FILE}|\..+\.lock|{re.escape(COLLECTOR_FOLDER)}|\..+\.[0-9a-f]{{12}}\.tmp|_SUCCESS"
    r"|\..+\.crc|\..+\.clock-jump|\.keep"
)
_WILDCARD = re.compile(r"[*?[]")
_NAMES_SHOWN = 20

_UNFINISHED_WRITE = "folder(s) of a write that is unfinished or failed"
_UNFINISHED_COPY = "file(s) named as unfinished copies"
_MAC_METADATA = "file(s) of macOS metadata"
_HIDDEN = "hidden file(s) or folder(s); to have one read, remove the dot that starts its name"
_OTHER = f"file(s) that are not report files, whose names end in {', '.join(report_files.SUFFIXES)}"

_log = logging.getLogger(__name__)
_already_named: set[str] = set()  # a stream lists its input again and again


def expand(inputs: Sequence[str], config: Config | None = None) -> list[str]:
    """The inputs, with each pattern replaced by the report files and folders that it matches.

    Raises InputError if an input does not exist, or a pattern matches neither.
    """
    paths = []
    for name in inputs:
        if is_url(name):
            paths.append(name)
        elif not storage.exists(name):
            paths += _matches(name, config)
        elif len(inputs) > 1 and _is_a_writers_own(name):
            _name_once([name], config)  # a shell has expanded `incoming/*`
        else:
            paths.append(name)
    return paths


def list_inputs(inputs: Sequence[str], config: Config | None = None) -> list[FileInfo]:
    """Each report file under these files, folders and patterns, once."""
    return without_deliveries(search(expand(inputs, config), config)[0])


def is_delivery(path: str) -> bool:
    return path.lower().endswith(delivery_files.SUFFIX)


def without_deliveries(files: Iterable[FileInfo]) -> list[FileInfo]:
    return [file for file in files if not is_delivery(file.path)]


def search(roots: Sequence[str], config: Config | None = None) -> tuple[list[FileInfo], list[str]]:
    """Each report file and delivery at or below the roots, in order, and the URLs that are empty.

    Anything else is named in a warning, once in a process, unless hushtally itself keeps it there.
    """
    found: dict[str, FileInfo] = {}
    left_out: list[str] = []
    absent = []

    def is_wanted(path: str, is_folder: bool) -> bool:
        if not (wanted := _is_input(path, is_folder)):
            left_out.append(path)
        return wanted

    for root in roots:
        below = storage.walk(root, is_wanted)
        if is_url(root):
            # As on a disk, a name is a pattern only if nothing has that very name.
            if not (below or storage.exists(root)):
                below = storage.walk_matches(root, is_wanted) if _WILDCARD.search(root) else []
                absent += [] if below else [root]
        elif not (
            storage.is_folder(root) or is_delivery(root) or report_files.is_report_file(root)
        ):
            report_files.check_name(root)
        found |= {file.path: file for file in below}
    _name_once((path for path in left_out if path not in found), config)
    for path in found:
        if not path.isascii():
            report_files.check_encoding(path)
    for root in sorted(set(absent) - _already_named):
        _already_named.add(root)
        _log.warning("warning: %s matches no report file", root)
    return [found[path] for path in sorted(found)], absent


def _matches(pattern: str, config: Config | None) -> list[str]:
    if not _WILDCARD.search(pattern):
        raise InputError(f"{pattern} does not exist, so nothing was charged; check the path")
    # To glob, `**.pb` is only `*.pb`.
    spelled_out = re.sub(r"(?<![^/\\])\*\*(?=[^/\\*])", "**/*", pattern)
    parts = PurePath(spelled_out).parts
    fixed = next(at for at, part in enumerate(parts) if _WILDCARD.search(part))
    for at in range(fixed, len(parts)):
        for folder in glob.glob(str(PurePath(*parts[:at])), recursive=True):  # noqa: PTH207
            storage.names_in(folder)  # raises for an unreadable folder, which glob passes over
    kept, left_out = [], []
    for match in sorted(glob.glob(spelled_out, recursive=True)):  # noqa: PTH207
        steps = PurePath(match).parts
        work = [at for at in range(fixed, len(steps) - 1) if _WORK_FOLDER.fullmatch(steps[at])]
        if work:
            left_out.append(str(PurePath(*steps[: work[0] + 1])))
        elif _is_named_as_input(match, storage.is_folder(match)):
            kept.append(match)
        else:
            left_out.append(match)
    _name_once(left_out, config)
    if not kept:
        raise InputError(
            f"the pattern {pattern} matches no report file or folder, so nothing was charged; "
            "check the pattern, or name the folder instead"
        )
    return kept


def _is_input(path: str, is_folder: bool) -> bool:
    return not storage.base_name(path).startswith(".") and _is_named_as_input(path, is_folder)


def _is_named_as_input(path: str, is_folder: bool) -> bool:
    name = storage.base_name(path)
    if is_folder:
        return not _WORK_FOLDER.fullmatch(name)
    return not name.startswith("._") and (is_delivery(path) or report_files.is_report_file(path))


def _is_a_writers_own(path: str) -> bool:
    name = PurePath(path).name
    return bool((_WORK_FOLDER if storage.is_folder(path) else _EXPECTED).fullmatch(name))


def _name_once(paths: Iterable[str], config: Config | None) -> None:
    by_reason = defaultdict(list)
    for path in sorted(set(paths) - _already_named):
        name = storage.base_name(path)
        if _EXPECTED.fullmatch(name):
            continue
        one_name = storage.canonical(path)
        if one_name not in _already_named and not (config and _is_configured(path, config)):
            by_reason[_reason(name)].append(path)
        _already_named.update((path, one_name))
    for reason, named in by_reason.items():
        shown = ", ".join(
            each if each.isprintable() else ascii(each) for each in named[:_NAMES_SHOWN]
        )
        more = f" and {len(named) - _NAMES_SHOWN:,} more" if len(named) > _NAMES_SHOWN else ""
        _log.warning("warning: left out %s%s: %d %s", shown, more, len(named), reason)


def _is_configured(path: str, config: Config) -> bool:
    """Whether the configuration puts this file of hushtally's own in the input folder."""
    own = [config.rejected, config.state, config.output, config.complete_through]
    if any(each and is_inside(path, each) for each in own):
        # Unless the reports are kept in that folder too.
        return not report_files.is_report_file(path)
    return storage.canonical(path).startswith(storage.canonical(config.ledger))


def _reason(name: str) -> str:
    if _WORK_FOLDER.fullmatch(name):
        return _UNFINISHED_WRITE
    if name.startswith("._") or name == ".DS_Store":
        return _MAC_METADATA
    if name.lower().endswith((".tmp", ".part", ".partial", ".crdownload")):
        return _UNFINISHED_COPY
    return _HIDDEN if name.startswith(".") else _OTHER
