"""A metric's numbers over time, with the windows that noise alone explains left unknown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Bools, Floats
from hushtally.changes.history import History
from hushtally.config.model import Metric
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.parts.domains import NO_NUMBER

_NOISE_DEVIATIONS = 4  # the same as for a mean, when it is decoded


@dataclass(frozen=True)
class Trends:
    """Named series in every segment. NaN is unknown.

    The axes of `numbers` are: the estimate and the two ends of its 95% interval, the name, the
    segment and the window.
    """

    names: Sequence[str]
    numbers: Floats


def segments_of(history: History) -> list[str]:
    """The total, which is "", then the latest window's segments, then those that were dropped."""
    latest = int(history.windows[history.released].max(initial=0))
    present = history.metric.at(latest).segments
    return list(
        dict.fromkeys(["", *present, *history.past_segments, *(e for e, _ in history.keys)])
    )


def is_ordered(metric: Metric) -> bool:
    return estimator_for(metric.mechanism).is_ordered


def report_trends(history: History, segments: Sequence[str]) -> Trends:
    """The noisy number of reports, which has no interval here."""
    places = {segment: place for place, segment in enumerate(segments)}
    sizes = np.full((len(segments), len(history.windows)), np.nan)
    for (segment, _), column in zip(history.keys, history.reports.T, strict=True):
        np.fmax(sizes[places[segment]], column, out=sizes[places[segment]])
    sizes[0] = history.totals.clip(0)
    return Trends(["reports"], np.broadcast_to(sizes, (3, 1, *sizes.shape)))


def only_noise(history: History, reports: Trends) -> Bools:
    """By segment and window, whether noise alone could have made the number of reports."""
    sizes = reports.numbers[0, 0]
    variance = np.tile(history.count_variance, (len(sizes), 1))
    times = history.metric.change_times
    segments = [len(history.metric.at(each).segments) or 1 for each in (-1, *times)]
    variance[0] *= np.take(segments, np.searchsorted(times, history.windows, "right"))
    is_clear: Bools = sizes >= np.maximum(_NOISE_DEVIATIONS * np.sqrt(variance), 1)
    return ~is_clear


def value_trends(history: History, segments: Sequence[str], unknown: Bools) -> Trends:
    """Every value's share, or the mean. Buckets are in order, and other values largest first."""
    names = list(dict.fromkeys(value for _, value in history.keys))
    name_at = {name: place for place, name in enumerate(names)}
    segment_at = {segment: place for place, segment in enumerate(segments)}
    numbers = np.full((3, len(names), len(segments), len(history.windows)), np.nan)
    places = [name_at[e] for _, e in history.keys], [segment_at[e] for e, _ in history.keys]
    for plane, table in zip(numbers, (history.level, history.low, history.high), strict=True):
        plane[places] = table.T
    tops = (estimator_for(each).mean_up_to or 1 for each in history.metric.mechanisms)
    says_nothing = (numbers[1] <= 0) & np.isin(numbers[2], list(tops))
    numbers[:, says_nothing | unknown] = np.nan
    if is_ordered(history.metric):
        listed = (name for e in history.metric.mechanisms for name in estimator_for(e).listed)
        in_order = dict.fromkeys((NO_NUMBER, *listed, *names))  # so that no list cuts "none" off
        order = [name_at[name] for name in in_order if name in name_at]
    else:
        totals = np.nan_to_num(numbers[0, :, 0], nan=-1e-9)
        order = np.lexsort((-totals.sum(axis=1), -totals[:, history.released][:, -1])).tolist()
    return Trends([names[place] for place in order], numbers[:, order])


def unlisted_trends(history: History, unknown: Bools) -> Trends | None:
    """None where every value is listed, and for sets, whose unlisted share is unknown."""
    if history.metric.mechanism.takes_sets or not (history.unlisted[:, 2] > 0).any():
        return None
    return Trends(["unlisted"], np.where(unknown[0], np.nan, history.unlisted.T)[:, None, None])


def generation_trends(history: History, unknown: Bools) -> Trends | None:
    """Each generation's share of the reports, if there are several."""
    if len(history.generations) < 2:
        return None
    shares = np.stack(list(history.generations.values()), axis=1)
    names = [f"generation {fingerprint}" for fingerprint in history.generations]
    return Trends(names, np.where(unknown[0], np.nan, shares)[:, :, None])
