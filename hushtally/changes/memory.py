"""Keeps what was worked out from old windows, so that a later page decodes only the new ones.

Without a `Memory` in use, the same code runs and nothing is kept.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.config.history import RecordedMetric
from hushtally.privacy.ledger import Ledger
from hushtally.queries.series import ReleasedWindow, read_windows
from hushtally.results.model import Result

MOST_BYTES = 1 << 30
T = TypeVar("T")
Stamps = dict[int, tuple[int, float]]  # by window: its revision, and when its input was read


class Rows(NamedTuple):
    """Numbers with a row for each of some windows. Rows with one key have one shape."""

    key: Any  # a tuple that starts with its rank among the keys of one window
    starts: Ints
    numbers: Floats


@dataclass
class _Topic:
    inputs: object = None
    stamps: Stamps = field(default_factory=dict)
    rows: dict[Hashable, Rows] = field(default_factory=dict)


@dataclass
class _OfMetric:
    identity: tuple[str, RecordedMetric]
    stamps: Stamps | None = None  # read once for each page
    topics: dict[Hashable, _Topic] = field(default_factory=dict)
    values: dict[Hashable, tuple[object, Any]] = field(default_factory=dict)


class Memory:
    """Lasts from one page to the next. A metric whose settings change starts afresh."""

    def __init__(self) -> None:
        self._metrics: dict[str, _OfMetric] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        for each in self._metrics.values():
            each.stamps = None
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)

    def of(self, ledger: Ledger, metric: RecordedMetric) -> _OfMetric:
        identity = ledger.id, metric
        if (own := self._metrics.get(metric.name)) is None or own.identity != identity:
            own = self._metrics[metric.name] = _OfMetric(identity)
        return own

    def has_room(self) -> bool:
        topics = (topic for each in self._metrics.values() for topic in each.topics.values())
        return sum(e.numbers.nbytes for topic in topics for e in topic.rows.values()) <= MOST_BYTES


_in_use: ContextVar[Memory | None] = ContextVar("memory", default=None)


def _memory_of(ledger: Ledger, metric: RecordedMetric) -> _OfMetric:
    return (_in_use.get() or Memory()).of(ledger, metric)


def stamps_of(ledger: Ledger, metric: RecordedMetric) -> Stamps:
    """Of each released window, in order. A stamp differs once the window's release does."""
    own = _memory_of(ledger, metric)
    if own.stamps is None:
        own.stamps = ledger.stamps(metric.name)
    return own.stamps


def released_in(ledger: Ledger, metric: RecordedMetric, since: int, until: int) -> dict[int, int]:
    """The revision of each released window that lies wholly in the range."""
    last = until - metric.windows.length
    return {at: each[0] for at, each in stamps_of(ledger, metric).items() if since <= at <= last}


def remembered(
    ledger: Ledger, metric: RecordedMetric, name: Hashable, inputs: object, work: Callable[[], T]
) -> T:
    """What `work` returns, which must depend on nothing but the metric's settings and `inputs`."""
    values = _memory_of(ledger, metric).values
    if name not in values or values[name][0] != inputs:
        values[name] = inputs, work()
    found: T = values[name][1]
    return found


def remembered_rows(
    ledger: Ledger,
    metric: RecordedMetric,
    name: Hashable,
    starts: Sequence[int],
    read: Callable[[list[int]], Iterable[Rows]],
    inputs: object = None,
) -> list[Rows]:
    """The rows of these windows, by first window and rank. `read` gets the ones not yet known.

    A window's rows must depend on nothing but its release, the metric's settings and `inputs`.
    """
    topics, stamps = _memory_of(ledger, metric).topics, stamps_of(ledger, metric)
    known = topics.pop(name, _Topic())  # so that a failure leaves no half of it
    known = known if known.inputs == inputs else _Topic(inputs)
    if new := [each for each in starts if known.stamps.get(each, ()) != stamps.get(each)]:
        revised, parts = [each for each in new if each in known.stamps], defaultdict(list)
        kept = (_among(each, revised, invert=True) for each in known.rows.values())
        for each in (*kept, *read(new)):
            parts[each.key].append(each)
        known.rows = {key: _joined(own) for key, own in parts.items()}
        known.stamps |= {each: stamps[each] for each in new if each in stamps}
    if (memory := _in_use.get()) and (not new or memory.has_room()):
        topics[name] = known
    wanted = np.array(starts, np.int64)
    found = (_among(each, wanted) for each in known.rows.values())
    return sorted((e for e in found if len(e.starts)), key=lambda e: (e.starts[0], e.key[0]))


def _among(rows: Rows, starts: Sequence[int] | Ints, invert: bool = False) -> Rows:
    ordered = np.sort(starts)  # several times quicker than `np.isin`, which hashes both
    kept = (ordered.searchsorted(rows.starts, "right") > ordered.searchsorted(rows.starts)) ^ invert
    return rows if kept.all() else Rows(rows.key, rows.starts[kept], rows.numbers[kept])


def _joined(parts: Sequence[Rows]) -> Rows:
    """In the order of the windows."""
    starts = np.concatenate([each.starts for each in parts])
    numbers = np.concatenate([each.numbers for each in parts]) if parts[1:] else parts[0].numbers
    order = np.argsort(starts) if (np.diff(starts) < 0).any() else slice(None)
    return Rows(parts[0].key, starts[order], numbers[order])


def row_of(key: Any, start: int, numbers: Any) -> Rows:
    return Rows(key, np.array([start], np.int64), np.asarray(numbers, np.float64)[None])


def put(table: Floats, rows: Ints, columns: Sequence[int], numbers: Floats) -> None:
    """Copies numbers, whose first axis is the window, to a table whose first axis is the field."""
    places = np.array(columns, np.int64)
    # Slices are several times quicker, and nearly always do.
    if all(len(each) and (np.diff(each) == 1).all() for each in (rows, places)):
        table[:, rows[0] : rows[-1] + 1, places[0] : places[-1] + 1] = numbers.swapaxes(0, 1)
    else:
        table[:, rows[:, None], places] = numbers.swapaxes(0, 1)


def read_some(
    ledger: Ledger, metric: RecordedMetric, starts: Sequence[int], *, with_results: bool = False
) -> Iterator[tuple[ReleasedWindow, Result | None]]:
    """What `read_windows` gives, for windows that need not be neighbours."""
    length = metric.windows.length
    for run in filter(len, np.split(starts, np.flatnonzero(np.diff(starts) > length) + 1)):
        since, until = int(run[0]), int(run[-1]) + length
        yield from read_windows(ledger, metric, since, until, with_results=with_results)
