"""Questions about a path that may also be a URL."""

import os
from pathlib import Path


def is_url(path: str) -> bool:
    """Whether the path has a scheme, such as gs://, and so is not on the local disk."""
    return "://" in path


def with_home(text: str, folder: Path = Path()) -> str:
    """The path with a leading ~ read as the home folder.

    It is unchanged if it is in use below a folder named ~ in `folder`, so that nothing stored there
    is left behind.
    """
    expanded = os.path.expanduser(text)  # noqa: PTH111 (Path raises for an unknown user)
    if expanded == text or os.path.lexists(folder / text):
        return text
    in_use = os.path.lexists(folder / Path(text).parts[0]) and not os.path.lexists(expanded)
    return text if in_use else expanded


def is_inside(path: str, folder: str) -> bool:
    """Whether the path is the folder or lies below it, after following symbolic links."""
    path, folder = (each if is_url(each) else os.path.realpath(each) for each in (path, folder))
    return (path.replace(os.sep, "/") + "/").startswith(
        folder.replace(os.sep, "/").rstrip("/") + "/"
    )
