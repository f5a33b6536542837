"""Holds a user's own batch pipeline to the rules by which `run` releases windows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.errors import ConfigError, LedgerError
from hushtally.ingest.file_index import FileIndex
from hushtally.ingest.listing import list_delivered
from hushtally.privacy.due import Completeness, Due, windows_due
from hushtally.privacy.ledger import Ledger
from hushtally.results.publishing import published_names
from hushtally.runs import guards
from hushtally.runs.prepare import check_input_is_whole, empty_after


def due_in_pipeline(
    config: Config,
    inputs: Sequence[str],
    files_read: Collection[str],
    since: Mapping[str, int],
    until: int,
    allow_empty: bool,
) -> Due:
    """The closed windows that the files hold whole. Released ones stay in, for revisions.

    `inputs` is empty if the pipeline has a source of its own.
    """
    listing = list_delivered(config, inputs)
    # The pipeline listed its files before the COMPLETE file was read, so some may be newer.
    unread = [file for file in listing.files if file.path not in files_read]
    listing = replace(listing, left_out=[*listing.left_out, *unread])
    with _ledger_if_any(config) as ledger:
        believed_after = empty_after(ledger, listing.has_complete_file, allow_empty)
        due = windows_due(config, since, until, Completeness(listing.closed_by, believed_after))
        if inputs:
            guards.check_none_is_left_out(file.path for file in listing.left_out)
        if ledger:
            unreleased = _unreleased(ledger, due)
            if inputs:
                check_input_is_whole(FileIndex(config, ledger.id), listing, unreleased)
    return due


def _unreleased(ledger: Ledger, due: Due) -> set[WindowKey]:
    keys = set(due.windows)
    for name in ledger.config.metrics:
        keys -= {(name, window) for window in ledger.current_revisions(name)}
        own = (window for metric, window in keys if metric == name)
        guards.check_ledger_is_not_behind(ledger, name, own, published_names(ledger.config, name))
    return keys


@contextmanager
def _ledger_if_any(config: Config) -> Iterator[Ledger | None]:
    """A pipeline that stops at exact tallies needs no ledger. LaplaceRelease insists on one."""
    with ExitStack() as stack:
        ledger = None
        with suppress(ConfigError, LedgerError):
            ledger = stack.enter_context(Ledger(config))
        yield ledger
