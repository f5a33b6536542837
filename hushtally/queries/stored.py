"""Finds the released windows of a range, and reads their published results."""

from collections.abc import Iterator

from hushtally.base.times import LATEST
from hushtally.database.reader import ReleaseKey
from hushtally.privacy.ledger import Ledger
from hushtally.results.model import Result, result_from_json
from hushtally.results.publishing import stored_documents
from hushtally.results.removed import window_length


def stored_results(
    ledger: Ledger, metric: str, since: int = 0, until: int = LATEST
) -> Iterator[Result]:
    """The published result of each of the `current_keys`."""
    keys = current_keys(ledger, metric, since, until)
    return map(result_from_json, stored_documents(ledger, keys))


def current_keys(ledger: Ledger, metric: str, since: int, until: int) -> list[ReleaseKey]:
    """The highest revision of each released window that lies wholly in the range."""
    revisions = ledger.current_revisions(metric, since, until - window_length(ledger, metric) + 1)
    return [(metric, window, revision) for window, revision in revisions.items()]
