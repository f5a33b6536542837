"""Finds a run's report files, and the time up to which they are known to be complete."""

import glob
import logging
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from hushtally import storage
from hushtally.base.paths import is_inside, is_url
from hushtally.config.model import Config
from hushtally.errors import InputError
from hushtally.ingest import report_files
from hushtally.ingest.completeness import closing_time, collectors_among, with_collectors
from hushtally.storage import FileInfo

# Named like reports, but with an ending that is neither ours nor that of an unfinished copy.
_NEAR_MISS = re.compile(r"\.(pb|tfrecord)(?!.*\.(tmp|part|partial)$)[^/\\]*$", re.IGNORECASE)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listing:
    roots: list[str]  # the inputs, with patterns expanded
    files: list[FileInfo]
    closed_by: int
    has_complete_file: bool = False  # and `closed_by` is its time
    collectors: Sequence[str] = ()  # their folders
    left_out: Sequence[FileInfo] = ()  # what its collector has sealed, and the inputs do not name


def list_delivered(config: Config, inputs: Sequence[str]) -> Listing:
    """The report files, and the time up to which every collector has delivered its reports."""
    if config.complete_through:
        folders = {*inputs, *map(_folder_of, (config.complete_through, *inputs))}
    else:
        began, roots = int(time.time()), expand(inputs)
        found = _list_under(roots)
        # A collector's folder may lie below an input, or be all that a pattern matches files in.
        folders = {*roots, *(_folder_of(file.path) for file in found)}
        config = with_collectors(config, sorted(folders))
        if not config.complete_through:
            return Listing(roots, found, began)
    # The file's time holds only for a listing of the whole folder, made after it was read.
    closed_by = closing_time(config)
    collectors = collectors_among(sorted(folders))
    unnamed = [each for each in collectors if not any(is_inside(each, root) for root in inputs)]
    sealed = _list_under(unnamed)
    roots = expand(inputs)
    found = _list_under(roots)
    named = {file.path for file in found}
    left_out = [each for each in sealed if each.path not in named]
    return Listing(roots, found, closed_by, True, collectors, left_out)


def _folder_of(path: str) -> str:
    return os.path.dirname(path) or "."  # noqa: PTH120 (it may be a URL)


def expand(inputs: Sequence[str]) -> list[str]:
    """Patterns give way to what they match."""
    paths = []
    for name in inputs:
        matches = [name] if is_url(name) or storage.exists(name) else glob.glob(name)  # noqa: PTH207
        if not matches:
            raise InputError(f"{name} does not exist, so nothing was charged")
        paths += matches
    return paths


def list_inputs(inputs: Sequence[str]) -> list[FileInfo]:
    """Each report file under these files, folders and patterns, once."""
    return _list_under(expand(inputs))


def _list_under(roots: Sequence[str]) -> list[FileInfo]:
    found: dict[str, FileInfo] = {}
    for path in roots:
        below = storage.walk(path)
        if not is_url(path) and not storage.is_folder(path):
            report_files.check_name(below[0].path)
        reports = {file.path: file for file in below if report_files.is_report_file(file.path)}
        others = [file.path for file in below if file.path not in reports]
        if missed := sorted(filter(_NEAR_MISS.search, others)):
            _log.warning(
                "left out %d file(s) such as %s: a report file's name ends in %s",
                *(len(missed), missed[0], ", ".join(report_files.SUFFIXES)),
            )
        elif len(others) > 1 and not reports:
            _log.warning("no file in %s ends in %s", path, ", ".join(report_files.SUFFIXES))
        found |= reports
    return [found[path] for path in sorted(found)]
