"""Stops a run whose clock is far ahead, before it charges for the future or deletes reports.

A COMPLETE file limits what a run releases and deletes, so such a run needs no clock. Otherwise the
clock is compared with the ledger's last activity, or with the database server's clock. Reports are
no evidence of the time, since they can be forged, or absent.
"""

import logging
from collections.abc import Sequence

from hushtally.base.times import DAY, format_time
from hushtally.config.model import Config
from hushtally.database.connection import CLOCK_TOLERANCE_SECONDS
from hushtally.errors import InputError, UsageError
from hushtally.inputs.completeness import complete_time, with_collectors
from hushtally.privacy.ledger import Ledger

_log = logging.getLogger(__name__)


def check_clock(
    ledger: Ledger, now: int, collectors: Sequence[str], since: int, until: int, *, deletes: bool
) -> int:
    """Returns a time that is known to have come. Raises if the work needs a doubtful clock."""
    config, witnessed = ledger.config, ledger.last_active
    complete, server = _complete_time(config, collectors, now), ledger.server_time()
    if server is not None and now > server + CLOCK_TOLERANCE_SECONDS:
        raise InputError(
            f"this machine's clock says {format_time(now)}, but the ledger's database says "
            f"{format_time(server)}. Nothing was charged or deleted. Correct the wrong clock"
        )
    if complete:
        return min(now, complete)
    if server is not None or now - witnessed <= config.longest_pause:
        return now
    closes_windows = any(
        each.windows.closed_by(now, since, until) != each.windows.closed_by(witnessed, since, until)
        for each in config.metrics.values()
    )
    doubt = (
        f"the clock says {format_time(now)}, but nothing has run since {format_time(witnessed)}, "
        f"{(now - witnessed) / DAY:,.1f} days earlier, so the clock may be wrong. Check it. If "
        "there really was such a pause, run `hushtally resume CONFIG --today YYYY-MM-DD` with "
        "today's date"
    )
    if closes_windows or deletes:
        raise InputError(f"{doubt}. Nothing was charged or deleted")
    _log.warning("warning: %s", doubt)
    return witnessed


def resume(ledger: Ledger, now: int, today: int) -> None:
    """Believes the clock from now on, if it agrees with the date that the operator typed."""
    if abs(now - today) > 2 * DAY:  # the operator's day may not be UTC's
        raise UsageError(
            f"--today is {format_time(today)[:10]}, but this machine's clock says "
            f"{format_time(now)}; correct the one that is wrong"
        )
    ledger.mark_active(now, may_go_back=True)


def _complete_time(config: Config, collectors: Sequence[str], now: int) -> int:
    """A time in the future is no evidence, and a collector never means to write one."""
    config = with_collectors(config, collectors)
    through = complete_time(config.complete_through) if config.complete_through else 0
    if through <= now + CLOCK_TOLERANCE_SECONDS:
        return through
    if collectors:
        raise InputError(
            f"{config.complete_through} says {format_time(through)}, which is in the future, so "
            "either the collector's clock or this one is wrong. Nothing was charged. Correct the "
            "clock, and start the collector if it has stopped; it then corrects the file"
        )
    return 0
