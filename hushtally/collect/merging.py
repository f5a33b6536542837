"""Validates waiting batches and merges them, a piece at a time, so that memory stays bounded."""

import hashlib
import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator

from hushtally.config.history import RecordedConfig
from hushtally.ingest.columns import to_batch
from hushtally.ingest.screening import screen_for_storage
from hushtally.rejections.keeping import RejectedFile, to_rejected_file
from hushtally.rejections.warning import large_shares
from hushtally.wire.batches import in_pieces

_REPORTS_PER_BATCH = 10_000
_log = logging.getLogger(__name__)


def merge(
    config: RecordedConfig,
    payloads: Iterable[bytes],
    name: str,
    received: int,
    aside: list[RejectedFile],
) -> Iterator[bytes]:
    """Yields the valid reports as batches for the file `name`, and adds the others to `aside`.

    It writes nothing. The same payloads and configuration give the same batches, with the same ids.
    """
    rejected: Counter[str] = Counter()
    invalid: Counter[tuple[str, str]] = Counter()
    accepted: Counter[str] = Counter()
    ids = (hashlib.sha256(f"{name} {each}".encode()).digest()[:16] for each in itertools.count())
    for number, piece in enumerate(in_pieces(payloads, name)):
        valid, rejections = screen_for_storage(config, piece)
        if rejections:
            aside.append(to_rejected_file(rejections, seal=f"{name} {number}"))
        for each in rejections:
            rejected[each.reason] += each.count
            invalid[each.metric, each.reason] += each.count
        for reports in filter(len, valid):
            accepted[reports.field("metric")[0].as_py()] += len(reports)
            for first in range(0, len(reports), _REPORTS_PER_BATCH):
                merged = reports.slice(first, _REPORTS_PER_BATCH)
                yield to_batch(merged, next(ids), received)
    for reason, amount in rejected.items():
        _log.warning("rejected %s as %s; see %s", f"{amount:,}", reason, config.rejected)
    for warning in large_shares(accepted, Counter(), invalid, fewest=1):
        _log.warning("%s", warning)
