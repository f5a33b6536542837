"""Questions about a path that may also be a URL."""

import os
import re
from pathlib import Path

from hushtally.errors import UsageError

# Each of these would name a local file or folder, where no one would look for it.
_SLIPS = {
    r"^file://": "is a file:// URL; remove file:// and write the path alone",
    r"^(gs|s3a?|hdfs|azfs|https?|postgres(ql)?|sqlite|file)(:/?|//)(?!/)": (
        "is neither a plain path nor a URL; a URL has :// after its scheme, as in gs://BUCKET"
    ),
    r"^[^:]*\b(host|dbname)=": "is not a URL; write postgresql://USER@HOST:PORT/DATABASE",
    r"\$\{?[A-Za-z_]|%[A-Za-z_]{3,}%": (
        "holds a variable, and variables are not expanded; write its value, or ~/ for the home "
        "folder"
    ),
    r"^\s|\s$|[\x01-\x1f\xa0\u200b\ufeff]": (
        "has a hidden character or an outer space; remove it, and write / for each backslash"
    ),
    r"(?i)^(true|false|yes|no|on|off|none|null|never|now|[0-9]+[smhdw])$": (
        "takes a path; remove the key, or put ./ before a file or folder of this name"
    ),
    r"^([0-9]{4}-[0-9]{2}-[0-9]{2}([T +][0-9:.+Z-]*)?|[0-9]{10,13})$": (
        "is a time, but this key takes a path; name a file that holds the time, or put ./ before "
        "a file or folder of this name"
    ),
}
_DRIVE = re.compile(r"(\\\\\?\\)?[A-Za-z]:[\\/]")
HAS_DRIVES = os.sep != "/"
NOT_THIS_MACHINES = "is a Windows path; write a path of this machine, with /"
if not HAS_DRIVES:
    _SLIPS[r"\\|^[A-Za-z]:/"] = NOT_THIS_MACHINES


def starts_with_drive(path: str) -> bool:
    """Whether the path starts as C:/ does. No URL has a scheme of one letter."""
    return bool(_DRIVE.match(path))


def is_url(path: str) -> bool:
    """Whether the path has a scheme, such as gs://, and so is not on the local disk."""
    return "://" in path and not starts_with_drive(path)


def check_as_meant(text: str) -> None:
    """Raises UsageError for a mistyped path or URL. It is not quoted, as it may hold a password."""
    for pattern, cure in _SLIPS.items():
        if re.search(pattern, text):
            raise UsageError(cure)


def with_home(text: str, folder: Path = Path()) -> str:
    """The path with a leading ~ read as the home folder.

    Raises UsageError if `folder` has an entry named ~, since what it holds would be left behind.
    """
    expanded = os.path.expanduser(text)  # noqa: PTH111 (Path raises for an unknown user)
    if expanded != text and os.path.lexists(literal := folder / Path(text).parts[0]):
        raise UsageError(
            f"{text!r} may mean the home folder or the folder {literal.absolute()}; write "
            f"{expanded!r} for the first, or {'./' + text!r} for the second"
        )
    return expanded


def is_inside(path: str, folder: str) -> bool:
    """Whether the path is the folder or lies below it, after following symbolic links."""
    path, folder = (each if is_url(each) else os.path.realpath(each) for each in (path, folder))
    return (path.replace(os.sep, "/") + "/").startswith(
        folder.replace(os.sep, "/").rstrip("/") + "/"
    )
