"""Where a device's folder is. Its path must be the same in every run, or each is a new device."""

from __future__ import annotations

import os
import sys

from . import log


def folder_path(
    folder: str | os.PathLike[str] | None, app: str | None, *, strict: bool
) -> str | None:
    """An absolute path, or None if the device has nowhere to keep its state."""
    if (folder is None) == (app is None):
        raise ValueError('give either app="NAME" or a folder')
    path = _of_app(app) if folder is None else os.fsdecode(folder)
    if not path:
        raise ValueError("the folder's path is empty; give a folder that lasts between runs")
    if path.startswith("~"):
        user = path.replace(os.sep, "/").partition("/")[0]
        home = os.path.expanduser(user)
        if not (os.path.isabs(home) and os.path.isdir(home)) or os.environ.get("HOME") == "":
            log.info("nothing is stored or sent, because this user has no home folder")
            return None
        path = os.path.expanduser(path)
    if os.path.isabs(path):
        return os.path.abspath(path)
    problem = (
        f"the folder {path} is relative, so each working folder would be a new device; "
        'give app="NAME" or an absolute path'
    )
    if strict:
        raise ValueError(problem)
    log.warning(f"nothing is stored or sent: {problem}")
    return None


def _of_app(app: object) -> str:
    if not isinstance(app, str) or app in ("", ".", "..") or set(app) & set("/\\\0"):
        raise ValueError("app must be a name, such as mytool, and not a path")
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or r"~\AppData\Local"
    elif sys.platform == "darwin":
        base = "~/Library/Application Support"
    else:
        named = os.environ.get("XDG_STATE_HOME", "")
        base = named if os.path.isabs(named) else "~/.local/state"
    return os.path.join(base, app, "hushtally")
