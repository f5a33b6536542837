"""The mark by which a collector sets a report aside as *excess*, because a limit held it back.

The mark goes before the metric's name, with a character that no name may have. So it is stored
with the report, in an inbox or a topic, and whatever does not know of it rejects the report.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from hushtally.base.arrays import Ints, group_rows
from hushtally.base.text_columns import positions
from hushtally.config.model import Config, Metric
from hushtally.ingest.columns import Columns
from hushtally.wire import ReportBatch

NO_ID, OVER_CAP, OVER_ADDRESS = "no_batch_id", "over_client_cap", "over_address_limit"
MARKS = {NO_ID: "i!", OVER_CAP: "c!", OVER_ADDRESS: "a!"}  # by reason
_MARKED = re.compile(f"^(?:{'|'.join(MARKS.values())})+")
_MAY_BE_MARKED = re.compile("|".join(MARKS.values()).encode())
# The keys by which an operator accepts, for good, that windows are released without such reports.
_DECIDING_KEYS = {
    NO_ID: {"enforce_cap", "max_reports_per_address"},
    OVER_CAP: {"enforce_cap"},
    OVER_ADDRESS: {"max_reports_per_address"},
}


def undecided_reasons(config: Config) -> set[str]:
    """The reasons whose limits are in force only by default."""
    return {reason for reason, keys in _DECIDING_KEYS.items() if not keys <= config.written_limits}


def lifted_reasons(config: Config) -> list[str]:
    """The reasons whose limits the configuration turns off."""
    return [OVER_CAP] * (not config.enforce_cap) + [OVER_ADDRESS] * config.addresses_are_unlimited


def may_have_marks(payload: bytes) -> bool:
    """A quick look at a serialized batch, which spares most of them `remove_marks`."""
    return b"!" in payload and bool(_MAY_BE_MARKED.search(payload))


def remove_marks(batch: ReportBatch) -> ReportBatch:
    """Changes the batch itself, and returns it."""
    for report in batch.reports:
        report.metric = _MARKED.sub("", report.metric)
    return batch


def without_marks(columns: Columns, reasons: Collection[str] = MARKS.keys()) -> Columns:
    """The same reports, with those that were set aside for these reasons as they were sent."""
    reports, names = columns.reports, columns.reports.field("metric")
    marks = [MARKS[each] for each in reasons if pc.any(pc.starts_with(names, MARKS[each])).as_py()]
    if not marks:
        return columns
    fields = [
        pc.replace_substring_regex(names, f"^({'|'.join(marks)})", ""),
        *reports.flatten()[1:],
    ]
    return replace(columns, reports=pa.StructArray.from_arrays(fields, fields=list(reports.type)))


def by_mark(
    config: Config, reports: pa.StructArray, rows: Ints
) -> Iterator[tuple[Metric | None, str, Ints]]:
    """Groups the rows that validation found to be of no metric by their real metric and reason."""
    names, metrics = reports.field("metric").take(rows), [*config.metrics.values(), None]
    reasons = [*MARKS, "unknown_metric"]
    marks = positions(pc.utf8_slice_codeunits(names, 0, 2), tuple(MARKS.values()))
    for mark, marked in group_rows(marks):
        if mark < 0:
            yield None, reasons[mark], rows[marked]
            continue
        meant = positions(pc.utf8_slice_codeunits(names, 2), tuple(config.metrics))[marked]
        for position, own in group_rows(meant):
            yield metrics[position], reasons[mark], rows[marked][own]
