"""Questions about a path that may also be a URL."""

import os


def is_url(path: str) -> bool:
    return "://" in path


def is_inside(path: str, folder: str) -> bool:
    path, folder = (each if is_url(each) else os.path.realpath(each) for each in (path, folder))
    return (path.replace(os.sep, "/") + "/").startswith(
        folder.replace(os.sep, "/").rstrip("/") + "/"
    )
