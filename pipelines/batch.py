"""One run: releases every closed window in a range that is still due."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, TestOptions

from hushtally import storage
from hushtally.base.progress import progress
from hushtally.config.model import Config
from hushtally.deliveries.fetching import contact_relays
from hushtally.deliveries.keeping import kept_folder, scratch
from hushtally.ingest.read_counts import ReadCounts
from hushtally.ingest.rejected import LATE
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import Sampler
from hushtally.queries.early_releases import check_no_early_release
from hushtally.results.capacity import check_decodable
from hushtally.results.publishing import Failures
from hushtally.runners.engines import (
    check_inputs_are_reachable,
    check_reachable,
    is_local,
    only_builds,
)
from hushtally.runners.launch import new_pipeline, run_to_end
from hushtally.runs import counts_file
from hushtally.runs.handover import new_path, write_handover
from hushtally.runs.prepare import Request, RunPlan, plan_run
from hushtally.runs.retention import apply_retention
from hushtally.runs.summary import (
    RunOutcome,
    log_handover,
    log_late,
    log_outcome,
    log_read_counts,
    outcome_of,
)
from hushtally.transforms import (
    DecodeTallies,
    LaplaceRelease,
    ParseReports,
    PublishResults,
    ReadBatches,
    TallyReports,
)
from hushtally.transforms.open_deliveries import OpenDeliveries
from hushtally.wire.batches import Origin

KeepCounts = Callable[[ReadCounts], None]  # called on a worker, before anything is charged
_log = logging.getLogger(__name__)


def run(
    config: Config,
    request: Request,
    options: PipelineOptions | None = None,
    sampler: Sampler | None = None,
) -> RunOutcome:
    pipeline = new_pipeline(options)
    check_reachable(config, pipeline.runner)
    check_inputs_are_reachable(request.inputs, pipeline)
    if config.relays:
        check_inputs_are_reachable([kept_folder(config)], pipeline)
    if not request.inputs:
        config = replace(config, complete_through=None)  # it speaks of files
    failures, contacts, dry_files = Failures(), None, None
    with Ledger(config) as ledger, ExitStack() as stack:
        check_decodable(
            ledger.config, ledger.metric_names(), decodes_here=is_local(pipeline.runner)
        )
        if request.dry_run:
            ledger.refuse_loosenings()
            if config.relays:
                dry_files = stack.enter_context(scratch(config, is_local=is_local(pipeline.runner)))
        else:
            ledger.enroll()
            if request.until:  # else it only prunes
                contacts = contact_relays(ledger, request.partial_relays)
            if not only_builds(pipeline.options):
                counts_file.remove_leftovers(config)
                storage.tighten(config.rejected, config.state, config.archive, *request.inputs)
        plan = plan_run(ledger, request, contacts, dry_files)
        if not request.dry_run:
            failures.republish(ledger, plan.unpublished)
        # A Flex Template's launcher only builds the job too, but Dataflow then runs it.
        if request.inputs and not (
            request.dry_run or pipeline.options.view_as(TestOptions).dry_run
        ):
            _take_over(ledger, plan)
        if request.detach or only_builds(pipeline.options):
            send = _handing_over(ledger, plan) if request.detach else _discard
            build(pipeline, replace(plan, originals={}), send, sampler)
            run_to_end(pipeline, wait=False)
            failures.raise_if_any()
            plan.relayed.raise_if_any()
            return RunOutcome(ReadCounts(), plan.listing)
        read_counts = ReadCounts()
        if plan.to_read or plan.due.windows:
            read_counts = _execute(pipeline, plan, sampler)
            log_late(ledger, read_counts.late)
        outcome = outcome_of(ledger, plan, read_counts)
        if not request.dry_run:
            # The rival's record must stand, or what only this run read would never count as late.
            were_counts_lost = plan.to_read and read_counts == ReadCounts()
            if request.inputs and not (outcome.overtaken or were_counts_lost):
                plan.index.save(read_counts, plan.kept_from)
            failures.finish(ledger, outcome.released)
            log_outcome(plan, outcome)
            apply_retention(ledger, plan.index, plan.listing)
        failures.raise_if_any()
        if outcome.preview and plan.relayed.problems:
            _log.info("%s", outcome.preview)  # the caller gets only the error
        plan.relayed.raise_if_any()
        check_no_early_release(ledger)  # last, since late reports must still be noted
        return outcome


def _take_over(ledger: Ledger, plan: RunPlan) -> None:
    """Does for the detached jobs that have ended what a run that waits does for its own."""
    for each in plan.handovers.finished:
        log_handover(ledger, each)
    if plan.handovers.finished:
        plan.index.save_additions(plan.kept_from)
    for path in plan.handovers.spent:
        storage.delete(path)


def _handing_over(ledger: Ledger, plan: RunPlan) -> KeepCounts:
    reading = plan.index.reading(origin.name for origin in plan.to_read)
    due = list(plan.due.windows)
    return partial(
        write_handover, new_path(ledger), reading, plan.read_at, plan.request.revision, due
    )


def build(
    pipeline: beam.Pipeline, plan: RunPlan, keep_counts: KeepCounts, sampler: Sampler | None
) -> None:
    config, request = plan.config, plan.request
    read = ReadBatches(plan.to_read, skip_corrupt=request.skip_corrupt)
    keep = not request.dry_run
    parse = ParseReports(
        config, keep_rejected=keep, deadlines=plan.deadlines, keep_late=keep and not plan.originals
    )
    reports = pipeline | read | parse
    opened = None
    if plan.relayed.delivered:
        opened = OpenDeliveries(config, plan.relayed.delivered, keep_rejected=keep)
    counted = _count(read, parse, keep_counts, opened)
    if request.dry_run:
        return
    release = LaplaceRelease(
        config,
        revision=request.revision,
        retry_withheld=request.since is not None,
        sampler=sampler,
        read_at=plan.read_at,
        collectors=plan.listing.collectors,
    )
    (
        reports
        | TallyReports(config, due=plan.due, after=counted, opened=opened)
        | release
        | DecodeTallies(config, keep_going=True)
        | PublishResults(config, keep_going=True)
    )


def _count(
    read: ReadBatches,
    parse: ParseReports,
    keep_counts: KeepCounts,
    opened: OpenDeliveries | None = None,
) -> Any:
    # Not a Flatten: Flink's job server loses one of its inputs when it fuses this graph.
    scanned = beam.pvalue.AsList(read.read_counts)
    counts = (
        parse.read_counts
        | beam.CombineGlobally(ReadCounts.merged)
        | "AllCounts" >> beam.Map(lambda own, more: ReadCounts.merged([own, *more]), scanned)
    )
    if opened:
        counts |= opened
    return counts | "KeepCounts" >> beam.Map(lambda counts: keep_counts(counts))


def _execute(pipeline: beam.Pipeline, plan: RunPlan, sampler: Sampler | None) -> ReadCounts:
    read_counts, is_settled = ReadCounts(), False
    sizes = {file.path: file.size for file in plan.listing.files}
    size = sum(each.sealed_size or sizes[each.name] for each in plan.to_read)
    pages = sum(len(each.pages) for each in plan.relayed.delivered)
    try:
        with (
            progress("checking files", size, "bytes"),
            progress("reading files", size, "bytes"),
            progress("opening deliveries", pages, "pages"),
            progress("releasing", len(plan.due.windows), "windows"),
        ):
            complete = partial(build, pipeline, plan, sampler=sampler)
            _run_counting(pipeline, plan, complete, read_counts)
        if plan.originals and read_counts.late:
            _recount_late(new_pipeline(pipeline.options), plan, read_counts)
        is_settled = True
    finally:
        if plan.originals and not is_settled:
            del read_counts.rejected[LATE]  # they may be copies; the next run reports them
        if is_settled or read_counts != ReadCounts():
            log_read_counts(plan, read_counts)
    return read_counts


def _recount_late(pipeline: beam.Pipeline, plan: RunPlan, read_counts: ReadCounts) -> None:
    """Tells late reports from copies of batches in the files that the run had no need to read.

    It is a second job, since only the first shows which of those files matter.
    """
    windows, held = set(read_counts.late), read_counts.windows_in_file
    suspects = [each for each in plan.to_read if not windows.isdisjoint(held.get(each.name, ()))]
    originals = [
        Origin(path, seen_before=True, ids_only=True)
        for path, own in plan.originals.items()
        if not windows.isdisjoint(own)
    ]
    read = ReadBatches([*suspects, *originals], skip_corrupt=True)
    parse = ParseReports(
        plan.config,
        keep_rejected=False,
        deadlines=plan.deadlines,
        keep_late=not plan.request.dry_run,
    )
    _ = pipeline | read | parse
    again = ReadCounts()
    _run_counting(pipeline, plan, partial(_count, read, parse), again)
    read_counts.late = again.late
    del read_counts.rejected[LATE]
    if again.late:
        read_counts.rejected[LATE] = again.late.total()
        read_counts.examples[LATE] = again.examples[LATE]
    known = sum(read_counts.duplicates_in_file[each.name] for each in suspects)
    read_counts.duplicate_batches += max(again.duplicate_batches - known, 0)


def _run_counting(
    pipeline: beam.Pipeline,
    plan: RunPlan,
    complete: Callable[[KeepCounts], object],
    into: ReadCounts,
) -> None:
    """`complete` makes the pipeline hand over its counts. They are added even if it fails."""
    # Workers and the launcher share no memory, but both reach this folder.
    is_temporary = plan.request.dry_run and is_local(pipeline.runner)
    with tempfile.TemporaryDirectory() if is_temporary else nullcontext(plan.config.rejected) as at:
        path = counts_file.new_path(at)
        complete(lambda counts: storage.write(path, counts.to_bytes(), private=True))
        try:
            run_to_end(pipeline)
        finally:
            if storage.exists(path):
                try:
                    into.add(ReadCounts.from_bytes(storage.read(path)))
                finally:
                    storage.delete(path)


def _discard(read_counts: ReadCounts) -> None:
    """Nobody waits for the counts of a job that is only built."""
