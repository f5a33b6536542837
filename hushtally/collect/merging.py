"""Validates waiting batches and merges them, so that nothing shows how the reports came.

They are parsed a piece at a time, and only their bytes are held until all can be sorted.
"""

import hashlib
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from hushtally.config.history import RecordedConfig
from hushtally.ingest.columns import to_columns
from hushtally.ingest.piles import BATCH_BYTES, Pile, RejectedPiles
from hushtally.ingest.rejected import UNPARSABLE, Rejection, unparsable_rejection
from hushtally.ingest.screening import arrival_times, judge, stored_form
from hushtally.rejections.keeping import RejectedFile, to_rejected_file
from hushtally.rejections.warning import large_shares
from hushtally.wire import ReportBatch
from hushtally.wire.batches import Outline, in_pieces

_log = logging.getLogger(__name__)


def merge(
    config: RecordedConfig,
    payloads: Iterable[bytes],
    name: str,
    arrivals: tuple[int, int],
    aside: list[RejectedFile],
) -> Iterator[bytes]:
    """Yields the valid reports as batches for the file `name`, and adds the others to `aside`.

    `arrivals` are the earliest and the latest of all. It writes nothing. The same reports and
    configuration give the same bytes, whatever their order and their batches.
    """
    earliest, latest = arrivals
    valid: defaultdict[str, Pile] = defaultdict(Pile)
    invalid, unparsable = RejectedPiles(config), []
    for piece in in_pieces(payloads):
        columns = to_columns(piece.payloads)
        arrival = arrival_times(columns.received)
        verdict = judge(config, columns, arrival)
        for metric, rows, windows in verdict.windows:
            valid[metric.name].add(stored_form(columns.reports, metric, rows, windows))
        for failure in verdict.failed:
            invalid.add(failure, columns, arrival, [name], earliest)
        unparsable += [piece.payloads[each] for each in columns.unparsable]
    rejections = [unparsable_rejection(unparsable, [name])] if unparsable else []
    rejections += invalid.rejections()
    for number, some in enumerate(_in_files(rejections)):
        aside.append(to_rejected_file(some, seal=f"{name} {number}"))
    _warn(config, Counter({metric: len(pile) for metric, pile in valid.items()}), rejections)
    batches = itertools.chain.from_iterable(valid[metric].batches() for metric in sorted(valid))
    for number, batch in enumerate(batches):
        batch_id = hashlib.sha256(f"{name} {number}".encode()).digest()[:16]
        yield batch + ReportBatch(id=batch_id, received=latest).SerializeToString()


def _in_files(rejections: Sequence[Rejection]) -> Iterator[list[Rejection]]:
    """Keeps each file small, since `replay` and a run's warning parse a whole one at once."""
    file: list[Rejection] = []
    size = 0
    for each in rejections:
        for batch in each.batches:
            if file and size + len(batch) > BATCH_BYTES:
                yield file
                file, size = [], 0
            count = 1 if each.reason == UNPARSABLE else len(Outline.FromString(batch).reports)
            file.append(replace(each, count=count, batches=[batch]))
            size += len(batch)
    if file:
        yield file


def _warn(config: RecordedConfig, accepted: Counter[str], rejections: Sequence[Rejection]) -> None:
    rejected: Counter[str] = Counter()
    invalid: Counter[tuple[str, str]] = Counter()
    for each in rejections:
        rejected[each.reason] += each.count
        invalid[each.metric, each.reason] += each.count
    for reason, amount in rejected.items():
        _log.warning("rejected %s as %s; see %s", f"{amount:,}", reason, config.rejected)
    for warning in large_shares(accepted, Counter(), invalid, fewest=1):
        _log.warning("%s", warning)
