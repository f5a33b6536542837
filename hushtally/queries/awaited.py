"""The window whose result a metric waits for, and when its first result is due."""

from hushtally.base.times import LATEST, format_time
from hushtally.config.model import Metric
from hushtally.privacy.ledger import Ledger


def first_awaited(ledger: Ledger, metric: Metric) -> int:
    """Skips the windows before the latest release or, until there is one, those before `init`."""
    since = ledger.next_window(metric.name)
    if since == metric.windows.start:
        since = metric.windows.containing(ledger.created)
    return ledger.first_unsettled(metric.name, since)


def first_results(ledger: Ledger) -> dict[str, str]:
    """For each metric that has had no result yet, sentences that say when one is due."""
    found = {}
    for name, metric in ledger.config.metrics.items():
        windows = metric.windows
        if ledger.next_window(name) != windows.start:
            continue
        if (window := first_awaited(ledger, metric)) == LATEST:
            continue
        found[name] = f"The first result is due at {format_time(windows.closes(window))}."
        if not metric.mechanism.lasting and (second := window + windows.length) in windows:
            found[name] += (
                " A device first reports this event a window later, so expect reports in the "
                f"result of {format_time(windows.closes(second))}."
            )
    return found
