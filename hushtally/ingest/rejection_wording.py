"""Says, for each check of `privacy/validation.py`, what was expected and what came instead."""

from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hushtally.base.times import format_span, format_time
from hushtally.config.model import Config, Metric
from hushtally.ingest.excess import MARKS, NO_ID, OVER_ADDRESS, OVER_CAP
from hushtally.mechanisms.parts.payloads import Layout

IN_TIME = "a report before its window's release"
# Why a report of a known metric can be invalid or excess, whenever it arrives.
REASONS_WITHIN_A_METRIC = (
    "wrong_fingerprint",
    "generation_ended",
    "relayed_generation",
    "unlisted_segment",
    "time_before_start",
    "time_ahead_of_arrival",
    "time_after_end",
    "cohort_out_of_range",
    "index_out_of_range",
    "wrong_length",
    "wrong_index_count",
    "stray_padding",
    "repeated_indexes",
    "unsorted_indexes",
    *MARKS,
)
_EXCESS = {
    NO_ID: ("a batch with an id", "one without"),
    OVER_CAP: ("a batch that one device may send (enforce_cap)", "one with more reports"),
    OVER_ADDRESS: ("at most max_reports_per_address from one address", "more"),
}
_MOST_LISTED = 20


def reason_for(check: str) -> str:
    """Returns the reason code that operators see. The two checks of an index's range share one."""
    return "index_out_of_range" if check == "indexes_out_of_range" else check


def describe(
    check: str, config: Config, metric: Metric | None, reports: pa.StructArray
) -> tuple[str, Iterable[str]]:
    """Returns what the check expects, and what each of these reports had instead."""

    def values(name: str) -> list[Any]:
        column: list[Any] = reports.field(name).to_pylist()
        return column

    if check in _EXCESS:
        return _EXCESS[check][0], _EXCESS[check][1:]
    if metric is None:
        names = ", ".join(list(config.metrics)[:_MOST_LISTED])
        return f"a metric among {names}", map(_quoted, values("metric"))
    layout, windows = metric.mechanism.layout, metric.windows
    got: Iterable[object]
    match check:
        case "wrong_fingerprint":
            hint = "the client's parameters must match the configuration"
            expected = f"fingerprint {' or '.join(map(str, metric.generations))} ({hint})"
            got = values("fingerprint")
        case "relayed_generation":
            expected = "a generation that is not relayed, since those count only through the relay"
            got = (f"fingerprint {each}" for each in values("fingerprint"))
        case "generation_ended":
            expected = "a generation whose `end` is after the start of the report's window"
            got = (f"fingerprint {each}" for each in values("fingerprint"))
        case "unlisted_segment":
            listed = ", ".join(map(_quoted, metric.segments[:_MOST_LISTED]))
            expected = f"a segment among {listed}" if listed else "no segment"
            got = map(_quoted, values("segment"))
        case "time_before_start":
            expected = f"a time from {format_time(windows.start)} on"
            got = map(format_time, values("time"))
        case "time_ahead_of_arrival":
            expected = f"a time at most {format_span(config.max_clock_skew)} after its arrival"
            got = map(format_time, values("time"))
        case "time_after_end":
            expected = f"a time before {format_time(windows.first_from(windows.end))}"
            got = map(format_time, values("time"))
        case "cohort_out_of_range":
            expected, got = f"cohort 0 to {layout.cohorts - 1}", values("cohort")
        case "index_out_of_range":
            expected, got = f"index 0 to {layout.positions - 1}", values("index")
        case "wrong_length":
            expected = f"{layout.bytes} bytes of bits"
            got = pc.binary_length(reports.field("bits")).to_pylist()
        case "wrong_index_count":
            expected = _for_each_cohort(layout, lambda samples, _: f"{samples} indexes")
            got = pc.list_value_length(reports.field("indexes")).to_pylist()
        case "stray_padding":
            expected = f"zeros after the {layout.bits} bits"
            got = (f"last byte {bits[-1]:#010b}" for bits in values("bits"))
        case "indexes_out_of_range":
            expected = _for_each_cohort(layout, lambda _, limit: f"indexes 0 to {limit - 1}")
            got = map(max, values("indexes"))
        case "repeated_indexes":
            expected, got = "distinct indexes", values("indexes")
        case "unsorted_indexes":
            expected, got = "indexes in ascending order", values("indexes")
        case "late":
            expected = IN_TIME
            got = (late_window(windows.containing(time)) for time in values("time"))
        case _:
            raise AssertionError(f"the check {check} has no wording")
    return expected, map(str, got)


def _for_each_cohort(layout: Layout, wording: Callable[[int, int], str]) -> str:
    own = (f"{wording(*sizes)} in cohort {cohort}" for cohort, sizes in enumerate(layout.by_cohort))
    return " or ".join(own) or wording(layout.samples, layout.sampled_from)


def late_window(window: int) -> str:
    return f"one for {format_time(window)}"


def _quoted(text: str) -> str:
    return repr(text[:60]) + ("..." if len(text) > 60 else "")
