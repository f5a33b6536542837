"""The latest window as tables, for the overview and for a reader without JavaScript."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.config.model import Metric
from hushtally.dashboard.trends import Trends
from hushtally.mechanisms.parts.domains import JOINER
from hushtally.results.model import Result
from hushtally.text.printable import printable


@dataclass(frozen=True)
class Line:
    """One value's share, or a mean or a quantile, with its 95% interval."""

    label: str
    level: float
    low: float
    high: float
    detected: bool = True
    partial: bool = False


def label_of(metric: Metric, value: str) -> str:
    """A value as the page names it. A table's cell names its fields."""
    parts = value.split(JOINER)
    for fields in (each.field_names for each in metric.mechanisms):
        if len(fields) == len(parts):
            pairs = zip(map(printable, fields), map(printable, parts), strict=True)
            return ", ".join(map(": ".join, pairs))
    return printable(value)


class Latest:
    """What a metric's latest result says of each value, by the places of the value and segment."""

    def __init__(
        self, result: Result, window: int, values: Trends, segments: Sequence[str]
    ) -> None:
        self.window, self._numbers = window, values.numbers[..., window]
        name_at = {name: place for place, name in enumerate(values.names)}
        segment_at = {name: place for place, name in enumerate(segments)}
        shape = len(values.names), len(segments)
        self.counts = np.zeros(shape, np.int64)
        self.is_listed, self.detected, self.partial = np.zeros((3, *shape), np.bool_)
        for row in result.estimates:
            cell = name_at[row.value], segment_at[row.segment]
            self.counts[cell], self.is_listed[cell] = round(row.count), True
            self.detected[cell], self.partial[cell] = row.detected, bool(row.partial)
        for mean in result.means:
            cell = 0, segment_at[mean.segment]
            self.counts[cell], self.is_listed[cell], self.detected[cell] = mean.reports, True, True

    def lines(self, labels: Sequence[str], segment: int, most: int, in_order: bool) -> list[Line]:
        """So many values of one segment: the first ones if `in_order`, and else the largest."""
        places = np.flatnonzero(self.is_listed[:, segment])
        if not in_order:
            places = places[np.argsort(-self.counts[places, segment], kind="stable")]
        lines = []
        for at in places[:most].tolist():
            level, low, high = self._numbers[:, at, segment].tolist()
            marks = bool(self.detected[at, segment]), bool(self.partial[at, segment])
            lines.append(Line(labels[at], level, low, high, *marks))
        return lines
