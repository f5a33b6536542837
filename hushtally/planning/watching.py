"""How long each watch takes to name a typical change, or that it cannot at this size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from hushtally.base.times import DAY
from hushtally.changes.significance import CLEARLY_ABOVE_ZERO, run_thresholds
from hushtally.config.history import RecordedMetric
from hushtally.config.watch import SEGMENTS, TIME, Watch
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.false_alarms import pair_horizon, watch_threshold, window_chance
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.parts.domains import Table
from hushtally.planning.forecast import MOST_CLIENTS, Forecast, fewest
from hushtally.planning.reach import Goal, rate_variances
from hushtally.planning.segments import SegmentPlan
from hushtally.queries.series import repeats_local_noise

WATCH_POWER = 0.9
GROWTH, SPREAD = 1.3, 0.7  # of a number, and the standard deviation of its logarithm
_MARGIN = float(special.ndtri(WATCH_POWER))


@dataclass(frozen=True, kw_only=True)
class WatchPlan:
    """When a move from `before` to `after` is named in WATCH_POWER of cases. None means never."""

    watch: Watch
    before: float
    after: float
    sides: dict[str, float]  # the older and the newer, with their shares of the clients
    windows_needed: int | None
    days_needed: float | None
    clients_needed_in_time: int | None  # in each window of the days allowed


class _Change(NamedTuple):
    figures: Sequence[float]  # the lower and the higher
    levels: Sequence[float]  # the share that is tested, for each of them
    # A window's local and release variance of that share, for so many clients and either figure.
    variances: Callable[[int, int], tuple[float, float]]


def watch_plans(
    forecast: Forecast, clients: int, goal: Goal, segments: Sequence[SegmentPlan], watches: int
) -> list[WatchPlan]:
    """One for each of the metric's watches. `watches` counts those of all metrics."""
    return [_plan(e, forecast, clients, goal, segments, watches) for e in forecast.metric.watches]


def _plan(
    watch: Watch,
    forecast: Forecast,
    clients: int,
    goal: Goal,
    segments: Sequence[SegmentPlan],
    watches: int,
) -> WatchPlan:
    metric, length = forecast.metric, forecast.metric.windows.length
    forecast = replace(forecast, is_one_segment=watch.across == SEGMENTS)
    compared = watch.compared(metric.mechanism, metric.segments, metric.other_segment)
    parts, row_share = {each.segment: each.share_of_clients for each in segments}, 1.0
    if isinstance(table := metric.mechanism.domain, Table) and watch.across not in (TIME, SEGMENTS):
        row_share = goal.row_share or 1 / len(table.fields[watch.across].values)
        parts = dict.fromkeys(compared, row_share)
    sides = {name: parts[name] for name in compared[-2:]}
    change = _typical_change(watch, forecast, goal, row_share)
    order = (0, 1) if watch.bad == "higher" else (1, 0)
    sizes = list(sides.values()) if watch.across == SEGMENTS else [1, 1]
    repeats = repeats_local_noise(RecordedMetric.assumed(metric))
    least_error = math.sqrt(
        estimator_for(metric.mechanism).total_variance(_cell_variance(forecast))
    )

    def looks(windows: int) -> list[tuple[int, int, float]]:
        """The older and the newer side's windows in each comparison, and its threshold."""
        if watch.across == TIME:
            runs = run_thresholds(length, window_chance(length, watches))
            return [each for each in runs if each[1] <= windows]
        own = min(windows, pair_horizon(length))
        threshold = watch_threshold(length, watches, max(len(compared) - 1, 1))
        return [(own, own, threshold)] * (len(sides) == 2)

    def is_named(windows: int, clients: int) -> bool:
        counts = [max(round(clients * each), 1) for each in sizes]
        # A window counts only if noise cannot explain a side's reports.
        reports = np.array(counts) * row_share * metric.max_reports_per_client
        counted = special.ndtr(reports / least_error - CLEARLY_ABOVE_ZERO).prod()
        for *spans, threshold in looks(windows):
            both = 0.0
            for span, (local, release) in zip(
                spans, map(change.variances, counts, order), strict=True
            ):
                both += (local * (span if repeats else 1) + release) / (span * counted)
            if change.levels[1] - change.levels[0] >= (threshold + _MARGIN) * math.sqrt(both):
                return True
        return False

    windows = fewest(lambda count: is_named(count, clients), pair_horizon(length))
    allowed = max(goal.days * DAY // length, 1)
    return WatchPlan(
        watch=watch,
        before=change.figures[order[0]],
        after=change.figures[order[1]],
        sides=sides,
        windows_needed=windows,
        days_needed=None if windows is None else windows * length / DAY,
        clients_needed_in_time=fewest(lambda count: is_named(allowed, count), MOST_CLIENTS),
    )


def _typical_change(watch: Watch, forecast: Forecast, goal: Goal, row_share: float) -> _Change:
    """A share triples, unless the goal has a difference. A number grows by GROWTH."""
    mechanism = forecast.metric.mechanism
    if isinstance(mechanism, Histogram) and watch.quantile:
        return _of_quantile(forecast, mechanism, watch.quantile)
    if unit := estimator_for(mechanism).mean_up_to:
        levels = [0.5, 0.5 * GROWTH]
    else:
        higher = goal.share + (goal.difference or min(2 * goal.share, (1 - goal.share) / 2))
        levels = [goal.share, higher]

    def variances(clients: int, side: int) -> tuple[float, float]:
        level = levels[side]
        if isinstance(table := mechanism.domain, Table) and watch.field:
            rows = len(table.fields[watch.across].values) if row_share < 1 else 1
            outcomes = len(table.fields[watch.field].values)
            local, release = rate_variances(forecast, clients, level, row_share, rows, outcomes)
            if rows > 1:  # a report that names one side's cell is missing from the other's
                local *= forecast.values / (forecast.values - 1)
        else:
            errors = forecast.errors(clients, level)
            local, release = ((e / errors.reports) ** 2 for e in (errors.local, errors.release))
        chance = 0 if unit else level * (1 - level) / (clients * row_share)  # of who holds it
        return local + chance, release

    return _Change([each * (unit or 1) for each in levels], levels, variances)


def _of_quantile(forecast: Forecast, histogram: Histogram, quantile: float) -> _Change:
    """Every client has a log-normal number, whose lower median is the middle of the buckets."""
    edges, estimator = np.array(histogram.bucket_edges), estimator_for(histogram)
    origin, inner = min(edges[0], 0), edges[1:-1]
    medians = (inner[len(inner) // 2] - origin) * np.array([1, GROWTH])
    scores = np.log((inner - origin) / medians[:, None]) / SPREAD
    below = np.pad(special.ndtr(scores), ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1)))
    at = 1 + int(abs(scores.mean(axis=0) - special.ndtri(quantile)).argmin())

    def excess_variance(side: int, cells: np.ndarray, noise: TallyNoise) -> float:
        sums, level = estimator.running_sums(cells, noise), below[side, at]
        more = level * (level * sums.variance[-1] - 2 * sums.total_covariance[at])
        return float(sums.variance[at] + more)

    of_one = []
    for side, shares in enumerate(np.diff(below)):
        cells = expected_cells(histogram, np.append(shares, [0] * histogram.has_none))
        local = excess_variance(side, cells, TallyNoise()) + below[side, at] * (1 - below[side, at])
        release = excess_variance(side, 0 * cells, TallyNoise(_cell_variance(forecast)))
        of_one.append((local * histogram.one_in, release))

    def variances(clients: int, side: int) -> tuple[float, float]:
        reports = clients * forecast.metric.max_reports_per_client
        return of_one[side][0] / clients, of_one[side][1] / reports**2

    figures = origin + medians * math.exp(SPREAD * special.ndtri(quantile))
    return _Change(figures.tolist(), (1 - below[:, at]).tolist(), variances)


def expected_cells(histogram: Histogram, shares: np.ndarray) -> np.ndarray:
    """What one report adds to the tally on average, if the buckets have these shares."""
    if histogram.relay:
        response = histogram.response
        return np.asarray(response.other + (response.truth - response.other) * shares)
    held = zip(histogram.levels, (shares, np.bincount(histogram.group_of, shares)), strict=True)
    return np.concatenate([(e.other + (e.truth - e.other) * own) / 2 for e, own in held])


def _cell_variance(forecast: Forecast) -> float:
    """The noise in one weighted cell, with the cover, all segments and earlier generations."""
    _, of_unit = estimator_for(forecast.metric.mechanism).variances(0, 1)
    return forecast.errors(1, 0).release ** 2 / of_unit
