"""Questions about a path that may also be a URL."""

import os


def is_url(path: str) -> bool:
    """Whether the path has a scheme, such as gs://, and so is not on the local disk."""
    return "://" in path


def is_inside(path: str, folder: str) -> bool:
    """Whether the path is the folder or lies below it, after following symbolic links."""
    path, folder = (each if is_url(each) else os.path.realpath(each) for each in (path, folder))
    return (path.replace(os.sep, "/") + "/").startswith(
        folder.replace(os.sep, "/").rstrip("/") + "/"
    )
