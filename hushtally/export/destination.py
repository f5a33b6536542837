"""Reads the value of --to. No message quotes a URL, because it may hold a password."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import sqlalchemy as sql

from hushtally.base.paths import (
    HAS_DRIVES,
    NOT_THIS_MACHINES,
    is_inside,
    is_url,
    starts_with_drive,
    with_home,
)
from hushtally.config.model import Config
from hushtally.errors import UsageError
from hushtally.export.databases import open_postgresql, open_sqlite
from hushtally.export.parquet import open_data_set
from hushtally.export.target import Target

_SQLITE_SUFFIXES = (".db", ".db3", ".sqlite", ".sqlite3")
_OTHER_SUFFIXES = (".csv", ".duckdb", ".html", ".json", ".sql", ".tsv", ".xlsx")
_POSTGRESQL = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)
_SQLITE = re.compile(r"sqlite3?:///(?!:memory:)([^?]+)", re.IGNORECASE)
_LIKE_AN_ADDRESS = re.compile(r"^[\w+.-]+:|://|:.*@|\b(password|host|dbname)\s*=", re.IGNORECASE)
_CHOICES = "give sqlite:///PATH, postgresql://USER@HOST:PORT/DATABASE or a local folder"


@dataclass(frozen=True)
class Destination:
    """Where an export goes."""

    name: str  # safe to print
    open: Callable[[str], AbstractContextManager[Target]]  # takes the ledger's id


def destination(text: str, config: Config, is_input: Callable[[Path], bool]) -> Destination:
    """Raises UsageError if the text names no target, or a place that hushtally uses otherwise.

    `is_input` says whether a local path lies among report files.
    """
    if _POSTGRESQL.match(text):
        return _postgresql(text)
    if sqlite := _SQLITE.fullmatch(text):
        text = with_home(sqlite[1])
    elif not text.strip() or (_LIKE_AN_ADDRESS.search(text) and not starts_with_drive(text)):
        raise UsageError(f"--to is not a target that `export` can write; {_CHOICES}")
    elif (suffix := Path(text).suffix.lower()) in _OTHER_SUFFIXES:
        raise UsageError(f"`export` writes no {suffix} file; {_CHOICES}")
    if starts_with_drive(text) and not HAS_DRIVES:
        raise UsageError(f"--to {NOT_THIS_MACHINES}")
    path = Path(os.path.realpath(text))
    _check_is_unused(str(path), config)
    if is_input(path):
        raise UsageError(f"{path} is in a folder of reports, which is private; choose another path")
    is_sqlite = sqlite or Path(text).name.lower().endswith(_SQLITE_SUFFIXES)
    return Destination(str(path), partial(open_sqlite if is_sqlite else open_data_set, path))


def _postgresql(text: str) -> Destination:
    try:
        url = sql.make_url(text)
    except (sql.exc.ArgumentError, ValueError):
        url = None
    # After a stray @, the rest of a password would be taken for the host, and be printed.
    if url is None or re.search(r"[@?].*@", text, re.DOTALL):
        raise UsageError(
            "write --to as postgresql://USER@HOST:PORT/DATABASE, with %40 for any other @, and "
            "give the password in PGPASSWORD or ~/.pgpass"
        )
    name = str(sql.URL.create("postgresql", url.username, None, url.host, url.port, url.database))
    return Destination(name, partial(open_postgresql, url, name))


def _check_is_unused(path: str, config: Config) -> None:
    if not is_url(config.ledger):
        ledger = os.path.realpath(config.ledger)
        if path in (ledger + each for each in ("", "-journal", "-wal", "-shm")):
            raise UsageError(f"{path} is the ledger; export to a file of its own")
    for key in ("rejected", "state", "archive", "output"):
        folder = getattr(config, key)
        if folder and (is_inside(path, folder) or is_inside(folder, path)):
            raise UsageError(
                f"{path} overlaps with the configuration's `{key}`, {folder}; choose a path that "
                "neither holds that folder nor lies in it"
            )
