"""Refuses a query that some generation in its range cannot answer."""

from collections.abc import Callable

from hushtally.base.times import format_time
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.queries.stored import current_keys


def check_generations(
    ledger: Ledger,
    metric: Metric,
    since: int,
    until: int,
    fits: Callable[[Mechanism], bool],
    problem: str,
) -> None:
    """Raises UsageError, with the range to ask for, if a release has a generation that is unfit."""
    unfit = {each.fingerprint for each in metric.mechanisms if not fits(each)}
    if not unfit:
        return
    keys = current_keys(ledger, metric.name, since, until)
    windows = [e[1] for e in keys if unfit.intersection(ledger.release(e).fingerprints)]
    if windows:
        start, end = format_time(min(windows)), format_time(max(windows) + metric.windows.length)
        raise UsageError(
            f"from {start} to {end}, {metric.name} has a generation that {problem}; ask for the "
            f"windows before it with --to {start}, or for those after it with --from {end}"
        )
