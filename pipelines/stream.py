"""The unbounded pipeline: releases each window as the broker's watermark closes it."""

import logging
import shlex
import time
from collections.abc import Mapping
from itertools import islice

from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from hushtally import storage
from hushtally.base.times import LATEST, format_time
from hushtally.config.model import Config
from hushtally.deliveries.fetching import contact_relays
from hushtally.errors import UsageError
from hushtally.pipelines.sources import PubSubSource, Source
from hushtally.privacy.due import Due
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import Sampler
from hushtally.results.capacity import check_decodable
from hushtally.results.publishing import (
    Failures,
    published_names,
    unpublished_of_removed,
    unpublished_releases,
)
from hushtally.runners import beam_internals, engines, launch
from hushtally.runs.guards import check_ledger_is_not_behind
from hushtally.runs.relayed import has_direct, relayed_in
from hushtally.transforms import (
    DecodeTallies,
    LaplaceRelease,
    ParseReports,
    PublishResults,
    TallyReports,
)

_OLD_WINDOWS_PROBED = 100
_FLINK_DEFAULTS = (
    "--checkpointing_interval=30000",  # without checkpoints, Flink does not recover a failed job
    # Otherwise what a bundle emits during a checkpoint waits for the next element, maybe for ever.
    "--finish_bundle_before_checkpointing",
)
_log = logging.getLogger(__name__)


def stream(
    config: Config,
    source: Source,
    options: PipelineOptions,
    *,
    since: int = 0,
    allow_empty: bool = False,
    detach: bool = False,
    sampler: Sampler | None = None,
    config_path: str = "CONFIG",
) -> None:
    options = _streaming(options, source)
    pipeline = launch.new_pipeline(options)
    engines.check_reachable(config, pipeline.runner)
    storage.tighten(config.rejected, config.state, config.archive)
    with Ledger(config) as ledger:
        check_decodable(ledger.config, ledger.metric_names())
        ledger.enroll()
        config, firsts = ledger.config, _resume(ledger, since)
        firsts |= dict.fromkeys(_left_to_runs(ledger, firsts, config_path), LATEST)
    starts = [first for name, first in firsts.items() if first in config.metrics[name].windows]
    if not starts:
        raise UsageError(
            "every metric is relayed or has reached its `end`, so there is nothing to stream"
        )
    if not allow_empty:
        _probe_old_windows(config, source, firsts, ledger.created)

    # A report may arrive before its window starts, by as much as the skew allows.
    reading = source.read(pipeline, min(starts) - config.max_clock_skew)
    tallies = (
        reading.batches
        | ParseReports(config, archive=config.archive)
        | TallyReports(config, since=firsts, allow_empty=allow_empty, vouched_after=ledger.created)
    )
    (
        reading.check_tallies(tallies)
        | LaplaceRelease(config, sampler=sampler)
        | DecodeTallies(config, keep_going=True)
        | PublishResults(config, keep_going=True)
    )
    reading.before_submitting()
    _log.info("streaming the windows from %s on", format_time(min(starts)))
    launch.run_to_end(pipeline, wait=not detach)
    if not (detach or engines.only_builds(options)):
        with Ledger(config) as ledger:
            _republish(ledger).raise_if_any()


def _streaming(options: PipelineOptions, source: Source) -> PipelineOptions:
    runner = engines.runner_of(options)
    if engines.is_local(runner):
        raise UsageError(
            "Beam's local engines cannot close windows live; pass --runner=PortableRunner or "
            "FlinkRunner for Kafka, or DataflowRunner for Pub/Sub"
        )
    if not engines.is_dataflow(runner):
        if isinstance(source, PubSubSource):
            raise UsageError(
                "Pub/Sub needs --runner=DataflowRunner; elsewhere Beam can lose reports"
            )
        beam_internals.add_default_flags(options, _FLINK_DEFAULTS)
    options.view_as(StandardOptions).streaming = True
    return options


def _resume(ledger: Ledger, since: int) -> dict[str, int]:
    """Finishes what an earlier job left unpublished, and finds each metric's first due window."""
    firsts = {}
    for name, metric in ledger.config.metrics.items():
        firsts[name] = ledger.first_unsettled(name, since)
        ended = metric.windows.within(firsts[name], int(time.time()))
        check_ledger_is_not_behind(ledger, name, ended, published_names(ledger.config, name))
    _republish(ledger).log()
    return firsts


def _left_to_runs(ledger: Ledger, firsts: Mapping[str, int], config_path: str) -> list[str]:
    """The relayed metrics. A job on an engine cannot fetch their deliveries."""
    config = ledger.config
    live = {name: each for name, each in config.metrics.items() if firsts[name] in each.windows}
    left = [name for name, each in live.items() if relayed_in(each, firsts[name])]
    mixed = ", ".join(name for name in left if has_direct(live[name], firsts[name]))
    if mixed and not config.archive:
        raise UsageError(
            f"{mixed} has windows with both a direct and a relayed generation, which only `run` "
            "can release; set `archive`, so that the stream keeps their reports for it"
        )
    for error in contact_relays(ledger).failed.values():
        _log.error("error: the terms were not sent: %s", error)
    command = f"hushtally run {shlex.quote(config_path)} --relayed-only"
    if left:
        _log.warning(
            "this stream does not release the relayed metric(s) %s. Schedule `%s --to now`",
            *(", ".join(left), command),
        )
    if mixed:
        _log.warning(
            "%s also has a direct generation. Once the archive holds all reports of such a "
            "window, release it with `%s %s --to WINDOW_END`",
            *(mixed, command, shlex.quote(config.archive or "")),
        )
    return left


def _republish(ledger: Ledger) -> Failures:
    failures = Failures()
    for name in ledger.config.metrics:
        names = published_names(ledger.config, name)
        failures.republish(ledger, unpublished_releases(name, ledger.history(name), names))
    failures.republish(ledger, unpublished_of_removed(ledger))
    return failures


def _probe_old_windows(
    config: Config, source: Source, firsts: Mapping[str, int], created: int
) -> None:
    """The job would stop at such a window too, but only after it had started."""
    for name, metric in config.metrics.items():
        for window in islice(metric.windows.within(firsts[name], created), _OLD_WINDOWS_PROBED):
            closes = metric.windows.closes(window)
            if not source.may_have_messages(window - config.max_clock_skew, closes):
                Due([], [(name, window)]).stop_if_reports_are_missing()
