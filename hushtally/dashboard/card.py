"""What a metric's card on the first screen shows: its watches, or else a few figures."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.changes.subjects import without_mirror
from hushtally.changes.watches import WatchState
from hushtally.config.watch import TIME
from hushtally.dashboard.latest import Line

MOST_FIGURES, TREND_WINDOWS = 3, 28
_WIDTH, _HEIGHT = 100, 30  # of the trend's box in overview.html


class Sparkline(NamedTuple):
    """SVG paths of each series and its 95% band, and the levels at the box's bottom and top."""

    paths: list[tuple[str, str]]
    bottom: float
    top: float
    windows: int


class Watched(NamedTuple):
    state: WatchState
    sparkline: Sparkline | None  # of the newer side, and then of the older one


def watched(states: Sequence[WatchState], length: int) -> list[Watched]:
    """Each pair that is worse, and each watch's newest pair that has data."""
    shown = []
    for _, group in groupby(states, attrgetter("watch")):
        own = list(group)[::-1]
        newest = next((each for each in own if each.verdict != "too little data"), own[0])
        shown += [each for each in own if each is newest or each.verdict == "worse"]
    return [Watched(each, sparkline(_trends(each, length))) for each in shown]


def _trends(state: WatchState, length: int) -> Floats:
    sides = [state.newer] if state.watch.across == TIME else [state.newer, state.older]
    last = max((window for side in sides for window, _ in side.trend), default=0)
    numbers = np.full((len(sides), 3, TREND_WINDOWS), np.nan)
    for own, side in zip(numbers, sides, strict=True):
        for window, figure in side.trend:
            if (age := (last - window) // length) < TREND_WINDOWS:
                own[:, -1 - age] = figure
    return numbers


def leading_figures(values: Sequence[str], lines: list[Line]) -> list[Line]:
    """The share of yes, or else the largest values that stand out."""
    if len(values) == 2 and len(alone := without_mirror(values)) == 1:
        return [each for each in lines if [each.label] == alone]
    return [each for each in lines if each.detected][:MOST_FIGURES]


def sparkline(numbers: Floats) -> Sparkline | None:
    """The axes are the series, the level and its interval's ends, and the window. NaN is a gap."""
    numbers = numbers[..., -TREND_WINDOWS:]
    known = np.flatnonzero(np.isfinite(numbers).any(axis=(0, 1)))
    if len(known) < 2:
        return None
    numbers = numbers[..., known[0] :]
    # One very wide interval would flatten the line, so the box fits the usual ones.
    level, low, high = numbers.swapaxes(0, 1)
    bottom = float(max(np.nanmin(low), np.nanmin(level) - np.nanmedian(level - low)))
    top = float(min(np.nanmax(high), np.nanmax(level) + np.nanmedian(high - level)))
    heights = _HEIGHT * ((top - numbers) / (top - bottom or 1)).clip(0, 1)
    return Sparkline(list(map(_paths, heights)), bottom, top, numbers.shape[-1])


def _paths(heights: Floats) -> tuple[str, str]:
    is_known = np.isfinite(heights.sum(axis=0)).tolist()
    across = np.linspace(0, _WIDTH, len(is_known))
    line = band = ""
    for known, run in groupby(range(len(is_known)), is_known.__getitem__):
        if known:
            own = list(run)
            level, low, high = ([f"{across[at]:.1f},{e[at]:.1f}" for at in own] for e in heights)
            # The first point is given twice, so that a window between two gaps is a dot.
            line += f"M{level[0]}L{' '.join(level)}"
            band += f"M{' '.join([*high, *reversed(low)])}Z"
    return line, band
