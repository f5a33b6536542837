"""Holds a user's own batch pipeline to the rules by which `run` releases windows."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hushtally.config.history import RecordedConfig
from hushtally.config.model import Config
from hushtally.errors import ConfigError, LedgerError
from hushtally.inputs.file_index import FileIndex
from hushtally.inputs.known_collectors import KnownCollectors
from hushtally.inputs.listing import Listing, list_delivered
from hushtally.privacy.due import Completeness, Due, windows_due
from hushtally.privacy.ledger import Ledger
from hushtally.results.publishing import published_names
from hushtally.runs import guards
from hushtally.runs.clock_check import check_clock
from hushtally.runs.excess_check import between_replays, check_little_is_set_aside
from hushtally.runs.handover import find_handovers
from hushtally.runs.prepare import check_input_is_whole, empty_after
from hushtally.runs.relayed import refuse_relayed


@dataclass(frozen=True)
class PipelinePlan:
    """The windows that a pipeline tallies. Released ones are among them, for revisions."""

    due: Due
    listing: Listing | None  # None if the pipeline has a source of its own
    newer_files: Sequence[str]  # those that came after the pipeline had listed its input
    skip_missing: bool
    allow_empty: bool
    collectors: Sequence[str]  # also that of `complete_through`, if the source is its own

    def check_release(self, ledger: Ledger, revision: int) -> None:
        """Stops where `run` would: at a wrong clock, partial input or an old copy of the ledger."""
        config, wanted = ledger.config, set(self.due.windows)
        if wanted:
            now, starts = int(time.time()), [window for _, window in wanted]
            end = max(window + config.metrics[name].windows.length for name, window in wanted)
            collectors = self.listing.collectors if self.listing else ()
            witnessed = check_clock(ledger, now, collectors, min(starts), end, deletes=False)
            ledger.mark_active(witnessed)
        for name in config.metrics:
            current = ledger.current_revisions(name)
            wanted -= {(name, window) for window in current if current[window] >= revision}
            own = (window for metric, window in wanted if metric == name)
            guards.check_ledger_is_not_behind(ledger, name, own, published_names(config, name))
        if self.listing and wanted:
            guards.check_none_is_left_out(self.newer_files)
            additions = find_handovers(ledger).additions
            index = FileIndex(config, ledger.id, self.listing.files, additions)
            known = KnownCollectors(config, ledger.id, self.listing.collectors)
            check_input_is_whole(
                config, index, known, self.listing, wanted, self.skip_missing, self.allow_empty
            )
            check_little_is_set_aside(config, self.listing, wanted, self.skip_missing)


def plan_pipeline(
    config: RecordedConfig,
    inputs: Sequence[str] | None,
    files_read: Collection[str],
    since: Mapping[str, int],
    until: int,
    allow_empty: bool,
    skip_missing: bool,
) -> PipelinePlan:
    """`inputs` are those of ReadBatches, or None if the pipeline has a source of its own."""
    with between_replays(config):
        listing = list_delivered(config, inputs or [])
    has_witness = listing.has_complete_file and inputs != []
    believed_after = empty_after(_created(config) if has_witness else None, allow_empty)
    due = windows_due(config, since, until, Completeness(listing.closed_by, believed_after))
    refuse_relayed(config, due.windows)
    return PipelinePlan(
        due,
        None if inputs is None else listing,
        # The pipeline listed its files before the COMPLETE file was read.
        [file.path for file in listing.files if file.path not in files_read],
        skip_missing,
        allow_empty,
        listing.collectors,
    )


def with_history(config: Config) -> RecordedConfig:
    """With the dropped segments and ended generations that the ledger knows, if there is one."""
    if isinstance(config, RecordedConfig) and not config.is_assumed:
        return config
    with suppress(ConfigError, LedgerError), Ledger(config) as ledger:
        metrics = {
            name: replace(ledger.config.metrics[name], windows=metric.windows)
            for name, metric in config.metrics.items()
        }
        return RecordedConfig.of(config, metrics)
    return RecordedConfig.assumed(config)


def check_has_history(used: RecordedConfig, recorded: RecordedConfig) -> None:
    """Refuses a stage that was built while the ledger was out of reach, if that matters."""
    for name, metric in used.metrics.items():
        known = recorded.metrics.get(name)
        if not (known and metric.is_assumed):
            continue
        has_other_tally = known.mechanism.tally_kind != metric.mechanism.tally_kind
        was_corrected = known.first_fingerprint != metric.first_fingerprint
        if known.earlier or known.former_segments or has_other_tally or was_corrected:
            raise LedgerError(
                f"the generations, segments and tally of {name} could not be read from the "
                "ledger when the pipeline was built, so nothing was charged; build it again"
            )


def _created(config: Config) -> int | None:
    """A pipeline that stops at exact tallies needs no ledger."""
    with suppress(ConfigError, LedgerError), Ledger(config) as ledger:
        return ledger.created
    return None
