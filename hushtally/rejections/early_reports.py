"""Opens the windows for which apps sent a metric before the server had it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from hushtally import storage
from hushtally.base.arrays import Ints
from hushtally.base.times import format_time
from hushtally.base.windows import Windows
from hushtally.config.model import Config
from hushtally.errors import InputError
from hushtally.ingest.columns import Columns, to_columns
from hushtally.ingest.excess import without_marks
from hushtally.ingest.report_files import read_batches
from hushtally.ingest.screening import arrival_times, judge
from hushtally.inputs.input_files import search, without_deliveries
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.first_window import MOST_IDLE_WINDOWS
from hushtally.rejections.set_aside import KeptFile, stems_in
from hushtally.wire.batches import in_pieces

_FEWEST_REPORTS = 10  # a window with fewer is idle: a developer's build may have sent them
_log = logging.getLogger(__name__)


@contextmanager
def opening_early_windows(
    ledger: Ledger, folder: str, whole_config: Callable[[], Config], *, excess: bool, dry_run: bool
) -> Iterator[None]:
    """Goes round a replay, in which `ledger.config` finds valid only what runs will count.

    `ledger` is opened for a collector, which takes a metric's reports from its `start` on.
    """
    recorded = {name: ledger.metric_record(name)[0].first_window for name in ledger.metric_names()}
    if not (dry_run or ledger.first_windows.items() <= recorded.items()):
        with Ledger(whole_config()) as whole:
            whole.enroll()
            ledger.first_windows = whole.first_windows
    firsts, metrics = _first_windows_needed(ledger, folder, excess), dict(ledger.config.metrics)
    for name, first in firsts.items():
        metrics[name] = replace(metrics[name], windows=replace(metrics[name].windows, start=first))
    ledger.config = replace(ledger.config, metrics=metrics)
    yield
    # Only now, or a run could release the windows without their reports. If this step is missed,
    # the next replay finds those reports in the folder.
    moved = {name: first for name, first in firsts.items() if first < ledger.first_windows[name]}
    if moved and not dry_run:
        ledger.start_earlier(moved)
    for name, first in moved.items():
        verb = "would count" if dry_run else "counts"
        _log.warning("%s %s from %s on, since apps sent it first", name, verb, format_time(first))


def _first_windows_needed(ledger: Ledger, folder: str, excess: bool) -> dict[str, int]:
    """By metric that was added after its `start`, the window from which its reports can count."""
    config, kept_from = ledger.config, ledger.retained_from()
    later = {
        name: first
        for name, first in ledger.first_windows.items()
        if first > config.metrics[name].windows.start
    }
    counts: dict[str, Counter[int]] = {name: Counter() for name in later}
    is_worth_reading = any(first > kept_from for first in later.values())
    for columns, arrival in _stored(ledger, folder, excess) if is_worth_reading else ():
        for metric, _, windows in judge(config, columns, arrival).windows:
            if metric.name in later:
                found, amounts = np.unique(windows[windows >= kept_from], return_counts=True)
                counts[metric.name].update(dict(zip(found.tolist(), amounts.tolist(), strict=True)))
    for name, first in later.items():
        later[name] = _reach_back(config.metrics[name].windows, first, counts[name])
        if left := [each for each in counts[name] if each < later[name]]:
            _log.warning(
                "%d report(s) of %s lie before a run of nearly empty windows, and do not count. "
                "To pay for those windows too, give the metric start = %s and replay again",
                *(sum(map(counts[name].__getitem__, left)), name, format_time(min(left))),
            )
    return later


def _reach_back(windows: Windows, first: int, counts: Mapping[int, int]) -> int:
    """The earliest window with reports from which only a few idle ones lie before the busy ones."""
    # Idle windows that an earlier replay has opened count too, so that repeating it adds none.
    ahead = range(first, first + MOST_IDLE_WINDOWS * windows.length, windows.length)
    idle = sum(0 < counts.get(each, 0) < _FEWEST_REPORTS for each in ahead)
    for window in range(first - windows.length, windows.start - 1, -windows.length):
        idle += counts.get(window, 0) < _FEWEST_REPORTS
        if idle > MOST_IDLE_WINDOWS:
            break
        if window in counts:
            first = window
    return first


def _stored(ledger: Ledger, folder: str, excess: bool) -> Iterator[tuple[Columns, Ints]]:
    """A file that cannot be read is left to the replay or the run, which name it."""
    config = ledger.config
    for stem in stems_in(config.rejected) if storage.is_folder(config.rejected) else ():
        with suppress(InputError):
            if (kept := KeptFile.at(stem)).sealed_file:
                columns, arrival = kept.read()
                if excess:
                    columns = without_marks(columns)
                yield columns, arrival
    for file in (
        without_deliveries(search([folder], config)[0]) if storage.is_folder(folder) else ()
    ):
        with suppress(InputError):
            for piece in in_pieces(read_batches(file.path)):
                columns = to_columns(piece.payloads)
                yield columns, arrival_times(columns.received)
