"""Finds releases that lie in the future, which only a wrong clock can cause."""

import time

from hushtally.base.times import format_time
from hushtally.errors import LedgerError
from hushtally.privacy.ledger import Ledger

# The machine that made a release may have a slightly different clock.
_SKEW_SECONDS = 60


def plausible_from(ledger: Ledger) -> int:
    """The earliest time of day at which the ledger has no release in the future."""
    closings = (
        metric.windows.closes(upcoming - metric.windows.length)
        for name, metric in ledger.config.metrics.items()
        if (upcoming := ledger.next_window(name)) > metric.windows.start
    )
    return max(closings, default=0) - _SKEW_SECONDS


def check_no_early_release(ledger: Ledger) -> None:
    if problem := early_releases(ledger):
        raise LedgerError(problem)


def early_releases(ledger: Ledger) -> str | None:
    """Names the revision that would count those windows' reports, if there are such releases."""
    now = int(time.time())
    if now >= (plausible := plausible_from(ledger)):
        return None
    early = [
        (entry.window, entry.window + metric.windows.length, entry.revision)
        for name, metric in ledger.config.metrics.items()
        for entry in ledger.history(name, metric.windows.containing(now - metric.windows.lateness))
    ]
    starts, ends, revisions = zip(*early, strict=True)
    return (
        "the ledger has releases of windows that have not closed, so the clock is wrong, or was. "
        "If it is behind, correct it. Otherwise those releases lack reports, which are kept: after "
        f"{format_time(plausible + _SKEW_SECONDS)}, count them with `hushtally run CONFIG INPUT "
        f"--revision {max(revisions) + 1} --from {format_time(min(starts))} "
        f"--to {format_time(max(ends))}`"
    )
