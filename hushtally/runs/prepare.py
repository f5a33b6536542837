"""Settles what a batch run will read and release, before its pipeline starts."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hushtally import storage
from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import LATEST, format_time
from hushtally.base.windows import WindowKey, Windows
from hushtally.config.history import RecordedConfig
from hushtally.database.connection import CLOCK_TOLERANCE_SECONDS
from hushtally.database.reader import Entry, ReleaseKey
from hushtally.deliveries.fetching import Contacts, Fetcher
from hushtally.errors import UsageError
from hushtally.inputs.file_index import FileIndex
from hushtally.inputs.known_collectors import KnownCollectors
from hushtally.inputs.listing import Listing, list_delivered
from hushtally.inputs.scanning import is_being_written, is_damaged
from hushtally.inputs.sealed import plain_name
from hushtally.privacy.due import Completeness, Due, windows_due
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.validation import Deadlines
from hushtally.results.publishing import (
    published_names,
    unpublished_of_removed,
    unpublished_releases,
)
from hushtally.runs import guards
from hushtally.runs.clock_check import check_clock
from hushtally.runs.excess_check import between_replays, check_little_is_set_aside
from hushtally.runs.handover import Handovers, find_handovers
from hushtally.runs.relayed import (
    Relayed,
    direct_metrics,
    gather,
    has_direct,
    note_unsent_terms,
    relayed_in,
)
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
    skip_missing: bool = False
    detach: bool = False
    relayed_only: bool = False
    now: int | None = None  # the present, if the caller knows it better than the system's clock
    live: bool = False  # the input is being followed: files may be unfinished, windows empty
    only_witnessed: bool = False  # leaves out the windows that would stop the run if empty
    skip_unopened: bool = False  # leaves out relayed windows that ended before the ledger began
    partial_relays: Collection[str] = ()  # the configuration lacks one of their metrics

    def __post_init__(self) -> None:
        if self.detach and self.dry_run:
            raise UsageError("--dry-run has to wait for its counts; leave out --detach")
        if self.revision and self.since is None:
            raise UsageError("--revision needs --from, since each window is charged again")
        if self.since is not None and self.since >= self.until:
            raise UsageError("--from must come before --to")


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """All that a run needs to build its pipeline."""

    config: RecordedConfig
    request: Request
    read_at: float
    now: int
    listing: Listing
    due: Due
    relayed: Relayed
    deadlines: Deadlines
    unpublished: list[ReleaseKey]
    index: FileIndex
    handovers: Handovers
    to_read: list[Origin]
    kept_from: Mapping[str, int]  # by metric, the first window that retention has left whole
    # The files that are not read, with their windows, if a new file may hold copies of them.
    originals: Mapping[str, Sequence[WindowKey]]


def plan_run(
    ledger: Ledger, request: Request, contacts: Contacts | None = None, scratch: str | None = None
) -> RunPlan:
    """Lists the input, fetches deliveries and decides what is due. It charges nothing."""
    config, contacts = ledger.config, contacts or Contacts()
    if not (request.inputs or request.relayed_only or (config.relays and not request.until)):
        _refuse_without_input(direct_metrics(ledger) if config.relays else list(config.metrics))
    guards.check_inputs_are_private(config, request.inputs)
    # Before the listing, or a file that a newer job has read would seem to be lost.
    handovers = find_handovers(ledger)
    with between_replays(config):
        listing = list_delivered(config, request.inputs)
        read_at = time.time()
    now = min(int(read_at), request.now or LATEST)
    listing = replace(listing, closed_by=min(listing.closed_by, now))
    span, deletes = (request.since or 0, request.until), config.retention is not None
    witnessed = check_clock(ledger, now, listing.collectors, *span, deletes=deletes)
    if not request.dry_run:
        ledger.mark_active(witnessed)
    history = {name: ledger.history(name) for name in config.metrics}
    kept_from = {name: ledger.pruned_before(name) for name in config.metrics}
    witnessed_from = ledger.created if listing.has_complete_file or request.live else None
    has_relays = any(e.relay for metric in config.metrics.values() for e in metric.mechanisms)
    # A relay vouches for its own windows, so they do not wait for a collector.
    through = now if has_relays else listing.closed_by
    due = windows_due(
        config,
        kept_from if request.since is None else dict.fromkeys(config.metrics, request.since),
        request.until,
        Completeness(through, empty_after(witnessed_from, request.allow_empty)),
        history=history,
        revision=request.revision,
        retry_withheld=request.since is not None,
    )
    if has_relays or request.relayed_only:
        due = _with_relays(ledger, request, due)
    if request.only_witnessed:
        due = due.without(set(due.need_reports))
    unpublished = unpublished_of_removed(ledger, request.since or 0, request.until)
    released = {}
    for name, metric in config.metrics.items():
        if not request.revision:
            due = due.without(_lost_retries(name, due, history[name], kept_from[name]))
        own, names = [key for key in due.windows if key[0] == name], published_names(config, name)
        guards.check_retained(own, kept_from[name])
        guards.check_ledger_is_not_behind(ledger, name, (window for _, window in own), names)
        in_range = metric.windows.within(request.since or 0, request.until)
        unpublished += unpublished_releases(
            name, [entry for entry in history[name] if entry.window in in_range], names
        )
        released[name] = _read_times(metric.windows, history[name], own)

    relayed = Relayed()
    wanted = {key for key in due.windows if has_direct(config.metrics[key[0]], key[1])}
    if has_relays:
        if not request.inputs and not request.relayed_only:
            _refuse_without_input(sorted({name for name, _ in wanted}))
        complete = listing.closed_by if request.inputs else 0
        incomplete = {k for k in wanted if config.metrics[k[0]].windows.closes(k[1]) > complete}
        given = [file.path for file in listing.deliveries]
        fetcher = Fetcher(
            ledger,
            contacts,
            given,
            skip_missing=request.skip_missing,
            # It takes both flags, since a relay may only be down. A revision would lose reports.
            gives_up=request.skip_missing and request.since is not None and not request.revision,
            scratch=scratch,
        )
        relayed = gather(ledger, fetcher, due.windows, incomplete, request.revision)
        for name in sorted({name for name, _ in incomplete if not request.inputs}):
            relayed.stop(name, UsageError("a window with a direct generation needs INPUT too"))
        due, wanted = due.without(relayed.held), wanted - relayed.held
    note_unsent_terms(ledger, contacts, relayed, now)

    index = FileIndex(config, ledger.id, listing.files, handovers.additions)
    known = KnownCollectors(config, ledger.id, listing.collectors)
    if request.inputs and not request.dry_run:
        known.save(now, gives_up=request.skip_missing)
    check_input_is_whole(
        config, index, known, listing, wanted, request.skip_missing, request.allow_empty
    )
    check_little_is_set_aside(config, listing, wanted, request.skip_missing)
    to_read, unread, needed = [], {}, index.holding(wanted)
    for file in listing.files:
        held = index.windows_in(file)
        if held is not None and wanted.isdisjoint(held):
            unread[file.path] = held
        elif not request.live or file.path in needed or not is_being_written(file):
            size = listing.sealed_size(file.path)
            to_read.append(replace(index.origin(file, wanted), sealed_size=size))
    elsewhere = {key for held in unread.values() for key in held}
    # A collector drops copies itself, and gives its batches new ids.
    may_hold_copies = any(
        each.sealed_size is None or listing.names[plain_name(each.name)] > 1 for each in to_read
    )
    return RunPlan(
        config=config,
        request=request,
        read_at=read_at,
        now=now,
        listing=listing,
        due=due.given_reports_in(config, elsewhere),
        relayed=relayed,
        deadlines=Deadlines(released=released),
        unpublished=unpublished,
        index=index,
        handovers=handovers,
        to_read=to_read,
        kept_from=kept_from,
        originals=unread if may_hold_copies else {},
    )


def _refuse_without_input(direct: Sequence[str]) -> None:
    if direct:
        raise UsageError(
            f"name at least one file or folder of reports, for {', '.join(direct)}; only relayed "
            "metrics need none"
        )


def _with_relays(ledger: Ledger, request: Request, due: Due) -> Due:
    """A window without a direct generation needs no report to show that its input is right."""
    metrics, left_out, relayed = ledger.config.metrics, set(), set()
    for name, window in due.windows:
        if not has_direct(metrics[name], window):
            relayed.add((name, window))
            if request.skip_unopened and window + metrics[name].windows.length <= ledger.created:
                left_out.add((name, window))
        elif request.relayed_only and not relayed_in(metrics[name], window):
            left_out.add((name, window))
    return Due(due.windows, due.without(relayed).need_reports).without(left_out)


def empty_after(witnessed_from: int | None, allow_empty: bool) -> int:
    """Empty windows are believed from the time on which something shows the input is complete."""
    return 0 if allow_empty else witnessed_from or LATEST


def _lost_retries(name: str, due: Due, history: Sequence[Entry], kept_from: int) -> set[WindowKey]:
    """Withheld windows whose reports are gone. They would stop a schedule with a fixed --from."""
    withheld = {
        (name, each.window) for each in history if each.withheld and each.window < kept_from
    }
    if lost := withheld.intersection(due.windows):
        _log.warning(
            "%d window(s) of %s up to %s have lost reports to retention, and stay withheld",
            *(len(lost), name, format_time(max(lost)[1])),
        )
    return lost


def _read_times(
    windows: Windows, history: Sequence[Entry], due: Sequence[WindowKey]
) -> tuple[Ints, Floats]:
    """The released windows that stay as they are, and when the input of each was read."""
    read_at = {entry.window: entry.read_at for entry in history if not entry.withheld}
    # A run whose clock was ahead would otherwise hide late reports until its time has come.
    future = time.time() + CLOCK_TOLERANCE_SECONDS
    read_at |= {window: windows.closes(window) for window, at in read_at.items() if at > future}
    for _, window in due:
        read_at.pop(window, None)
    return np.array(list(read_at), np.int64), np.array(list(read_at.values()))


def check_input_is_whole(
    config: RecordedConfig,
    index: FileIndex,
    collectors: KnownCollectors,
    listing: Listing,
    wanted: set[WindowKey],
    skip_missing: bool,
    allow_empty: bool,
) -> None:
    """Stops if a file or a collector that may hold reports of these windows is not in the input."""
    if not wanted:
        return
    # Beside other files, an absent input may hold part of a window, which no option allows.
    if listing.files or not allow_empty:
        guards.check_inputs_exist(listing.absent)
    unknown = {file.path for file in listing.left_out if index.windows_in(file) is None}
    lost = index.lost(wanted)
    changed = lost.intersection(file.path for file in listing.files)
    guards.check_none_is_left_out(unknown | (lost - changed))
    missing = dict.fromkeys(lost - changed, "was read by an earlier run, and is missing")
    for path in changed:
        # The pipeline deals with a damaged file.
        if not is_damaged(Origin(path, sealed_size=listing.sealed_size(path))):
            missing[path] = "was shortened or overwritten after an earlier run read it"
    for folder, record in guards.missing_records(config, listing):
        if record.may_hold(wanted):
            missing[storage.join(folder, record.name)] = "was sealed by a collector, and is missing"
    for path in index.missing_shards(wanted):
        missing.setdefault(path, "is missing from the shards that were written with it")
    for folder in collectors.missing(wanted):
        missing[folder] = "held a collector that is missing from the input, or was replaced"
    guards.check_none_is_missing(missing, skip_missing)
