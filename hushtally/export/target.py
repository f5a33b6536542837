"""What every target of an export provides, and what they share."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from hushtally.base.folders import locked
from hushtally.errors import UsageError
from hushtally.export.columns import FORMAT_VERSION
from hushtally.export.windows import Window

Stamps = dict[tuple[str, int], str | None]  # by metric and window; None if part of it is missing
WAITING = "waiting for another export to finish"
_log = logging.getLogger(__name__)


class Target(Protocol):
    """An open target, which no other export writes until it is closed."""

    def prepare(self) -> Stamps:
        """Creates or upgrades the tables, and returns the stamp of each window that they hold.

        Raises UsageError, and changes nothing, if it holds something that is not this ledger's.
        """

    def replace(self, windows: Sequence[Window]) -> None:
        """Puts these windows in place of all that the target holds for them."""


def check_origin(where: object, ledger_id: str, found_id: object, version: object) -> None:
    """Raises UsageError unless an earlier export came from this ledger, in a known format."""
    if found_id != ledger_id:
        raise UsageError(
            f"{where} was exported from another ledger; give each ledger a target of its own"
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise UsageError(
            f"{where} was exported by a later version of hushtally; upgrade, or choose a new target"
        )


def not_ours(what: object) -> UsageError:
    return UsageError(
        f"{what} was not made by `hushtally export`, or has been altered, so nothing was written; "
        "move or remove it, or choose another target"
    )


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Creates the folder if needed, and holds a lock on it that ends with this process."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, lambda: _log.info(WAITING)):
        yield
