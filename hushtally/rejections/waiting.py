"""Finds the excess that collectors have set aside, for which a window may have to wait."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig
from hushtally.errors import InputError
from hushtally.ingest.excess import MARKS, undecided_reasons, without_marks
from hushtally.ingest.screening import judge
from hushtally.privacy.validation import Verdict
from hushtally.rejections.set_aside import KeptFile, read_replays, stems_since, taken_by


def valid_by_window(verdict: Verdict) -> Counter[WindowKey]:
    counts: Counter[WindowKey] = Counter()
    for metric, _, windows in verdict.windows:
        for window, amount in zip(*np.unique(windows, return_counts=True), strict=True):
            counts[metric.name, int(window)] += int(amount)
    return counts


def undecided_excess(
    config: RecordedConfig, windows: Collection[WindowKey], input_names: Collection[str]
) -> Iterator[Counter[WindowKey]]:
    """Counts, file by file, the excess that would be valid and is not in the input.

    Raises InputError for a damaged file.
    """
    if not (reasons := undecided_reasons(config)):
        return
    for stem in stems_since(config.rejected, min(at for _, at in windows) - config.max_clock_skew):
        yield _count_held_back(config, KeptFile.at(stem), reasons, input_names)


def holds_excess_from(
    config: RecordedConfig, stem: str, written: float, cutoffs: Mapping[str, int]
) -> bool:
    """Says whether the file may have excess for a window at or after its metric's cutoff."""
    try:
        held = _count_held_back(config, KeptFile.at(stem), MARKS.keys(), ())
    except InputError:  # such a window waits for it, and it may become readable again
        return written >= min(cutoffs.values()) - config.max_clock_skew
    return any(window >= cutoffs[name] for name, window in held)


def _count_held_back(
    config: RecordedConfig, kept: KeptFile, reasons: Collection[str], input_names: Collection[str]
) -> Counter[WindowKey]:
    if not (kept.sealed_file and any(each.reason in reasons for each in kept.reasons)):
        return Counter()
    columns, arrival = kept.read()
    replays = [each for each in read_replays(kept.stem) if each.file in input_names]
    waits = ~taken_by(replays, len(columns.reports))
    for _, rows, _ in judge(config, columns, arrival).windows:
        waits[rows] = False  # these were invalid, and no limit held them back
    verdict = judge(config, without_marks(columns, reasons), arrival)
    own = [(each, rows[waits[rows]], at[waits[rows]]) for each, rows, at in verdict.windows]
    return valid_by_window(verdict._replace(windows=own))
