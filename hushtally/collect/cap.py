"""`enforce_cap`: recognizes a batch that holds more than one honest device could have sent."""

from collections import Counter, defaultdict

from hushtally.config.model import Config
from hushtally.wire import ReportBatch

MAX_WINDOWS = 1000  # of one metric
MAX_UNKNOWN_REPORTS = 10_000  # the largest cap, since an app may know a metric before the server


def excess_in(batch: ReportBatch, config: Config) -> str | None:
    """Says why the batch cannot be one device's, or returns None. It quotes nothing of the batch.

    Invalid reports count too, so the answer does not depend on any randomized field.
    """
    # Every cap is at least 1, so a device's usual batch needs no counting.
    names = [report.metric for report in batch.reports[: len(config.metrics) + 1]]
    if len(batch.reports) == len(set(names)) <= MAX_UNKNOWN_REPORTS:
        return None
    counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
    unknown = 0
    for report in batch.reports:
        if (metric := config.metrics.get(report.metric)) is None:
            if (unknown := unknown + 1) > MAX_UNKNOWN_REPORTS:
                return _cause(f"over {MAX_UNKNOWN_REPORTS} reports of unknown metrics")
            continue
        by_window, window = counts[metric.name], metric.windows.containing(report.time)
        by_window[window] += 1
        if by_window[window] > metric.max_reports_per_client:
            return _cause(
                f"more reports of {metric.name} for one window than its cap, "
                f"max_reports_per_client = {metric.max_reports_per_client}"
            )
        if len(by_window) > MAX_WINDOWS:
            return _cause(f"reports of {metric.name} for over {MAX_WINDOWS} windows")
    return None


def _cause(content: str) -> str:
    return f"enforce_cap takes a batch as one device's, and this one holds {content}"
