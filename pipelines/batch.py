"""One run: releases every closed window in a range that is still due."""

import secrets
import tempfile

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from hushtally import storage
from hushtally.config.model import Config
from hushtally.ingest.read_counts import ReadCounts
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import Sampler
from hushtally.results.capacity import check_decodable
from hushtally.results.publishing import Failures
from hushtally.runners.engines import (
    check_inputs_are_reachable,
    check_reachable,
    is_local,
    only_builds,
)
from hushtally.runners.launch import new_pipeline, run_to_end
from hushtally.runs.prepare import Request, RunPlan, plan_run
from hushtally.runs.retention import apply_retention
from hushtally.runs.summary import RunOutcome, log_outcome, log_read_counts, outcome_of
from hushtally.transforms import (
    DecodeTallies,
    LaplaceRelease,
    ParseReports,
    PublishResults,
    ReadBatches,
    TallyReports,
)


def run(
    config: Config,
    request: Request,
    options: PipelineOptions | None = None,
    sampler: Sampler | None = None,
) -> RunOutcome:
    pipeline = new_pipeline(options)
    check_reachable(config, pipeline.runner)
    check_inputs_are_reachable(request.inputs, pipeline)
    failures = Failures()
    with Ledger(config) as ledger:
        check_decodable(config, ledger.metric_names(), decodes_here=is_local(pipeline.runner))
        if request.dry_run:
            ledger.refuse_loosenings()
        else:
            ledger.enroll()
        plan = plan_run(ledger, request)
        if not request.dry_run:
            failures.republish(ledger, plan.unpublished)
        if request.detach or only_builds(pipeline.options):
            build(pipeline, plan, storage.join(config.rejected, ".census-detached"), sampler)
            run_to_end(pipeline, wait=False)
            failures.raise_if_any()
            return RunOutcome(ReadCounts(), plan.listing)
        read_counts = ReadCounts()
        if plan.to_read or plan.due.windows:
            read_counts = _execute(pipeline, plan, sampler)
        outcome = outcome_of(ledger, plan, read_counts)
        if not request.dry_run:
            # The rival's record must stand, or what only this run read would never count as late.
            if not outcome.overtaken:
                plan.index.save(plan.listing.files, read_counts)
            failures.finish(ledger, outcome.released)
            log_outcome(plan, outcome)
            apply_retention(ledger, plan.index, plan.listing, plan.now)
        failures.raise_if_any()
        return outcome


def build(
    pipeline: beam.Pipeline, plan: RunPlan, read_counts_path: str, sampler: Sampler | None
) -> None:
    config, request = plan.config, plan.request
    read = ReadBatches(plan.to_read, skip_corrupt=request.skip_corrupt)
    parse = ParseReports(config, keep_rejected=not request.dry_run, deadlines=plan.deadlines)
    reports = pipeline | read | parse
    counted = (
        (read.read_counts, parse.read_counts)
        | "AllCounts" >> beam.Flatten()
        | beam.CombineGlobally(ReadCounts.merged)
        | beam.Map(_save_read_counts, read_counts_path)
    )
    if request.dry_run:
        return
    release = LaplaceRelease(
        config,
        revision=request.revision,
        retry_withheld=request.since is not None,
        sampler=sampler,
        read_at=plan.read_at,
    )
    (
        reports
        | TallyReports(config, due=plan.due, after=counted)
        | release
        | DecodeTallies(config, keep_going=True)
        | PublishResults(config, keep_going=True)
    )


def _execute(pipeline: beam.Pipeline, plan: RunPlan, sampler: Sampler | None) -> ReadCounts:
    if plan.request.dry_run and is_local(pipeline.runner):
        with tempfile.TemporaryDirectory() as folder:
            return _execute_through(folder, pipeline, plan, sampler)
    return _execute_through(plan.config.rejected, pipeline, plan, sampler)


def _execute_through(
    folder: str, pipeline: beam.Pipeline, plan: RunPlan, sampler: Sampler | None
) -> ReadCounts:
    # Workers and the launcher share no memory, but both reach this folder.
    path = storage.join(folder, f".census-{secrets.token_hex(8)}")
    build(pipeline, plan, path, sampler)
    read_counts = ReadCounts()
    try:
        run_to_end(pipeline)
    finally:
        if storage.exists(path):
            read_counts = ReadCounts.from_bytes(storage.read(path))
            storage.delete(path)
            log_read_counts(plan, read_counts)
    return read_counts


def _save_read_counts(read_counts: ReadCounts, path: str) -> None:
    storage.write(path, read_counts.to_bytes())
