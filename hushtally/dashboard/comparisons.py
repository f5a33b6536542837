"""Counts and errors that add up over windows, so that the page can compare over any period.

scripts/difference.js adds them up, and goes on as `hushtally compare` does.
"""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from typing import Any, NamedTuple

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import DAY
from hushtally.changes.history import History
from hushtally.changes.memory import Rows, read_some, remembered_rows
from hushtally.changes.subjects import tail_subject, without_mirror
from hushtally.changes.watches import WatchState
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.config.watch import TIME, Watch
from hushtally.dashboard.latest import label_of
from hushtally.dashboard.trends import is_ordered
from hushtally.estimators.levels import Levels, levels_of
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.privacy.ledger import Ledger
from hushtally.queries.series import Stack, Tallies
from hushtally.queries.table_sums import Cut, TableSums, field_values
from hushtally.text.printable import printable

MOST_SUMS = 20_000  # of one comparison: blocks of windows, times sides, times figures
MOST_BLOCKS = 400
_LAST_DAYS = 1, 7, 30, 90  # as in scripts/periods.js
_FIELDS = "count", "total", "variance", "covariance", "totalVariance", "local", "heavy", "found"


class _Blocks(NamedTuple):
    """Runs of released windows with the same segments. A period is a run of whole blocks."""

    starts: Ints  # of the windows
    of_window: Ints
    segments: list[Sequence[str]]  # of each block

    def of(self, starts: Sequence[int] | Ints) -> Ints:
        return self.of_window[np.searchsorted(self.starts, starts)]


class _Comparison:
    """Some sides, which are segments or the values of a field, with the same figures each."""

    def __init__(
        self, across: str, sides: Sequence[str], figures: dict[str, str], blocks: int
    ) -> None:
        self.across, self.sides = across, list(sides)
        most = max(MOST_SUMS // (len(sides) * blocks), 1)
        self.figures, self.left_out = dict(list(figures.items())[:most]), len(figures) > most
        self.sums = np.zeros((len(_FIELDS), len(sides) * len(self.figures), blocks))
        self.shared = np.zeros((2, len(self.figures), blocks))
        cells = ((side, figure) for side in sides for figure in self.figures)
        self._places = {cell: place for place, cell in enumerate(cells)}

    def add(self, blocks: Ints, cells: Sequence[tuple[str, str]], fields: Sequence[Floats]) -> None:
        """Each field has a row for each window, and a column for each side and figure."""
        places = np.array([self._places.get(each, -1) for each in cells], np.int64)
        kept = np.flatnonzero(places >= 0)
        where = (places[kept] * self.sums.shape[2] + blocks[:, None]).ravel()
        for plane, field in zip(self.sums, np.broadcast_arrays(*fields), strict=True):
            plane += np.bincount(where, field[:, kept].ravel(), plane.size).reshape(plane.shape)


def comparisons_of(
    ledger: Ledger,
    history: History,
    segments: Sequence[str],
    values: Sequence[str],
    states: Sequence[WatchState],
) -> dict[str, Any] | None:
    """What scripts/comparison.js needs, or None if there is nothing to compare.

    The first of the `values` are kept if not all fit.
    """
    metric, fields = history.metric, _fields_of(history.metric)
    sides = max([len(segments), *map(len, fields.values())])
    if sides < 2 or (not fields and any(len(each.field_names) > 1 for each in metric.mechanisms)):
        return None
    blocks = _blocks(history, min(MOST_BLOCKS, MOST_SUMS // (2 * sides)))
    values = [*(e.value for e in metric.watches if e.value and e.value in values), *values]
    if fields:
        found = _of_table(ledger, metric, blocks, segments, fields)
    else:
        found = [_of_segments(ledger, history, blocks, segments, values)]
    if not (found := [each for each in found if each.figures]):
        return None
    places = (blocks.starts - history.windows[0]) // metric.windows.length
    sizes = np.bincount(blocks.of_window)
    ends = np.cumsum(sizes)
    return {
        "blocks": np.stack([places[ends - sizes], places[ends - 1], sizes], axis=1).tolist(),
        "lacking": [[e for e in segments if e not in own] for own in map(set, blocks.segments)],
        "fields": _FIELDS,
        "most": history.series.unit,
        "noise": _noise(metric),
        "across": [_described(each, fields) for each in found],
        "unusual": [metric.other_segment or "other", *history.past_segments],
        "usual": _nearest_edge(found[0], 0.5) if is_ordered(metric) else None,
        "watched": [_watched(each, found[0]) for each in states],
    }


def figure_of(watch: Watch) -> str:
    """The name of a watched share or mean among a comparison's figures."""
    return f"{watch.field} = {watch.value}" if watch.field else watch.value or ""


def _watched(state: WatchState, found: _Comparison) -> dict[str, Any]:
    watch = state.watch
    figure = _nearest_edge(found, watch.quantile) if watch.quantile else figure_of(watch)
    sides = (
        {} if watch.across == TIME else {"first": state.older.label, "second": state.newer.label}
    )
    return {"field": watch.across, "figure": figure, "bad": watch.bad, **sides}


def _nearest_edge(found: _Comparison, quantile: float) -> str | None:
    """For a number, the share from the edge that is nearest to this quantile of all sides."""
    count, total = found.sums[:2].reshape(2, len(found.sides), len(found.figures), -1).sum((1, 3))
    shares = zip(
        np.abs(count / total.clip(1) - (1 - quantile)).tolist(), found.figures, strict=True
    )
    return min((each for each in shares if each[1].startswith(">= ")), default=(0, None))[1]


def _fields_of(metric: Metric) -> dict[str, list[str]]:
    """A table's fields, if every generation has the same ones."""
    lists = field_values(metric.mechanisms)
    is_table = len(lists) > 1 and all(set(e.field_names) == set(lists) for e in metric.mechanisms)
    return lists if is_table else {}


def _blocks(history: History, most: int) -> _Blocks:
    """Single windows if there are few. Longer blocks still fit each period that the page names."""
    length, starts = history.metric.windows.length, history.windows[history.released]
    ages = history.windows[-1] + length - starts
    size = next((e for e in (length, DAY, 7 * DAY) if ages[0] <= most * e), ages[0] // most + 1)
    begins = np.diff((ages - 1) // size, prepend=-1) != 0
    begins[1:] |= np.diff(np.searchsorted(np.multiply(_LAST_DAYS, DAY), ages)) != 0
    layouts = history.layouts
    begins |= np.isin(starts, [b.window for a, b in pairwise(layouts) if a.segments != b.segments])
    own = np.searchsorted([each.window for each in layouts], starts[begins], "right") - 1
    return _Blocks(starts, np.cumsum(begins) - 1, [layouts[at].segments for at in own])


def _of_segments(
    ledger: Ledger,
    history: History,
    blocks: _Blocks,
    segments: Sequence[str],
    values: Sequence[str],
) -> _Comparison:
    metric, series = history.metric, history.series
    subjects = {each.subject.value: each.subject for each in series.columns}
    figures = {value: each.description for value, each in subjects.items() if each.is_tail}
    known = without_mirror(list(dict.fromkeys(values)))
    figures |= {each: label_of(metric, each) or "the mean" for each in known}
    found = _Comparison("", segments, figures, len(blocks.segments))
    rows, counts = slice(series.first, None), series.counts
    is_found = (counts.reports != 0) & (counts.ceiling == counts.count)
    planes = [counts.count, counts.reports, counts.variance, counts.covariance]
    planes += [counts.total_variance, counts.local, counts.laplace * counts.largest_draw, is_found]
    cells = [(each.segment, each.subject.value) for each in series.columns]
    found.add(blocks.of(series.windows[rows]), cells, [each[rows] for each in planes])

    def read(new: list[int]) -> Iterator[Rows]:
        for segment, starts, stack in _stacks(ledger, metric, new, segments):
            levels = levels_of(stack.estimate, stack.noise)
            parts = [(("",) if history.is_mean else levels.values, _planes(levels, series.unit))]
            if all(estimator_for(each).is_ordered for each in stack.mechanisms):
                tails = levels_of(stack.upper_tails, stack.noise)
                parts.append(([tail_subject(each).value for each in tails.values], _planes(tails)))
            for rank, (names, planes) in enumerate(parts):
                yield Rows(((segment, rank), tuple(names)), starts, np.stack(planes, axis=1))

    # The series leaves out the windows with an outage, and those with very few reports.
    left_out = np.setdiff1d(blocks.starts, series.windows).tolist()
    kept = remembered_rows(ledger, metric, "left out", left_out, read, (segments, history.is_mean))
    for ((segment, _), names), starts, numbers in kept:
        found.add(blocks.of(starts), [(segment, e) for e in names], list(numbers.swapaxes(0, 1)))
    return found


def _of_table(
    ledger: Ledger,
    metric: RecordedMetric,
    blocks: _Blocks,
    segments: Sequence[str],
    fields: dict[str, list[str]],
) -> list[_Comparison]:
    """Each field's values in all segments together, and then the segments."""
    cuts: dict[str, dict[str, Cut]] = defaultdict(dict)
    for given, by in [*permutations(fields, 2), *(("", by) for by in fields if segments)]:
        cuts[given] |= {
            f"{by} = {e}": Cut(by, e, given or None) for e in without_mirror(fields[by])
        }
    found = {}
    for given, own in cuts.items():
        labels = {name: printable(name) for name in own}
        found[given] = _Comparison(given, fields.get(given, segments), labels, len(blocks.segments))

    def cells_of(segment: str, given: str) -> list[tuple[str, str]]:
        return [(e, name) for e in fields.get(given, [segment]) for name in found[given].figures]

    def read(new: list[int]) -> Iterator[Rows]:
        for segment, starts, stack in _stacks(ledger, metric, new, ["", *segments]):
            for given in [""] if segment else fields:
                named = {
                    repr(e): cuts[given][e[1]]._replace(group=e[0] if given else "")
                    for e in cells_of(segment, given)
                }
                planes = _planes(TableSums(named).levels(stack))
                yield Rows(((segment, given, False),), starts, np.stack(planes, axis=1))
                if given:
                    shared = [_shared_noise(stack, cuts[given][e]) for e in found[given].figures]
                    yield Rows(((segment, given, True),), starts, np.stack(shared, axis=1))

    inputs = segments, [each.figures for each in found.values()]
    kept = remembered_rows(ledger, metric, "table", blocks.starts.tolist(), read, inputs)
    for ((segment, given, is_shared),), starts, numbers in kept:
        if is_shared:
            np.add.at(found[given].shared.T, blocks.of(starts), numbers)
        else:
            planes = list(numbers.swapaxes(0, 1))
            found[given].add(blocks.of(starts), cells_of(segment, given), planes)
    return [each for each in found.values() if len(each.sides) > 1]


def _shared_noise(stack: Stack, cut: Cut) -> Floats:
    """For each window, the local and the release covariance of this cut's counts in two groups."""
    shared = np.zeros((len(stack.parts[0].raw), 2))
    for summed, estimate in zip(stack.sums, stack.parts, strict=True):
        lists = field_values([summed.mechanism])
        cells = np.prod(
            [len(own) for name, own in lists.items() if name not in (cut.by, cut.given)]
        )
        errors = estimator_for(summed.mechanism).covariances(summed.noise)
        weight = (cells * summed.mechanism.one_in) ** 2
        shared[:, 0] += weight * errors.neither_held * np.ravel(estimate.total).clip(0)
        shared[:, 1] += weight * errors.release_covariance
    return shared


def _stacks(
    ledger: Ledger, metric: RecordedMetric, starts: Sequence[int], segments: Sequence[str]
) -> Iterator[tuple[str, Ints, Stack]]:
    """These windows of each segment, stacked wherever they are alike."""
    alike: dict[tuple[str, object], dict[int, Tallies]] = defaultdict(dict)
    for window, _ in read_some(ledger, metric, starts):
        for name in window.tallies.keys() & set(segments):
            alike[name, window.tallies[name].likeness][window.start] = window.tallies[name]
    for (name, _), own in alike.items():
        yield name, np.array(list(own), np.int64), Stack(list(own.values()))


def _planes(levels: Levels, unit: float = 1) -> list[Floats]:
    scale, counts = levels.most / unit, levels.estimates[0]
    heavy = counts.largest_weight**2 * levels.noise.largest_draw * counts.release_variance
    planes = [scale * levels.count, levels.total, scale**2 * levels.variance]
    planes += [scale * levels.covariance, levels.total_variance, scale**2 * levels.local]
    return list(np.broadcast_arrays(*planes, scale**4 * heavy, 1.0))


def _noise(metric: Metric) -> dict[str, Any]:
    """How errors repeat from window to window. Where generations differ, it takes the worst."""
    cap, mechanisms = metric.max_reports_per_client, metric.mechanisms
    profiles = [[estimator_for(e).error_profile(n * cap) for n in (1, 2)] for e in mechanisms]
    return {
        "cap": cap,
        "oneIn": sorted(each.one_in for each in mechanisms),
        "isLasting": any(each.identifies_device for each in mechanisms),
        "repeated": max(twice.repetition / once.repetition - 1 for once, twice in profiles),
        "collides": any(once.hash_freedom for once, _ in profiles),
        "searches": any(isinstance(each, HeavyHitters) for each in mechanisms),
    }


def _described(found: _Comparison, fields: dict[str, list[str]]) -> dict[str, Any]:
    numbers = np.concatenate([found.sums.ravel(), found.shared.ravel()]).astype("<f4")
    # With like bytes together, the numbers deflate well.
    planes = numbers.view(np.uint8).reshape(-1, 4).T.tobytes()
    sizes = {f"{by} = {each}": len(own) for by, own in fields.items() for each in own}
    return {
        "field": found.across,
        "label": printable(found.across) or "segment",
        "sides": [(each, printable(each)) for each in found.sides],
        "figures": [(name, label, sizes.get(name, 0)) for name, label in found.figures.items()],
        "isCut": found.left_out,
        "numbers": base64.b64encode(planes).decode(),
    }
