"""Says of each report in a file why it is or is not valid, by the validation that runs use."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hushtally.config.history import RecordedConfig
from hushtally.config.model import Config, Metric
from hushtally.errors import InputError
from hushtally.ingest.columns import to_columns
from hushtally.ingest.rejected import UNPARSABLE
from hushtally.ingest.rejection_wording import describe, reason_for
from hushtally.ingest.report_files import check_name, is_report_file, read_batches
from hushtally.ingest.screening import arrival_times, judge
from hushtally.rejections.set_aside import KeptFile, read_replays, taken_by
from hushtally.wire.batches import in_pieces

VALID = "valid"
_NO_REPORT = dict.fromkeys(
    ("position", "metric", "time", "cohort", "index", "bits", "fingerprint", "segment", "indexes")
)


def inspect_file(
    config: RecordedConfig, path: str, totals: Counter[str], *, limit: int, only_invalid: bool
) -> Iterator[dict[str, Any]]:
    """Yields up to `limit` rows, or all for 0, and counts the whole file's verdicts in `totals`."""
    kept, replays = None, []
    if path.endswith(".rejected"):
        replays = read_replays(stem := path.removesuffix(".rejected"))
        with suppress(InputError):  # the reports can be shown without their old reasons
            kept = KeptFile.at(stem)
    elif not is_report_file(path):
        check_name(path)
    reasons = kept.reasons if kept else ()
    ends = np.cumsum([each.records for each in reasons])
    first_batch = first_report = shown = 0
    for piece in in_pieces(read_batches(path)):
        columns = to_columns(piece.payloads)
        count = len(columns.reports)
        received = kept.arrivals(columns.received) if kept else columns.received
        verdict = judge(config, columns, arrival_times(received))
        failure = np.full(count, -1)
        for number, (_, check, rows) in enumerate(verdict.failed):
            failure[rows] = number
            totals[reason_for(check)] += len(rows)
        totals[VALID] += int((failure < 0).sum())
        totals[UNPARSABLE] += len(columns.unparsable)
        taken = taken_by(replays, first_report + count)[first_report:] if replays else None
        room = limit - shown if limit else None
        chosen = np.flatnonzero(failure >= 0) if only_invalid else np.arange(count)
        places = [(int(columns.batch[row]), row) for row in chosen[:room].tolist()]
        for batch, row in sorted(places + [(each, -1) for each in columns.unparsable])[:room]:
            found: dict[str, Any] = {"file": path, "batch": first_batch + batch, **_NO_REPORT}
            if row < 0:
                found |= {"verdict": UNPARSABLE, "why": "it is not a ReportBatch within the limits"}
            else:
                report = columns.reports.slice(row, 1)
                found |= report[0].as_py()
                found |= {"position": first_report + row, "bits": found["bits"].hex()}
                found |= {"verdict": VALID, "why": ""}
                if failure[row] >= 0:
                    metric, check, _ = verdict.failed[failure[row]]
                    found |= _explained(config, metric, check, report)
            entry = int(np.searchsorted(ends, first_batch + batch, side="right"))
            yield found | {
                "received": int(received[batch]) or None,
                "rejected_as": reasons[entry].reason if entry < len(reasons) else None,
                "replayed": taken is not None and row >= 0 and bool(taken[row]),
            }
            shown += 1
        first_batch, first_report = first_batch + len(piece.payloads), first_report + count


def _explained(config: Config, metric: Metric | None, check: str, report: Any) -> dict[str, str]:
    expected, got = describe(check, config, metric, report)
    return {"verdict": reason_for(check), "why": f"expected {expected}, got {', '.join(got)}"}
