"""The time up to which a run's input is known to be complete."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hushtally import storage
from hushtally.base.times import LATEST, parse_time
from hushtally.config.model import Config
from hushtally.errors import InputError, UsageError

COLLECTOR_FOLDER = ".collector"
COMPLETE_FILE = "COMPLETE"


def closing_time(config: Config) -> int:
    """The time by which a window must have closed. Read it before listing the input."""
    now = int(time.time())
    return min(now, complete_time(config.complete_through)) if config.complete_through else now


def complete_time(path: str) -> int:
    """The time that a `complete_through` or COMPLETE file holds."""
    text = storage.read(path).decode("utf-8-sig", "replace").strip()
    try:
        if text.upper() != "NOW":
            through = int(text) if text.isdecimal() else parse_time(text)
            if through <= LATEST:  # a time in milliseconds would lie far in the future
                return through
    except UsageError:
        pass
    raise InputError(f"{path} must hold a time such as 2026-01-31T06:00:00Z, not {text[:40]!r}")


def collectors_among(folders: Iterable[str]) -> list[str]:
    return [each for each in folders if storage.is_folder(storage.join(each, COLLECTOR_FOLDER))]


def with_collectors(config: Config, inputs: Sequence[str]) -> Config:
    """Without `complete_through`, uses the COMPLETE file of the slowest input's collector."""
    if config.complete_through:
        return config
    owned = [
        replace(config, complete_through=storage.join(folder, COMPLETE_FILE))
        for folder in collectors_among(inputs)
    ]
    return min(owned, key=closing_time, default=config)
