"""The latest results and the budgets as Prometheus gauges, in a bounded number of series."""

import heapq
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import SupportsFloat

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hushtally.base.times import LATEST, parse_time
from hushtally.changes.finding import find_changes
from hushtally.changes.watches import count_watches
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.privacy.ledger import Ledger
from hushtally.queries.awaited import first_awaited
from hushtally.queries.budget_status import budget_statuses
from hushtally.queries.quantiles import quantile_rows
from hushtally.queries.stored import stored_results
from hushtally.results.model import Result
from hushtally.serve.answers import Answer, answer_of

TEXT = "text/plain; version=0.0.4; charset=utf-8"
MOST_VALUES = 64
MOST_SEGMENTS = 20
MOST_CHANGES = 50
QUANTILES = (0.5, 0.9, 0.95, 0.99)
# Each gauge's name after `hushtally_`, its labels and its meaning.
GAUGES = {
    "share": ("metric segment value", "A value's estimated share in the latest released window."),
    "share_low": ("metric segment value", "The low end of the share's 95% interval."),
    "share_high": ("metric segment value", "The high end of the share's 95% interval."),
    "mean": ("metric segment", "The estimated mean in the latest released window."),
    "mean_low": ("metric segment", "The low end of the mean's 95% interval."),
    "mean_high": ("metric segment", "The high end of the mean's 95% interval."),
    "quantile": ("metric segment quantile", "An estimated quantile in the latest released window."),
    "noisy_reports": ("metric segment", "The latest released window's reports, with noise."),
    "outage_seconds": ("metric", "How long devices could not deliver in the latest window."),
    "estimates_left_out": ("metric", "Estimates of the latest released window without a series."),
    "window_end_timestamp_seconds": ("metric", "When the latest released window ended."),
    "release_overdue_seconds": (
        "metric",
        "How long ago the oldest window that is not released, withheld or skipped closed, or 0.",
    ),
    "latest_window_withheld": ("metric", "1 if the latest window was withheld for lack of budget."),
    "change": ("metric segment value kind", "1 for each change in the latest released window."),
    "watches": ("", "How many watches the configuration has."),
    "budget_epsilon": ("budget", "The size of the budget."),
    "budget_left_epsilon": ("budget", "What the budget has left for the next window."),
    "budget_runs_out_timestamp_seconds": (
        "budget",
        "The start of the first window that will not fit the budget.",
    ),
}


class _Gauges(Collector):
    def __init__(self) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}

    def add(self, name: str, number: SupportsFloat | None, *labels: str) -> None:
        """A number that is not known gets no series."""
        if number is None:
            return
        if name not in self._families:
            names, meaning = GAUGES[name]
            family = GaugeMetricFamily(f"hushtally_{name}", meaning, labels=names.split())
            self._families[name] = family
        self._families[name].add_metric(labels, float(number))

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._families.values()


def released_gauges(ledger: Ledger) -> Answer:
    """All gauges but `overdue_gauges`, which change by the second."""
    gauges, due = _Gauges(), {}
    gauges.add("watches", count_watches(ledger))
    for name, metric in ledger.config.metrics.items():
        awaited = first_awaited(ledger, metric)
        due[name] = None if awaited == LATEST else metric.windows.closes(awaited)
        latest = max(ledger.current_revisions(name), default=None)
        is_withheld = bool(ledger.withheld(name, 0 if latest is None else latest + 1))
        gauges.add("latest_window_withheld", is_withheld, name)
        if latest is not None:
            _add_window(gauges, ledger, metric, latest)
    for status in budget_statuses(ledger):
        runs_out = parse_time(status.runs_out) if status.runs_out else None
        gauges.add("budget_epsilon", status.epsilon, status.budget)
        gauges.add("budget_left_epsilon", status.left, status.budget)
        gauges.add("budget_runs_out_timestamp_seconds", runs_out, status.budget)
    return replace(answer_of(TEXT, generate_latest(gauges)), due=due)


def overdue_gauges(due: Mapping[str, int | None], now: float) -> bytes:
    gauges = _Gauges()
    for name, closes in due.items():
        gauges.add("release_overdue_seconds", max(int(now) - closes, 0) if closes else 0, name)
    return generate_latest(gauges)


def _add_window(gauges: _Gauges, ledger: Ledger, metric: Metric, window: int) -> None:
    name, end = metric.name, window + metric.windows.length
    [result] = stored_results(ledger, name, window, end)
    reports = _largest_segments(result)
    gauges.add("window_end_timestamp_seconds", end, name)
    gauges.add("outage_seconds", result.outage_seconds, name)
    for segment, count in reports.items():
        gauges.add("noisy_reports", count, name, segment)
    totals = (row for row in result.estimates if not row.segment)
    values = {row.value for row in heapq.nlargest(MOST_VALUES, totals, lambda row: row.share)}
    shares = [row for row in result.estimates if row.segment in reports and row.value in values]
    for row in shares:
        gauges.add("share", row.share, name, row.segment, row.value)
        gauges.add("share_low", row.share_low, name, row.segment, row.value)
        gauges.add("share_high", row.share_high, name, row.segment, row.value)
    means = [row for row in result.means if row.segment in reports]
    for mean in means:
        gauges.add("mean", mean.mean, name, mean.segment)
        gauges.add("mean_low", mean.low, name, mean.segment)
        gauges.add("mean_high", mean.high, name, mean.segment)
    gauges.add("estimates_left_out", len(result.rows) - len(shares) - len(means), name)
    # Several changes can share their labels, and Prometheus refuses a repeated series.
    found = find_changes(ledger, [name], window, end).found
    for labels in list(dict.fromkeys((e.segment, e.value, e.kind) for e in found))[:MOST_CHANGES]:
        gauges.add("change", 1, name, *labels)
    with suppress(UsageError):  # the metric has no quantiles
        for each in quantile_rows(
            ledger, {name: [result]}, QUANTILES, window, end, known_only=True
        ):
            if each.segment in reports:
                gauges.add("quantile", each.estimate, name, each.segment, str(each.quantile))


def _largest_segments(result: Result) -> dict[str, int | None]:
    """The noisy reports of the total and the largest segments. A segment's may be unknown."""
    reports = {row.segment: row.noisy_total for row in result.estimates if row.segment}
    reports |= {row.segment: row.reports for row in result.means if row.segment}
    largest = heapq.nlargest(MOST_SEGMENTS, reports, lambda segment: reports[segment] or 0)
    return {"": result.noisy_total} | {segment: reports[segment] for segment in largest}
