"""The configuration of a running server, which follows its files but survives a slip in them."""

import logging
import math
import threading
import time
import tomllib
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from hushtally.base.paths import with_home
from hushtally.base.text_files import read_text
from hushtally.config.load import load_config
from hushtally.config.model import Config
from hushtally.errors import HushtallyError

_RETRY_SECONDS = 5
_log = logging.getLogger(__name__)

Adopted = TypeVar("Adopted")


class FollowedConfig(Generic[Adopted]):
    """Holds in `current` what `adopt` made of the last usable configuration.

    `adopt` refuses one by raising HushtallyError. At the start, that error reaches the caller.
    """

    def __init__(
        self, path: str | Path, adopt: Callable[[Config], Adopted], *, candidates: bool = True
    ) -> None:
        self._path = Path(with_home(str(path))).absolute()
        self._adopt, self._candidates = adopt, candidates
        self._lock, self._refusal = threading.Lock(), ""
        self._followed: dict[Path, Hashable] = {}
        self._retry_at = math.inf
        self.current = self._load()

    def refresh(self, *, even_if_unchanged: bool = False) -> Adopted:
        """Loads the configuration again if one of its files has changed. Any thread may call it."""
        with self._lock:
            is_due = even_if_unchanged or time.monotonic() > self._retry_at
            if is_due or _versions(self._path, self._lists) != self._followed:
                try:
                    self.current, self._refusal = self._load(), ""
                except HushtallyError as error:
                    if str(error) != self._refusal:
                        _log.error(
                            "keeping the old configuration, because the new one cannot be used: %s",
                            error,
                        )
                    # The cause may lie in the ledger, and go away without another edit.
                    self._refusal, self._retry_at = str(error), time.monotonic() + _RETRY_SECONDS
            return self.current

    def _load(self) -> Adopted:
        self._retry_at, self._lists = math.inf, _named_lists(self._path)
        self._followed = _versions(self._path, self._lists)
        return self._adopt(load_config(self._path, candidates=self._candidates))


def config_version(path: str) -> Hashable:
    """Changes whenever the configuration does, or a list that it names."""
    file = Path(with_home(path))
    return frozenset(_versions(file, _named_lists(file)).items())


def _named_lists(path: Path) -> list[Path]:
    """The files of values, segments and candidates that the configuration names."""
    try:
        document = tomllib.loads(read_text(path))
    except (HushtallyError, tomllib.TOMLDecodeError):
        return []
    return [path.parent / with_home(each) for each in {*_texts(document.get("metrics"))}]


def _versions(config: Path, lists: list[Path]) -> dict[Path, Hashable]:
    versions: dict[Path, Hashable] = {}
    for path in (config, *lists):
        with suppress(OSError, ValueError):
            if path.is_file():
                status = path.stat()
                versions[path] = status.st_ino, status.st_ctime_ns, status.st_size
    return versions


def _texts(entry: object) -> Iterator[str]:
    """Each setting that is text, and so may name a file. An item of a list never does."""
    if isinstance(entry, str):
        yield entry
    elif isinstance(entry, dict):
        for each in entry.values():
            yield from _texts(each)
    elif isinstance(entry, list):
        for each in entry:
            if isinstance(each, dict):
                yield from _texts(each)
