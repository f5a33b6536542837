"""Settles what a batch run will read and release, before its pipeline starts."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally import storage
from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import LATEST, format_time
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.errors import UsageError
from hushtally.ingest.file_index import FileIndex
from hushtally.ingest.listing import Listing, list_delivered
from hushtally.ingest.scanning import is_being_written
from hushtally.privacy.due import Due, closed_windows, still_due, vouch
from hushtally.privacy.ledger.ledger import Entry, Ledger, ReleaseKey
from hushtally.privacy.validation import Deadlines
from hushtally.results.publishing import published_names, unpublished_releases
from hushtally.runs import guards
from hushtally.wire.batches import Origin

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `hushtally run`, with times in Unix seconds."""

    inputs: Sequence[str]
    until: int
    since: int | None = None
    revision: int = 0
    dry_run: bool = False
    allow_empty: bool = False
    skip_corrupt: bool = False
    detach: bool = False
    live: bool = False  # the input is being followed: files may be unfinished, windows empty

    def __post_init__(self) -> None:
        if not self.inputs:
            raise UsageError("name at least one file or folder of reports")
        if self.detach and self.dry_run:
            raise UsageError("--dry-run has to wait for its counts; leave out --detach")
        if self.revision and self.since is None:
            raise UsageError("--revision needs --from, since each window is charged again")
        if self.since is not None and self.since >= self.until:
            raise UsageError("--from must come before --to")


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    config: Config
    request: Request
    read_at: float
    listing: Listing
    due: Due
    deadlines: Deadlines
    unpublished: list[ReleaseKey]
    index: FileIndex
    to_read: list[Origin]


def plan_run(ledger: Ledger, request: Request) -> RunPlan:
    config = ledger.config
    guards.check_inputs_are_private(config, request.inputs)
    listing = list_delivered(config, request.inputs)
    read_at = time.time()

    windows: list[WindowKey] = []
    unpublished: list[ReleaseKey] = []
    released = {}
    for name, metric in config.metrics.items():
        kept_from = ledger.pruned_before(name)
        since = kept_from if request.since is None else request.since
        closed = closed_windows(metric, since, request.until, listing.closed_by)
        history, names = ledger.history(name), published_names(config, name)
        due = still_due(name, closed, history, request.revision, request.since is not None)
        if not request.revision:
            due = _without_lost_retries(due, history, kept_from)
        guards.check_retained(due, kept_from)
        guards.check_ledger_is_not_behind(ledger, name, (window for _, window in due), names)
        windows += due
        in_range = metric.windows.within(request.since or 0, request.until)
        unpublished += unpublished_releases(
            name, [entry for entry in history if entry.window in in_range], names
        )
        released[name] = _read_times(history, due)

    index, wanted = FileIndex(config, ledger.id), set(windows)
    _check_input_is_whole(index, listing, wanted)
    to_read, elsewhere = [], set()
    for file in listing.files:
        held = index.windows_in(file)
        if held is not None and wanted.isdisjoint(held):
            elsewhere.update(held)
        elif not (request.live and is_being_written(file)):
            to_read.append(index.origin(file, wanted))
    trusted_after = ledger.created if listing.is_vouched_for or request.live else LATEST
    vouched = vouch(config, windows, request.allow_empty, trusted_after)
    return RunPlan(
        config=config,
        request=request,
        read_at=read_at,
        listing=listing,
        due=vouched.given_reports_in(config, elsewhere),
        deadlines=Deadlines(released=released),
        unpublished=unpublished,
        index=index,
        to_read=to_read,
    )


def _without_lost_retries(
    due: list[WindowKey], history: Sequence[Entry], kept_from: int
) -> list[WindowKey]:
    """Or one withheld window would for ever stop a schedule that has a fixed --from."""
    withheld = {entry.window for entry in history if entry.withheld and entry.window < kept_from}
    if lost := [key for key in due if key[1] in withheld]:
        _log.warning(
            "%d window(s) of %s up to %s have lost reports to retention, and stay withheld",
            *(len(lost), lost[0][0], format_time(lost[-1][1])),
        )
    return [key for key in due if key[1] not in withheld]


def _read_times(history: Sequence[Entry], due: Sequence[WindowKey]) -> tuple[Ints, Floats]:
    """The released windows that stay as they are, and when the input of each was read."""
    read_at = {entry.window: entry.read_at for entry in history if not entry.withheld}
    for _, window in due:
        read_at.pop(window, None)
    return np.array(list(read_at), np.int64), np.array(list(read_at.values()))


def _check_input_is_whole(index: FileIndex, listing: Listing, wanted: set[WindowKey]) -> None:
    if wanted:
        unknown = {file.path for file in listing.left_out if index.windows_in(file) is None}
        named = {file.path for file in listing.files}
        # A link may stand where a folder was.
        known = set(map(storage.canonical, index.holding(wanted) - named)) - named
        guards.check_none_is_left_out(unknown | known)
