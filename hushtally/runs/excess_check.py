"""Makes a window wait while a collector's limits have set aside a large part of its reports.

Devices behind one address look like a forger, and only the operator can tell them apart.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from hushtally import storage
from hushtally.base.folders import locked
from hushtally.base.times import format_time
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig
from hushtally.config.model import Config
from hushtally.errors import InputError
from hushtally.ingest.columns import to_columns
from hushtally.ingest.report_files import read_batches
from hushtally.ingest.screening import arrival_times, judge
from hushtally.inputs.listing import Listing
from hushtally.rejections.waiting import undecided_excess, valid_by_window
from hushtally.runs.guards import check_none_is_missing
from hushtally.wire.batches import in_pieces

_COUNTED_PER_EXCESS = 9  # with fewer, the excess is over a tenth of the window's reports
_MOST_NAMED = 5
_log = logging.getLogger(__name__)


def between_replays(config: Config) -> AbstractContextManager[None]:
    """List the input inside this, or a window could be released with half of a replay."""
    is_local = storage.is_folder(config.rejected)
    return locked(Path(config.rejected)) if is_local else nullcontext()


def check_little_is_set_aside(
    config: RecordedConfig, listing: Listing, wanted: Set[WindowKey], skip_missing: bool
) -> None:
    """Raises InputError, or only warns, if over a tenth of a window's reports are excess."""
    if not wanted:
        return
    excess: Counter[WindowKey] = Counter()
    try:
        for found in undecided_excess(config, wanted, listing.names):
            excess.update({key: amount for key, amount in found.items() if key in wanted})
    except InputError as error:
        check_none_is_missing({config.rejected: f"has a damaged file ({error})"}, skip_missing)
    counted = _count_until_outnumbered(config, listing, excess)
    if not (large := sorted(_large(excess, counted), key=lambda key: key[::-1])):
        return
    named = "; ".join(
        f"{excess[key]:,} of the {excess[key] + counted[key]:,} reports of {key[0]} "
        f"{format_time(key[1])}"
        for key in large[:_MOST_NAMED]
    )
    if len(large) > _MOST_NAMED:
        named += f"; and over a tenth of {len(large) - _MOST_NAMED:,} more window(s)"
    if not skip_missing:
        raise InputError(
            f"a window waits for missing input, because the collector's limits set aside {named}. "
            "Nothing was charged. If they are from honest devices, as behind one address or a "
            "proxy, count them with `hushtally replay CONFIG --to FOLDER --excess`. Otherwise pass "
            "--skip-missing to `run`. Once `enforce_cap` and `max_reports_per_address` are written "
            "in the configuration, no window waits, so replay before you write them"
        )
    _log.warning("going on without what the collector's limits set aside: %s", named)


def _large(excess: Counter[WindowKey], counted: Counter[WindowKey]) -> set[WindowKey]:
    return {key for key, amount in excess.items() if counted[key] < _COUNTED_PER_EXCESS * amount}


def _count_until_outnumbered(
    config: RecordedConfig, listing: Listing, excess: Counter[WindowKey]
) -> Counter[WindowKey]:
    """Reads no more of the input than it takes to show that the excess is a small part."""
    counted: Counter[WindowKey] = Counter()
    for file in listing.files:
        if not (large := _large(excess, counted)):
            break
        if (record := listing.record_of(file.path)) is None or record.may_hold(large):
            for found in _counts_in(config, file.path):
                counted += found
                if not _large(excess, counted):
                    break
    return counted


def _counts_in(config: RecordedConfig, path: str) -> Iterator[Counter[WindowKey]]:
    with suppress(InputError):  # the pipeline deals with a damaged file
        for piece in in_pieces(read_batches(path)):
            columns = to_columns(piece.payloads)
            yield valid_by_window(judge(config, columns, arrival_times(columns.received)))
