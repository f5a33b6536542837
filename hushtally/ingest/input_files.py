"""Finds the report files that a run's inputs name: files, folders and patterns."""

import glob
import logging
import re
from collections.abc import Sequence

from hushtally import storage
from hushtally.base.paths import is_url
from hushtally.errors import InputError
from hushtally.ingest import report_files
from hushtally.storage import FileInfo

# Named like reports, but with an ending that is neither ours nor that of an unfinished copy.
_NEAR_MISS = re.compile(r"\.(pb|tfrecord)(?!.*\.(tmp|part|partial)$)[^/\\]*$", re.IGNORECASE)
_log = logging.getLogger(__name__)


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
    return list_under(expand(inputs))


def list_under(roots: Sequence[str]) -> list[FileInfo]:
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
