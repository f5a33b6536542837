"""Upgrades a ledger that an earlier version wrote.

Each step is a module here. It spells out its own SQL and never uses `schema`, which describes
only the newest format.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager

from sqlalchemy import Connection, select, update

from hushtally.database.connection import Database
from hushtally.database.migrations import to_format_2, to_format_3, to_format_4, to_format_5
from hushtally.database.schema import about
from hushtally.errors import LedgerError

# The first step turns format 1 into format 2, and so on.
STEPS: list[Callable[[Connection], None]] = [
    to_format_2.upgrade,
    to_format_3.upgrade,
    to_format_4.upgrade,
    to_format_5.upgrade,
]
_log = logging.getLogger(__name__)


def newest_format() -> int:
    return len(STEPS) + 1


def format_of(connection: Connection, location: str) -> int:
    """Refuses a ledger from a later version, whose charges this one could misread."""
    found: int = connection.execute(select(about.c.format_version)).scalar_one()
    if not 1 <= found <= newest_format():
        raise LedgerError(
            f"the ledger at {location} has format {found}, and this version of hushtally reads "
            f"formats up to {newest_format()}; upgrade hushtally"
        )
    return found


def migrate(database: Database, writing: AbstractContextManager[Connection]) -> None:
    """Runs all steps in one transaction, so a kill leaves the old format or the new one."""
    try:
        with writing as connection:
            found = format_of(connection, database.location)
            if found == newest_format():  # another process was first
                return
            copy = database.keep_copy(f".format-{found}")
            for step in STEPS[found - 1 :]:
                step(connection)
            connection.execute(update(about).values(format_version=newest_format()))
    except LedgerError as error:
        raise type(error)(
            f"the ledger needs an upgrade to format {newest_format()}, which any command does if "
            f"it may write to the ledger. The upgrade failed and changed nothing: {error}"
        ) from None
    kept = f"; the old one is kept as {copy}" if copy else ""
    _log.info("upgraded the ledger from format %d to format %d%s", found, newest_format(), kept)
