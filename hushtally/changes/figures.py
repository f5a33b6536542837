"""A watched figure with its interval, and the words for it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.changes.significance import Counts
from hushtally.config.model import Metric
from hushtally.config.watch import Watch
from hushtally.estimators.quantiles import RunningSums
from hushtally.estimators.shares import fieller
from hushtally.estimators.tails import LAPLACE_95, NORMAL_95
from hushtally.mechanisms.histogram import Histogram


class Figure(NamedTuple):
    """A share from 0 to 1, a mean or a quantile, and its 95% interval."""

    level: float
    low: float
    high: float


def level_of(run: Counts, column: int, unit: float = 1) -> Figure | None:
    """None if noise alone explains the reports."""
    if not _is_known(run)[column]:
        return None
    level, low, high = (float(each[column]) for each in _levels(run))
    return Figure(level * unit, min(low, level) * unit, max(high, level) * unit)


def figures_of(runs: Counts) -> Floats:
    """Each run's share and the ends of its interval, or NaN if noise alone explains its reports."""
    level, low, high = _levels(runs)
    return np.where(_is_known(runs), [level, np.fmin(low, level), np.fmax(high, level)], np.nan)


def quantile_of(
    run: Counts, edges: Sequence[float], metric: Metric, quantile: float
) -> Figure | None:
    """From the shares above these edges. The interval spans the buckets that may hold it."""
    if not (known := _is_known(run)).any():
        return None
    histograms = [each for each in metric.mechanisms if isinstance(each, Histogram)]
    ends = [edge for each in histograms for edge in each.bucket_edges]
    above, low, high = (each[known] for each in _levels(run))
    error = np.maximum(high - above, above - low) / NORMAL_95
    sums = RunningSums(
        edges=np.array([min(ends), *np.array(edges)[known], max(ends)]),
        is_log_scale=all(each.scale == "log" for each in histograms),
        below=np.array([0, *(1 - run.count[known] / run.reports[known]), 1]),
        variance=np.pad(error**2, 1),
        total_covariance=np.zeros(len(above) + 2),
    )
    return Figure(sums.estimate(quantile), *sums.interval(quantile))


def _is_known(run: Counts) -> np.ndarray:
    return np.asarray(run.reports > LAPLACE_95 * np.sqrt(run.total_variance.clip(0)) + 0.5)


def _levels(run: Counts) -> tuple[Floats, Floats, Floats]:
    level = (run.count / run.reports.clip(0.5)).clip(0, 1)
    variance = run.variance + run.sampled * level * (1 - level)
    variance += (run.repeated_error**2 - run.repeated_variance).clip(0)
    reach = np.where(run.laplace > 0, LAPLACE_95, NORMAL_95)
    errors = variance, run.reports, run.total_variance, run.covariance
    return level, *fieller(run.count, *errors, reach)


def figure_name(watch: Watch) -> str:
    if watch.quantile == 0.5:
        return "the median"
    if watch.quantile:
        percent = f"{watch.quantile * 100:g}"
        last = "" if percent[-2:-1] == "1" else percent[-1]
        return f"the {percent}{ {'1': 'st', '2': 'nd', '3': 'rd'}.get(last, 'th') } percentile"
    if watch.value is None:
        return "the mean"
    return f'the share of {f"{watch.field} = " * bool(watch.field)}"{watch.value}"'


def rounded(figure: Figure, is_share: bool) -> tuple[str, str, str]:
    """The level and its interval's ends, with no more digits than the interval supports."""
    scale, sign = (100, "%") if is_share else (1, "")
    margin = max((figure.high - figure.low) * scale / 2, 1e-9)
    places = -math.floor(math.log10(margin / 2))

    def text(number: float) -> str:
        # A wide interval must not round a quantile to nothing, or a share to tens.
        least = 0 if is_share or not number else 1 - math.floor(math.log10(abs(number)))
        own = max(places, least) if is_share or abs(number) < 10 * margin else places
        return f"{round(number * scale, own) + 0:,.{max(own, 0)}f}{sign}"

    return text(figure.level), text(figure.low), text(figure.high)


def in_words(figure: Figure, is_share: bool) -> str:
    return "{} ({} to {})".format(*rounded(figure, is_share))
