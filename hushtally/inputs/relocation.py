"""Finds where the paths that `state` remembers lie after the project was moved or copied."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from hushtally import storage
from hushtally.base.paths import is_url


def relocate(path: str, old_home: str, home: str, listed: Collection[str]) -> str:
    """Takes a path relative to the `state` folder, unless the file has stayed where it was."""
    if is_url(path):
        return path
    places = [path]
    if old_home and home and old_home != home:
        places.insert(0, os.path.normpath(Path(home, os.path.relpath(path, old_home))))
    if places[0] in listed:
        return places[0]
    places = [storage.canonical(each) for each in places]  # a link may stand where a folder was
    likely = [each for each in places if each in listed]
    likely += [each for each in places if Path(each).parent.is_dir()]
    return (likely or places)[0]


def infer_home(sizes: Mapping[str, int], home: str) -> str:
    """Format 1 does not record where `state` lay, so this judges by the files that came along."""
    for project in Path(home).parents:
        for path, size in sizes.items():
            for old_project in () if is_url(path) else reversed(Path(path).parents):
                with suppress(OSError):
                    if (project / Path(path).relative_to(old_project)).stat().st_size == size:
                        return str(old_project / Path(home).relative_to(project))
    return home
