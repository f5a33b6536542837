"""Warns the operator when a large share of a metric's reports is not counted."""

import logging
import time
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from hushtally.base.times import LATEST
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig
from hushtally.errors import InputError
from hushtally.ingest.excess import MARKS
from hushtally.ingest.rejected import UNPARSABLE
from hushtally.ingest.rejection_wording import reason_for
from hushtally.ingest.screening import judge
from hushtally.rejections.set_aside import KeptFile, read_replays, stems_since, taken_by

Invalid = Counter[tuple[str, str]]  # by metric and reason; an unknown metric has no name

LARGE_SHARE = 0.05
_VALID_AGAIN = "valid_again"
_CURES = {
    "unlisted_segment": "Add the segment to the metric's `segments`, or set `other_segment`",
    "wrong_fingerprint": "Add the app's mechanism to the metric, as an `earlier` table or as "
    "the new generation",
    "relayed_generation": "Reports of a relayed metric came directly, so check what sends them",
    "generation_ended": "Apps still use a generation that has ended, so check its `end`",
    "unknown_metric": "Add the metric to the configuration",
    "time_before_start": "Unless apps sent the metric before the server had it, check the "
    "devices' clocks and the metric's `start`",
    "time_after_end": "Check the devices' clocks and the metric's `end`",
    "time_ahead_of_arrival": "Check the devices' clocks, the server's clock and `max_clock_skew`",
}
_OTHER_CURE = "Check that the app's client has the metric's parameters, and sends its fingerprint"
_EXCESS_SET_ASIDE = "If they are from honest devices, `hushtally replay --excess` counts them."
_EXCESS_IN_INPUT = 'See "Forged reports" in docs/one-machine.md.'
_log = logging.getLogger(__name__)


def large_shares(
    accepted: Counter[str], in_input: Invalid, set_aside: Invalid, fewest: int = 10
) -> Iterator[str]:
    """Yields a warning, with the likely cure, for any excess and for each large share lost."""
    reasons: dict[str, Counter[str]] = {}
    for (name, reason), amount in (in_input + set_aside).items():
        if reason in MARKS:
            cure = _EXCESS_SET_ASIDE if set_aside[name, reason] else _EXCESS_IN_INPUT
            subject = name or "unknown metrics"
            yield f"warning: {amount:,} report(s) of {subject} were set aside as {reason}. {cure}"
        elif reason != UNPARSABLE:
            reasons.setdefault(name, Counter())[reason] = amount
    for name, counts in sorted(reasons.items()):
        lost, [(reason, _)] = counts.total(), counts.most_common(1)
        total = lost + (accepted[name] if name else accepted.total())
        if lost < max(fewest, LARGE_SHARE * total):
            continue
        subject = f"the reports of {name}" if name else "all reports"
        what = f"warning: {lost / total:.0%} of {subject} ({lost:,} of {total:,}) were rejected"
        if reason == _VALID_AGAIN:
            yield (
                f"{what} by the collector, and the configuration has been mended since. "
                "Run `hushtally replay` to bring them back."
            )
            continue
        then = (
            "run `hushtally replay` to bring back what the collector set aside"
            if set_aside[name, reason]
            else "run `hushtally replay`, so that their windows are released"
            if reason in ("unknown_metric", "time_before_start")
            else "revise any window that was released without them"
        )
        yield (
            f"{what}, mostly as {reason}. {_CURES.get(reason, _OTHER_CURE)}. Then {then}. "
            "`hushtally inspect` shows the reports."
        )


def set_aside_in(
    config: RecordedConfig, windows: Collection[WindowKey], *, by_runs_too: bool = False
) -> Invalid:
    """Counts what collectors set aside for these windows and no replay has taken.

    With `by_runs_too`, it adds what runs and streams have rejected.
    """
    counts: Invalid = Counter()
    earliest = min(window for _, window in windows) - config.max_clock_skew
    for stem in stems_since(config.rejected, earliest):
        try:
            if (kept := KeptFile.at(stem)).sealed_file or by_runs_too:
                counts += _count(config, kept, windows)
        except InputError as error:
            _log.warning("cannot tell what the collector has set aside: %s", error)
    return counts


def _count(config: RecordedConfig, kept: KeptFile, windows: Collection[WindowKey]) -> Invalid:
    columns, arrival = kept.read()
    arrival = np.where(arrival > 0, arrival, int(time.time()))  # a run's input may give none
    verdict = judge(config, columns, arrival)
    waiting = ~taken_by(read_replays(kept.stem), len(columns.reports))
    times, arrived = columns.reports.field("time").to_numpy(), arrival[columns.batch]
    valid = [(metric, _VALID_AGAIN, rows) for metric, rows, _ in verdict.windows]
    counts: Invalid = Counter()
    for metric, check, rows in (*verdict.failed, *valid):
        # A report with an impossible time has no window, so it goes by its arrival.
        when = (arrived if check.startswith("time_") else times)[rows].clip(0, LATEST)
        wanted = np.zeros(len(rows), np.bool_)
        for each in [metric] if metric else config.metrics.values():
            own = [window for name, window in windows if name == each.name]
            wanted |= np.isin(each.windows.containing(when), own)
        key = (metric.name if metric else "", reason_for(check))
        counts[key] += int((wanted & waiting[rows]).sum())
    return counts
