"""Converts a reports file of Google's RAPPOR into batches.

Only `cohort` and `irr` are used. No message quotes a cell, since in a damaged row it could be one
of the other columns, which hold what a client must never send.
"""

import hashlib
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from hushtally.base.csv_files import Table
from hushtally.base.number_cells import is_numeric, whole_number
from hushtally.base.text_files import FilePath
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.ingest.columns import to_arrow, to_batch
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.rappor import Rappor
from hushtally.privacy.tally import Reports
from hushtally.wire import ReportBatch

_REPORTS_PER_BATCH = 1000  # the ids depend on it, so a change would count old imports again
_COLUMNS = ("cohort", "irr")
_BINARY = re.compile("[01]+")


class ReportImport:
    """Reads reports into one window of a metric. `count` says how many were read."""

    def __init__(self, metric: Metric, at: int, segment: str = "") -> None:
        if not isinstance(metric.mechanism, Rappor):
            raise UsageError(
                f"metric {metric.name} uses {metric.mechanism.name}, not rappor; choose a metric "
                "that uses rappor"
            )
        self._metric, self._layout = metric, metric.mechanism.layout
        self._segment = metric.segment_position(segment)
        self._window = metric.window_at(at)
        self.count = 0

    def batches(self, path: FilePath) -> Iterator[bytes]:
        """Yields the file's reports as serialized batches.

        Each id is a hash of all reports so far. Two batches with the same content therefore get
        different ids, while importing the file again gives the same ids and counts nothing twice.
        """
        rows = self._checked_rows(path)
        digest = hashlib.sha256()
        self.count = 0
        while chunk := list(islice(rows, _REPORTS_PER_BATCH)):
            payload = to_batch(to_arrow(self._metric, self._reports(chunk)))
            digest.update(payload)
            self.count += len(chunk)
            # Serialized messages merge when joined.
            yield payload + ReportBatch(id=digest.digest()[:16]).SerializeToString()
        if not self.count:
            raise UsageError(f"{path} has no report below its header")

    def _reports(self, rows: list[tuple[int, str]]) -> Reports:
        cohorts, irrs = zip(*rows, strict=True)
        digits = np.frombuffer("".join(irrs).encode(), np.uint8).reshape(len(rows), -1)
        bits = digits[:, ::-1] == ord("1")  # bit 0 is written last
        payloads = Payloads.of(len(rows), cohort=np.array(cohorts, np.int64), bits=bits)
        metric, segments = self._metric, np.full(len(rows), self._segment)
        return Reports(metric.name, self._window, segments, payloads, metric.mechanism.fingerprint)

    def _checked_rows(self, path: FilePath) -> Iterator[tuple[int, str]]:
        bits = self._layout.bits
        cohorts = {str(cohort): cohort for cohort in range(self._layout.cohorts)}
        for line, (cell, irr) in Table(path, _COLUMNS).columns(_COLUMNS, strict=True):
            cohort = cohorts.get(cell)
            if cohort is None:
                cohort = self._parse_cohort(cell, f"{path}, line {line}")
            if len(irr) != bits or not _BINARY.fullmatch(irr):
                raise UsageError(f"{path}, line {line}: {_describe_invalid_irr(irr, bits)}")
            yield cohort, irr

    def _parse_cohort(self, cell: str, where: str) -> int:
        cohorts = self._layout.cohorts
        try:
            cohort = whole_number(cell, where)
        except UsageError:
            cohort = -1
        if not 0 <= cohort < cohorts:
            fault = (
                "negative"
                if cell.startswith("-")
                else "too large"
                if cohort > 0
                else "not a whole number"
            )
            raise UsageError(
                f"{where}: the cohort must be a whole number from 0 to {cohorts - 1}, as metric "
                f"{self._metric.name} has {cohorts} cohorts, but it is {fault}"
            )
        return cohort


def _describe_invalid_irr(irr: str, bits: int) -> str:
    cure = "use the original file, or load the column as text"
    if _BINARY.fullmatch(irr):
        size = f"irr has {len(irr)} bits, but the metric has {bits}"
        if len(irr) < bits and (irr == "0" or irr[0] == "1"):
            return f"{size}; if a spreadsheet made it a number and dropped leading zeros, {cure}"
        return f"{size}; set the metric's `bits` to the clients' k"
    if is_numeric(irr) and not irr.isdigit():
        return f"a spreadsheet has turned irr into a number, which loses bits; {cure}"
    return f"irr must be {bits} characters, each 0 or 1"
