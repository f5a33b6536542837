"""Deletes old reports once their windows are settled."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from hushtally import storage
from hushtally.base.paths import is_inside, is_url
from hushtally.deliveries.checking import head_of
from hushtally.deliveries.keeping import kept_files
from hushtally.errors import InputError
from hushtally.ingest.report_files import SUFFIXES
from hushtally.inputs.file_index import FileIndex
from hushtally.inputs.input_files import KEEP_FILE, is_delivery
from hushtally.inputs.listing import Listing
from hushtally.inputs.sealed import plain_name, record_path
from hushtally.privacy.ledger import Ledger
from hushtally.rejections.keeping import is_rejected_file
from hushtally.rejections.waiting import holds_excess_from
from hushtally.runs.guards import missing_records
from hushtally.storage import FileInfo

_log = logging.getLogger(__name__)


def apply_retention(ledger: Ledger, index: FileIndex, listing: Listing) -> None:
    """Deletes the input files, deliveries and rejected reports that are older than `retention`.

    Age is measured at the earlier of the clock and the COMPLETE file. An input file is kept until
    all of its windows have been released, withheld or skipped. The target of a link is never
    deleted if it lies outside the input.
    """
    config, files, roots = ledger.config, listing.files, listing.roots
    if config.retention is None:
        return
    old = listing.closed_by - config.retention
    # A metric that the configuration has dropped has no valid reports, so its files go by age.
    cutoffs = dict.fromkeys(ledger.metric_names(), old + 1 + config.max_clock_skew)
    for name, metric in config.metrics.items():
        # Reports from before `init` are new to this ledger, and a --from may be only a first try.
        unskipped = ledger.next_window(name) if ledger.created <= old else 0
        cutoffs[name] = min(metric.windows.containing(old), ledger.first_unsettled(name, unskipped))
    # Record this before deleting, so that after a crash no partly deleted window looks complete.
    # The cutoffs depend on the clock and not on the files, so they reveal nothing about reports.
    ledger.mark_pruned(cutoffs)

    may_hold_dropped = not cutoffs.keys() <= config.metrics.keys()

    def is_expired(file: FileInfo) -> bool:
        if is_delivery(file.path):
            crowd = head_of(file.path).crowd
            return crowd.window < cutoffs.get(crowd.metric, 0)
        windows = index.windows_in(file)
        if windows is None or (file.modified >= old and (may_hold_dropped or not windows)):
            return False
        # A shard without a single report may be some other program's data.
        if not windows and not file.path.lower().endswith(SUFFIXES):
            return False
        return all(window < cutoffs[name] for name, window in windows)

    # Never delete a link's target outside the input folders.
    owned = [root for root in roots if storage.is_folder(root) or not Path(root).is_symlink()]
    inside = tuple(storage.join(storage.canonical(root), "") for root in owned)
    expired = [
        file
        for file in (*files, *listing.deliveries)
        if is_expired(file)
        and (is_url(file.path) or f"{file.path}/".startswith(inside))
        and _is_unchanged(file)
    ]
    _keep_folders(roots, [*files, *listing.deliveries], expired)
    # Delete links first, because a broken link would stop every later run.
    for link in storage.links_to({file.path for file in expired}, roots):
        storage.delete(link)
    if is_url(config.rejected) or storage.exists(config.rejected):
        # An invalid report has no window to go by, so it ages from when it was set aside.
        pairs = defaultdict(list)  # half of one would be taken for damage
        for file in storage.walk(config.rejected):
            if is_rejected_file(file.path):
                pairs[file.path.rpartition(".")[0]].append(file)
        for stem, pair in pairs.items():
            written = max(file.modified for file in pair)
            if written < old and not holds_excess_from(config, stem, written, cutoffs):
                expired += sorted(pair, key=lambda file: file.path)  # runs go by the .json
    removed = {file.path: None for file in expired}
    removed |= {
        path: None for path, (of, at) in kept_files(config).items() if at < cutoffs.get(of, 0)
    }
    for path in removed:
        storage.delete(path)
    # A record goes after its file, so that a crash leaves no file unprotected.
    remaining = replace(listing, files=[file for file in files if file.path not in removed])
    removed_names = set(map(plain_name, removed))
    for folder, record in missing_records(config, remaining):
        held = record.windows
        is_past = held is not None and all(at < cutoffs.get(name, 0) for name, at in held)
        if record.name in removed_names or (is_past and not _is_in(folder, record.name)):
            storage.delete(record_path(folder, record.name))
    if removed:
        _log.info("retention removed %d file(s)", len(removed))


def _keep_folders(roots: list[str], files: list[FileInfo], expired: list[FileInfo]) -> None:
    """A folder in a bucket goes with its last file, and would then be taken for a typo."""
    for root in filter(is_url, roots):
        below = {file for file in files if file.path != root and is_inside(file.path, root)}
        if below and below.issubset(expired):
            storage.write(storage.join(root, KEEP_FILE), b"")


def _is_in(folder: str, name: str) -> bool:
    return any(storage.exists(storage.join(folder, name + ending)) for ending in ("", ".gz"))


def _is_unchanged(listed: FileInfo) -> bool:
    """A writer that reuses names may have put new reports there since the run listed it."""
    try:
        return listed in storage.walk(listed.path)
    except InputError:  # a concurrent run has removed it
        return False
